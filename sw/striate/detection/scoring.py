"""Scoring detections against the ground truth.

A labelled detection is a true positive if an annotation has its label, and their centres are within
a quarter of the annotation's radius. Each annotation matches at most one detection. Every other
labelled detection is a false positive. A detection without a label is neither.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .annotations import Annotation
from .result import DetectedObject

MAX_CENTRE_ERROR = 0.25
"""In units of the annotation's radius."""


@dataclass
class SceneScore:
    """The outcome of each detection and annotation, in one scene or in several."""

    true_positives: list[tuple[DetectedObject, Annotation]] = field(default_factory=list)
    false_positives: list[DetectedObject] = field(default_factory=list)
    false_negatives: list[Annotation] = field(default_factory=list)
    unknown_listed_count: int = 0
    """The number of detections without a label."""
    unknown_present_count: int = 0
    """The number of annotations without a label."""

    @property
    def error_count(self) -> int:
        return len(self.false_positives) + len(self.false_negatives)

    @property
    def f1(self) -> float | None:
        """None if there is neither a labelled detection nor a labelled annotation."""
        doubled_count = 2 * len(self.true_positives)
        return _divide_counts(doubled_count, doubled_count + self.error_count)

    def compute_pose_errors(self) -> dict[str, list[float]]:
        """Return the true positives' errors in pixels, in degrees and as a fraction of the size."""
        errors: dict[str, list[float]] = {"centre": [], "rotation": [], "scale": []}
        for detected, annotation in self.true_positives:
            errors["centre"].append(math.dist(detected.centre, annotation.centre))
            if detected.rotation is not None and annotation.rotation is not None:
                difference = math.remainder(detected.rotation - annotation.rotation, 360)
                errors["rotation"].append(abs(difference))
            if detected.scale is not None and annotation.scale is not None:
                errors["scale"].append(abs(detected.scale / annotation.scale - 1))
        return errors

    def get_counts(self) -> dict[str, int]:
        return {
            "true_positives": len(self.true_positives),
            "false_positives": len(self.false_positives),
            "false_negatives": len(self.false_negatives),
        }

    def to_json(self) -> dict[str, Any]:
        true_count = len(self.true_positives)
        fields: dict[str, Any] = {
            "f1": self.f1,
            "precision": _divide_counts(true_count, true_count + len(self.false_positives)),
            "recall": _divide_counts(true_count, true_count + len(self.false_negatives)),
            **self.get_counts(),
            "unknown_listed": self.unknown_listed_count,
            "unknown_present": self.unknown_present_count,
        }
        for name, errors in self.compute_pose_errors().items():
            median, p95 = np.percentile(errors, (50, 95)).tolist() if errors else (None, None)
            fields |= {f"{name}_error_median": median, f"{name}_error_p95": p95}
        return fields


def _divide_counts(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def score_scene(objects: Sequence[DetectedObject], annotations: Sequence[Annotation]) -> SceneScore:
    """Match each labelled detection, by descending score, with the nearest free annotation."""
    labelled_objects = [detected for detected in objects if detected.label is not None]
    unmatched = [annotation for annotation in annotations if annotation.label is not None]
    score = SceneScore(
        false_negatives=unmatched,
        unknown_listed_count=len(objects) - len(labelled_objects),
        unknown_present_count=len(annotations) - len(unmatched),
    )
    for detected in sorted(labelled_objects, key=lambda detected: -(detected.score or 0)):
        errors = {
            index: math.dist(detected.centre, annotation.centre) / annotation.radius
            for index, annotation in enumerate(unmatched)
            if annotation.label == detected.label
        }
        nearest_index = min(errors, key=errors.__getitem__, default=None)
        if nearest_index is not None and errors[nearest_index] <= MAX_CENTRE_ERROR:
            score.true_positives.append((detected, unmatched.pop(nearest_index)))
        else:
            score.false_positives.append(detected)
    return score


def combine_scores(scores: Iterable[SceneScore]) -> SceneScore:
    total = SceneScore()
    for score in scores:
        total.true_positives += score.true_positives
        total.false_positives += score.false_positives
        total.false_negatives += score.false_negatives
        total.unknown_listed_count += score.unknown_listed_count
        total.unknown_present_count += score.unknown_present_count
    return total
