"""The last step of `striate demo`: finding several objects in one frame."""

from PIL import Image

from striate_tools.executor import Executor

from ..api import Striate
from ..detection.frames import read_still
from ..detection.scoring import score_scene
from ..images.scenes import generate_scene
from ..images.sprites import draw_gallery_image
from ..recognition.gallery import Gallery
from ..report.scene_drawing import draw_scene
from .console import Console
from .detect import open_detector, print_scene

_OBJECT_LABELS = ("spanner", "card-1", "hammer", "hook", "spanner", "token-1", "card-1", "hammer")
_SEED = 0


def detect_demo_scene(console: Console, backend_name: str, executor: Executor) -> Image.Image:
    """Search a cluttered scene, report any incorrect result, and return the annotated scene."""
    console.print_heading(
        f"\n{len(_OBJECT_LABELS)} objects in clutter, on the {backend_name} backend:"
    )
    gallery = Gallery()
    images = [(draw_gallery_image(label), label, None) for label in dict.fromkeys(_OBJECT_LABELS)]
    list(Striate("model").enroll_all(gallery, images))
    truth = generate_scene(_SEED, "cluttered", _OBJECT_LABELS, scale_range=(0.8, 1.1))
    source = read_still(truth.image)
    detector = open_detector(console, backend_name, gallery, executor)
    (scene,) = detector.detect_scenes([source], Executor())
    print_scene(console, "clutter", scene, file="clutter", backend=backend_name)
    score = score_scene(scene.objects, truth.annotations)
    if score.error_count:
        console.print_error(
            f"the scene has {len(score.false_negatives)} missed objects "
            f"and {len(score.false_positives)} false detections"
        )
    return draw_scene(source, scene.objects)
