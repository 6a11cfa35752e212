"""The HTML report of `striate evaluate` for a scene set."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

from ..detection.frames import SourceImage
from ..detection.result import DetectedObject, Scene, make_disc_outline
from ..detection.scoring import SceneScore
from .pages import save_page
from .scene_drawing import ERROR_COLOUR, KNOWN_COLOUR, UNKNOWN_COLOUR, draw_objects

_MAX_SCENES_SHOWN = 50
_MAX_IMAGE_SIZE = (960, 960)
_MISSED_COLOUR = (80, 200, 255)


def _embed_outcomes(source: SourceImage, scene: Scene, score: SceneScore) -> str:
    """Return a data URI of the scene, with each object in the colour of its outcome."""
    items = [(detected, KNOWN_COLOUR) for detected, _ in score.true_positives]
    items += [(detected, UNKNOWN_COLOUR) for detected in scene if detected.label is None]
    items += [(detected, ERROR_COLOUR) for detected in score.false_positives]
    for missed in score.false_negatives:
        outline = make_disc_outline(missed.centre, missed.radius)
        marker = DetectedObject(missed.label, missed.centre, missed.radius, outline=outline)
        items.append((marker, _MISSED_COLOUR))
    image = draw_objects(source, items)
    image.thumbnail(_MAX_IMAGE_SIZE)
    jpeg = BytesIO()
    image.save(jpeg, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}"


def _count_by_label(score: SceneScore) -> list[tuple[str | None, int, int, int]]:
    """Return each label's true positives, false positives and false negatives, worst first."""
    counters = (
        Counter(detected.label for detected, _ in score.true_positives),
        Counter(detected.label for detected in score.false_positives),
        Counter(annotation.label for annotation in score.false_negatives),
    )
    found, extra, missed = counters
    labels = sorted(found | extra | missed, key=lambda key: (-extra[key] - missed[key], key))
    return [(label, found[label], extra[label], missed[label]) for label in labels]


@dataclass
class SceneReport:
    """Accumulates a report. It keeps an image of each of the first scenes that have errors."""

    failed_scenes: list[dict[str, Any]] = field(default_factory=list)
    failed_scene_count: int = 0

    def add_scene(self, name: str, source: SourceImage, scene: Scene, score: SceneScore) -> None:
        if not score.error_count:
            return
        self.failed_scene_count += 1
        if len(self.failed_scenes) < _MAX_SCENES_SHOWN:
            image = _embed_outcomes(source, scene, score)
            self.failed_scenes.append({"name": name, "image": image, "score": score})

    def save_html(self, path: Path, summary: str, scores: dict[str, SceneScore]) -> None:
        """`scores` has the total of each method by name, starting with Striate's."""
        save_page(
            path,
            "scene_accuracy.html",
            summary=summary,
            methods={name: score.to_json() for name, score in scores.items()},
            label_rows=_count_by_label(next(iter(scores.values()))),
            failed_scenes=self.failed_scenes,
            failed_scene_count=self.failed_scene_count,
        )
