"""Checking a backend's detector against the integer model and the float reference."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee, zip_longest

import numpy as np
from PIL import Image, ImageDraw

from striate_model.camera.frame_buffer import FRAME_HEIGHT, FRAME_WIDTH
from striate_model.detection.geometry import Pose
from striate_model.detection.result import SceneObject
from striate_model.fixed import Floats, Frame
from striate_tools.executor import Executor

from ..detection.detector import SceneDetector
from ..detection.engines import FrameResult, create_engine, sum_cycles
from ..detection.frames import SourceImage
from ..detection.result import DetectedObject
from ..detection.scoring import MAX_CENTRE_ERROR
from ..detection.tiling import Tile, render_frames
from .compare import EXACT_DB, ComparisonData, Mismatch, StageCheck

FIELD_NAMES = ("template_index", *Pose._fields, "score")
_ABSENT = -1
"""The `template_index` of an unknown object, and every field of a missing object."""
_WHOLE_FRAME = Tile(-0.5 - 0.5j, 1 + 0j, (FRAME_WIDTH, FRAME_HEIGHT), (False, False, False, False))


def _list_fields(scene_object: SceneObject | None) -> list[int]:
    if scene_object is None:
        return [_ABSENT] * len(FIELD_NAMES)
    index, pose, score = scene_object
    return [_ABSENT if index is None else index, *pose, score]


def _find_mismatches(actual: list[SceneObject], expected: list[SceneObject]) -> list[Mismatch]:
    mismatches = []
    for index, pair in enumerate(zip_longest(actual, expected)):
        for column, (actual_value, expected_value) in enumerate(
            zip(*map(_list_fields, pair), strict=True)
        ):
            if actual_value != expected_value:
                subject = f"the {FIELD_NAMES[column]} of object"
                mismatches.append(Mismatch(subject, [index], actual_value, expected_value))
    return mismatches


def _get_axis(detected: DetectedObject) -> complex:
    return complex(detected.radius * np.exp(1j * np.radians(detected.rotation or 0)))


def _measure_pose_energies(
    actual: Sequence[DetectedObject], expected: Sequence[DetectedObject]
) -> tuple[float, float]:
    """Return the sum of the expected objects' squared radii, and of their points' displacements.

    An object that is in only one of the lists counts as displaced by its radius.
    """
    unmatched = list(actual)
    error = 0.0
    for reference in expected:
        offsets = {
            other: abs(complex(*other.centre) - complex(*reference.centre))
            for other in unmatched
            if other.entry == reference.entry
        }
        nearest = min(offsets, key=offsets.__getitem__, default=None)
        if nearest is None or offsets[nearest] > MAX_CENTRE_ERROR * reference.radius:
            error += reference.radius**2
        else:
            error += offsets[nearest] ** 2 + abs(_get_axis(nearest) - _get_axis(reference)) ** 2
            unmatched.remove(nearest)
    error += sum(other.radius**2 for other in unmatched)
    return sum(reference.radius**2 for reference in expected), error


def _draw_outlines(frame: Frame, objects: Iterable[DetectedObject]) -> Floats:
    """Return the frame at half of its brightness, with white outlines."""
    image = Image.fromarray(frame // 2)
    for detected in objects:
        ImageDraw.Draw(image).polygon(detected.outline, outline=255, width=2)
    return np.asarray(image, float)


def _compute_db(signal: float, error: float) -> float:
    if not (signal and error):
        return -EXACT_DB if error else EXACT_DB
    return round(float(10 * np.log10(signal / error)), 2)


def compare_detection(
    detector: SceneDetector, sources: Iterable[SourceImage], executor: Executor
) -> Iterator[StageCheck]:
    """Yield a check of each image, which covers every field of every object in all its tiles."""
    names = [name for name in ("model", "reference") if name != detector.engine_name]
    engines = {name: create_engine(name, detector.templates) for name in names}

    def convert_objects(result: FrameResult) -> list[DetectedObject]:
        return [detector.convert_object(item, _WHOLE_FRAME) for item in result.objects]

    searched_sources, compared_sources = tee(sources)
    searches = detector.search_images(searched_sources, executor)
    for source, (plan, results) in zip(compared_sources, searches, strict=True):
        mismatches: list[Mismatch] = []
        energies = np.zeros(2)
        value_count = 0
        evidence = None
        for frame, actual in zip(render_frames(source, plan), results, strict=True):
            expected, reference = (
                engines[name](frame) if name in engines else actual
                for name in ("model", "reference")
            )
            value_count += len(FIELD_NAMES) * max(len(actual.objects), len(expected.objects))
            energies += _measure_pose_energies(convert_objects(actual), convert_objects(reference))
            tile_mismatches = _find_mismatches(actual.objects, expected.objects)
            if evidence is None or (tile_mismatches and not mismatches):
                actual_image, expected_image = (
                    _draw_outlines(frame, convert_objects(result)) for result in (actual, expected)
                )
                evidence = ComparisonData(actual_image, expected_image)
            mismatches += tile_mismatches
        db = _compute_db(*energies)
        check = StageCheck(
            "detection", value_count, None, db, None, sum_cycles(results), evidence=evidence
        )
        if detector.engine_name != "reference":
            check = replace(check, mismatches=len(mismatches), first=next(iter(mismatches), None))
        yield check
