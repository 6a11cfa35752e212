"""Detection by features: one index for all labels, pose clustering, RANSAC and an edge test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from striate_model.fixed import Frame, Ints
from striate_model.kernels import Complexes

from ...detection.result import DetectedObject
from ..recognisers import FLANN_INDEX_KDTREE, FLANN_INDEX_LSH
from .object_model import Hypothesis, ObjectModel, compute_gradients, score_pose, select_objects

_BACKGROUND_LEVELS = (70, 170)
"""Each object is indexed on these backgrounds, which changes the features near its outline."""
_MIN_RADIUS = 10
_MAX_CENTRE_SPREAD = 0.6
"""The matches of one cluster predict centres that differ by at most this many radii."""
_MAX_SIMILARITY_SPREAD = 0.5
"""The limit on the relative difference between their similarities."""
_MAX_MATCHES_PER_MODEL = 2000
_MAX_FAILURE_COUNT = 2
"""A model's search ends when this many of its clusters have been rejected."""
_MAX_GALLERY_ZOOM = 3
_CHECK_COUNT = 24
_RANSAC_TOLERANCE = 3
_RANSAC_ITERATION_COUNT = 50


@dataclass(frozen=True)
class FeatureSettings:
    create_extractor: Callable[[], Any]
    create_gallery_extractor: Callable[[], Any]
    index_parameters: dict[str, Any]
    max_distance: float
    """The limit on the distance between matched descriptors, in the index's units."""
    zoom: float = 1
    """The factor by which the image is resized before its features are extracted."""
    gallery_zooms: tuple[float, ...] = (1,)
    """The sizes at which each object is indexed, relative to its source image."""
    min_match_count: int = 2
    min_score: float = 0.45


def _create_orb(feature_count: int, level_count: int, threshold: int) -> Any:
    return cv2.ORB.create(
        feature_count, 1.25, level_count, 16, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=threshold
    )


_KD_TREES = {"algorithm": FLANN_INDEX_KDTREE, "trees": 2}
_HASH_TABLES = {
    "algorithm": FLANN_INDEX_LSH,
    "table_number": 6,
    "key_size": 16,
    "multi_probe_level": 0,
}
_MAX_SIFT_DISTANCE = 280**2
_MAX_ORB_DISTANCE = 50
_create_sift = partial(cv2.SIFT.create, contrastThreshold=0.02, enable_precise_upscale=True)
FEATURE_SETTINGS = {
    "SIFT": FeatureSettings(_create_sift, _create_sift, _KD_TREES, _MAX_SIFT_DISTANCE),
    "fast SIFT": FeatureSettings(
        partial(cv2.SIFT.create, 500, enable_precise_upscale=True),
        _create_sift,
        _KD_TREES,
        _MAX_SIFT_DISTANCE,
        zoom=0.5,
        gallery_zooms=(0.5, 0.8),
        min_score=0.35,
    ),
    "ORB": FeatureSettings(
        partial(_create_orb, 3000, 4, 12),
        partial(_create_orb, 400, 4, 12),
        _HASH_TABLES,
        _MAX_ORB_DISTANCE,
        gallery_zooms=(0.7, 1),
        min_score=0.35,
    ),
    # This indexes each object at six sizes, so that the image needs no pyramid.
    "fast ORB": FeatureSettings(
        partial(_create_orb, 400, 1, 25),
        partial(_create_orb, 60, 1, 12),
        _HASH_TABLES,
        _MAX_ORB_DISTANCE,
        zoom=0.75,
        gallery_zooms=(0.46, 0.53, 0.6, 0.69, 0.79, 0.9),
        min_score=0.3,
    ),
}


class _Features(NamedTuple):
    points: Complexes
    axes: Complexes
    """Each feature's size and orientation."""
    descriptors: Any


def _extract_features(extractor: Any, image: Frame, zoom: float) -> _Features | None:
    """Return the features of `image` at `zoom`, in the unresized image's pixels, if it has any."""
    if min(image.shape) * zoom < 2 * _MIN_RADIUS:
        return None
    if zoom != 1:
        interpolation = cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_LINEAR
        resized = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=interpolation)
        image = np.asarray(resized, np.uint8)
    keypoints, descriptors = extractor.detectAndCompute(image, None)
    if descriptors is None:
        return None
    points = np.asarray(cv2.KeyPoint.convert(keypoints)) @ np.array([1, 1j])
    sizes, angles = np.array([(point.size, point.angle) for point in keypoints]).T
    axes = sizes * np.exp(1j * np.radians(angles))
    return _Features((points + (0.5 + 0.5j)) / zoom - (0.5 + 0.5j), axes / zoom, descriptors)


