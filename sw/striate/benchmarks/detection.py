"""Frames per second of the camera's detector in clutter, against the baseline detectors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from striate_model.camera.clocks import SYSTEM_HZ
from striate_tools.executor import Executor

from ..api import Striate
from ..baselines.detection import create_detectors
from ..detection.detector import SceneDetector
from ..detection.engines import create_engine
from ..detection.frames import read_still
from ..detection.result import DetectedObject
from ..detection.scoring import combine_scores, score_scene
from ..images.scenes import SyntheticScene, generate_scene
from ..images.sprites import LABELS, draw_gallery_image
from ..recognition.gallery import Gallery
from .inputs import Random
from .measurement import BenchmarkResult, Stopwatch, check_workload

OBJECT_COUNT = 8
SCENE_COUNT = 20
TIMED_COUNT = 4
"""The number of scenes that are timed. All SCENE_COUNT scenes count towards the F1."""
TARGET_RATE = 60
TARGET_RATIO = 5
MIN_BASELINE_F1 = 0.75
"""TARGET_RATIO applies to the baselines that reach this."""
MODEL_TARGET_RATE = 5


def _compute_f1(results: Iterable[Sequence[DetectedObject]], scenes: list[SyntheticScene]) -> float:
    scores = (
        score_scene(objects, scene.annotations)
        for objects, scene in zip(results, scenes, strict=True)
    )
    return combine_scores(scores).f1 or 0.0


def measure_detection(
    random: Random, stopwatch: Stopwatch, has_camera: bool
) -> Iterator[BenchmarkResult]:
    """Yield the integer model's rate and then, if `has_camera`, the RTL's against each baseline."""
    gallery = Gallery()
    images = [(draw_gallery_image(label), label, None) for label in LABELS]
    list(Striate("model").enroll_all(gallery, images))
    scenes = [
        generate_scene(seed, "cluttered", random.choice(LABELS, OBJECT_COUNT, False).tolist())
        for seed in random.integers(1 << 30, size=SCENE_COUNT).tolist()
    ]
    frames = [scene.image for scene in scenes[:TIMED_COUNT]]

    detector = SceneDetector("model", gallery)
    results = detector.detect_scenes((read_still(scene.image) for scene in scenes), Executor())
    model_engine = create_engine("model", detector.templates)
    model_result = BenchmarkResult(
        "--backend model",
        input="detection",
        unit="frames",
        accuracy=_compute_f1((result.objects for result in results), scenes),
        accuracy_metric="F1",
        striate_rate=stopwatch.measure_one_core(model_engine, frames),
        target=MODEL_TARGET_RATE,
    )
    yield model_result
    if not has_camera:
        return

    total_cycles = 0
    simulator_engine = create_engine("sim", detector.templates)
    for frame in frames:
        objects, cycles = simulator_engine(frame)
        check_workload(cycles and objects == model_engine(frame).objects, "the camera's detector")
        total_cycles += cycles or 0
    camera_result = replace(
        model_result,
        workload="detection",
        input=f"{len(LABELS)} labels, {OBJECT_COUNT} objects in clutter",
        striate_rate=SYSTEM_HZ * len(frames) / total_cycles,
        target=TARGET_RATE,
    )
    yield camera_result

    for name, detect_objects in create_detectors(gallery):
        f1 = _compute_f1((detect_objects(scene.image) for scene in scenes), scenes)
        yield replace(
            camera_result,
            baseline=name,
            one_core_rate=stopwatch.measure_one_core(detect_objects, frames),
            target=TARGET_RATIO if f1 >= MIN_BASELINE_F1 else None,
            baseline_accuracy=f1,
        )
