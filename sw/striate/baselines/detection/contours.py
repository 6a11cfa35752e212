"""Detection by segmentation: each closed contour is classified by its circular harmonic moments."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from striate_model.fixed import Frame
from striate_model.kernels import Complexes

from ...detection.result import DetectedObject
from .object_model import (
    Hypothesis,
    ObjectModel,
    compute_gradients,
    find_edges,
    measure_mask,
    score_pose,
    select_objects,
)

_CANNY_THRESHOLDS = (12, 28)
_CLOSING_KERNEL = np.ones((3, 3), np.uint8)
_MIN_AREA = 250
_RING_RADII = np.linspace(0.15, 2, 14)[:, None]
"""In RMS radii."""
_ANGLE_COUNT = 128
_ROTATION_COUNT = 360
_HARMONIC_COUNT = 24
_POLAR_GRID = _RING_RADII * np.exp(2j * np.pi * np.arange(_ANGLE_COUNT) / _ANGLE_COUNT)
_SHORTLIST_COUNT = 3
_MIN_SCORE = 0.4
_MIN_CORRELATION = 0.55


def _compute_moments(image: Frame, mask: Any, centre: complex, radius: float) -> Complexes:
    """Return the unit vector of angular harmonics of each ring of the mask and of its texture."""
    positions = (centre + radius * _POLAR_GRID).astype(np.complex64)
    grid = positions.view(np.float32).reshape(*positions.shape, 2)
    coverage, luma = (cv2.remap(plane, grid, None, cv2.INTER_LINEAR) for plane in (mask, image))
    mean = (luma * coverage).sum() / max(coverage.sum(), 1)
    fields = np.array([coverage - 0.5, coverage * (luma - mean) / 128]) * np.sqrt(_RING_RADII)
    moments = np.fft.rfft(fields)[..., :_HARMONIC_COUNT].reshape(-1, _HARMONIC_COUNT)
    moments[:, 0] /= 4  # the radial profile is similar for all objects
    return np.asarray(moments / np.linalg.norm(moments))


class ContourDetector:
    def __init__(self, models: Sequence[ObjectModel]) -> None:
        self._models = models
        self._conjugate_moments = np.conj(
            [
                _compute_moments(model.image, model.coverage, model.centre, model.radius)
                for model in models
            ]
        )

    def _classify_contour(self, image: Frame, gradients: Any, contour: Any) -> Iterator[Hypothesis]:
        left, top, width, height = cv2.boundingRect(contour)
        mask: Any = np.zeros((height, width), np.float32)
        cv2.drawContours(mask, [contour], 0, (1,), cv2.FILLED, offset=(-left, -top))
        mask = cv2.erode(mask, _CLOSING_KERNEL, borderValue=(0,))
        if not mask.any():
            return
        centre, radius = measure_mask(mask)
        window = image[top : top + height, left : left + width]
        moments = _compute_moments(window, mask, centre, radius)
        products = np.einsum("mrh,rh->mh", self._conjugate_moments, moments)
        correlations = np.fft.ifft(products, _ROTATION_COUNT, norm="forward").real
        centre += complex(left, top)
        for index in np.argsort(-correlations.max(1))[:_SHORTLIST_COUNT].tolist():
            if correlations[index].max() < _MIN_CORRELATION:
                break
            model = self._models[index]
            angle = 2 * np.pi * correlations[index].argmax() / _ROTATION_COUNT
            similarity = complex(radius / model.radius * np.exp(1j * angle))
            score = score_pose(gradients, model, centre, similarity)
            if score >= _MIN_SCORE:
                yield Hypothesis(score, index, centre, similarity)

    def __call__(self, image: Frame) -> list[DetectedObject]:
        gradients = compute_gradients(image)
        edges = find_edges(gradients, *_CANNY_THRESHOLDS)
        closed_edges = cv2.dilate(edges, _CLOSING_KERNEL)
        contours, _ = cv2.findContours(closed_edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        hypotheses: list[Hypothesis] = []
        for contour in contours:
            if cv2.contourArea(contour) >= _MIN_AREA:
                hypotheses += self._classify_contour(image, gradients, contour)
        return select_objects(hypotheses, self._models)