def _fit_pose(sources: Complexes, targets: Complexes) -> tuple[complex, complex] | None:
    """Return the centre and the similarity that map most of `sources` to their `targets`."""
    matrix, _ = cv2.estimateAffinePartial2D(
        sources.view(float).reshape(-1, 2),
        targets.view(float).reshape(-1, 2),
        ransacReprojThreshold=_RANSAC_TOLERANCE,
        maxIters=_RANSAC_ITERATION_COUNT,
    )
    if matrix is None or not np.isfinite(matrix).all():
        return None
    return complex(*matrix[:, 2]), complex(*matrix[:, 0])


class FeatureDetector:
    def __init__(self, settings: FeatureSettings, models: Sequence[ObjectModel]) -> None:
        self._settings = settings
        self._models = models
        self._extractor = settings.create_extractor()
        extractor = settings.create_gallery_extractor()
        views = []
        model_indices: list[int] = []
        for index, model in enumerate(models):
            for background in _BACKGROUND_LEVELS:
                image = model.render_image(background)
                for zoom in settings.gallery_zooms:
                    model_zoom = min(zoom / model.zoom, _MAX_GALLERY_ZOOM)
                    if features := _extract_features(extractor, image, model_zoom):
                        views.append(features._replace(points=features.points - model.centre))
                        model_indices += [index] * len(features.points)
        self._model_indices = np.array(model_indices)
        self._index = None
        if views:
            # The index does not copy the descriptors, so they must outlive it.
            self._gallery = _Features(*map(np.concatenate, zip(*views, strict=True)))
            cv2.setRNGSeed(0)
            self._index = cv2.flann.Index(self._gallery.descriptors, settings.index_parameters)

    def _find_instances(
        self, model_index: int, gradients: Any, query: _Features, matches: Ints
    ) -> Iterator[Hypothesis]:
        """Yield the verified poses of one model. `matches` has rows of (query, gallery) indices."""
        model = self._models[model_index]
        query_indices, gallery_indices = matches[:_MAX_MATCHES_PER_MODEL].T
        sources, targets = self._gallery.points[gallery_indices], query.points[query_indices]
        similarities = query.axes[query_indices] / self._gallery.axes[gallery_indices]
        centres = targets - similarities * sources
        scales = abs(similarities)[:, None]
        agrees = abs(centres - centres[:, None]) < _MAX_CENTRE_SPREAD * model.radius * scales
        agrees &= abs(similarities - similarities[:, None]) < _MAX_SIMILARITY_SPREAD * scales
        failure_count = 0
        while failure_count < _MAX_FAILURE_COUNT:
            cluster = np.flatnonzero(agrees[agrees.sum(1).argmax()])
            if len(cluster) < self._settings.min_match_count:
                return
            agrees[:, cluster] = False
            pose = _fit_pose(sources[cluster], targets[cluster])
            score = 0.0
            if pose and abs(pose[1]) * model.radius >= _MIN_RADIUS:
                score = score_pose(gradients, model, *pose)
            if pose and score >= self._settings.min_score:
                agrees[:, abs(targets - pose[0]) < abs(pose[1]) * model.radius] = False
                yield Hypothesis(score, model_index, *pose)
            else:
                failure_count += 1

    def __call__(self, image: Frame) -> list[DetectedObject]:
        settings = self._settings
        query = _extract_features(self._extractor, image, settings.zoom)
        if query is None or self._index is None:
            return []
        nearest, distances = self._index.knnSearch(
            query.descriptors, 1, params={"checks": _CHECK_COUNT}
        )
        indices = np.flatnonzero((nearest >= 0) & (distances <= settings.max_distance))
        indices = indices[distances[indices, 0].argsort()]
        matches = np.column_stack([indices, nearest[indices, 0]])
        model_indices = self._model_indices[matches[:, 1]]
        gradients = compute_gradients(image)
        hypotheses: list[Hypothesis] = []
        for index in np.flatnonzero(
            np.bincount(model_indices) >= settings.min_match_count
        ).tolist():
            hypotheses += self._find_instances(
                index, gradients, query, matches[model_indices == index]
            )
        return select_objects(hypotheses, self._models)
