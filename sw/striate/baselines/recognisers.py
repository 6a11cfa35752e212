"""SIFT, ORB and Zernike recognisers, which are constructed from a gallery's grey frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from striate_model.fixed import Frame
from striate_model.reference.figure import find_figure
from striate_model.settings import FigureRules

from ..images.io import load_frame

Recogniser = Callable[[Frame], int]
"""Returns the index of a query's nearest entry, or NO_MATCH."""
NO_MATCH = -1

_MAX_DISTANCE_RATIO = 0.75
"""The limit in Lowe's test, on the ratio of a feature's nearest and second nearest distances."""
_FLANN_CHECK_COUNT = 32
FLANN_INDEX_KDTREE = 1
FLANN_INDEX_LSH = 6
_ZERNIKE_DEGREE = 16
_ZERNIKE_RADIUS_FACTOR = 1.75
"""The radius of the Zernike disc, as a multiple of the object's RMS radius."""


@dataclass(frozen=True)
class _FeatureType:
    detector_class: Any
    norm: int
    flann_parameters: dict[str, Any]


_FEATURE_TYPES = {
    "SIFT": _FeatureType(cv2.SIFT, cv2.NORM_L2, {"algorithm": FLANN_INDEX_KDTREE, "trees": 1}),
    "ORB": _FeatureType(
        cv2.ORB,
        cv2.NORM_HAMMING,
        {"algorithm": FLANN_INDEX_LSH, "table_number": 6, "key_size": 18, "multi_probe_level": 0},
    ),
}


def _extract_descriptors(detector: Any, frame: Frame) -> Any:
    """Return one row per feature, or None if `frame` has no features."""
    _, descriptors = detector.detectAndCompute(frame, None)
    return descriptors


class BruteForceRecogniser:
    """Applies Lowe's ratio test to each entry separately. It is the more accurate matcher."""

    def __init__(self, feature_name: str, frames: Sequence[Frame]) -> None:
        feature_type = _FEATURE_TYPES[feature_name]
        self._detector = feature_type.detector_class.create()
        self._matcher = cv2.BFMatcher(feature_type.norm)
        self._entries = [_extract_descriptors(self._detector, frame) for frame in frames]

    def _count_matches(self, query: Any, entry: Any) -> int:
        if entry is None:
            return 0
        return sum(
            len(pair) == 2 and pair[0].distance < _MAX_DISTANCE_RATIO * pair[1].distance
            for pair in self._matcher.knnMatch(query, entry, 2)
        )

    def __call__(self, frame: Frame) -> int:
        query = _extract_descriptors(self._detector, frame)
        if query is None:
            return NO_MATCH
        match_counts = [self._count_matches(query, entry) for entry in self._entries]
        return int(np.argmax(match_counts)) if any(match_counts) else NO_MATCH


class FlannRecogniser:
    """Searches one approximate index of all the entries' features. It is the faster matcher."""

    def __init__(self, feature_name: str, frames: Sequence[Frame]) -> None:
        feature_type = _FEATURE_TYPES[feature_name]
        self._detector = feature_type.detector_class.create()
        entries = {}
        for index, frame in enumerate(frames):
            if (descriptors := _extract_descriptors(self._detector, frame)) is not None:
                entries[index] = descriptors
        feature_counts = [len(descriptors) for descriptors in entries.values()]
        self._feature_entries = np.repeat(list(entries), feature_counts)
        # The index does not copy this array, so the array must outlive it.
        self._descriptors = np.vstack(list(entries.values()))
        self._index = cv2.flann.Index(self._descriptors, feature_type.flann_parameters)

    def __call__(self, frame: Frame) -> int:
        query = _extract_descriptors(self._detector, frame)
        if query is None:
            return NO_MATCH
        features, distances = self._index.knnSearch(query, 2, params={"checks": _FLANN_CHECK_COUNT})
        is_distinctive = distances[:, 0] < _MAX_DISTANCE_RATIO * distances[:, 1]
        matched_features = features[is_distinctive & (features[:, 0] >= 0), 0]
        if len(matched_features) == 0:
            return NO_MATCH
        return int(np.bincount(self._feature_entries[matched_features]).argmax())


def _compute_zernike_moments(frame: Frame) -> Any:
    """Return the unit vector of the object's Zernike magnitudes, without the constant term."""
    from mahotas.features import zernike_moments

    rules = FigureRules()
    figure = find_figure(load_frame(frame), rules)
    rms_radius = figure.outer_radius / rules.reach
    radius = max(min(rms_radius * _ZERNIKE_RADIUS_FACTOR, figure.outer_radius), 2)
    centre = (figure.y, figure.x)
    moments = zernike_moments(figure.image + 1e-9, radius, _ZERNIKE_DEGREE, centre)[1:]
    return moments / (np.linalg.norm(moments) or 1)


class ZernikeRecogniser:
    """Selects the entry whose Zernike moments have the largest cosine similarity."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._entries = np.array([_compute_zernike_moments(frame) for frame in frames])

    def __call__(self, frame: Frame) -> int:
        return int((self._entries @ _compute_zernike_moments(frame)).argmax())


RECOGNISER_FACTORIES: dict[str, Callable[[Sequence[Frame]], Recogniser]] = {
    "SIFT": partial(BruteForceRecogniser, "SIFT"),
    "ORB": partial(BruteForceRecogniser, "ORB"),
    "Zernike": ZernikeRecogniser,
}
