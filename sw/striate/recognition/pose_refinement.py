"""Refining a pose on the host, by aligning the pixels of the query with those of the entry.

The hardware's pose assumes that both objects have the same centroid. Here it is free to move.
"""

import numpy as np
from PIL import Image, ImageFilter

from striate_model.fixed import Floats, Frame
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.frame import CELL_SIZE
from striate_model.recognition.normalisation import GRID_FRACTION
from striate_model.settings import Kind

PATCH_SIZE = 48
PATCH_RADII = 2.6
"""Half a patch's side, in RMS radii."""
PHOTO_PATCH_RADII = 1.1
"""Half the side for a full-frame photo, whose patch must stay in the frame at any rotation."""
MAX_ITERATIONS = 10
TOLERANCE = 2e-3
MAX_CORRECTION = 0.35
"""The largest correction, in radians and log scale. Beyond it, the images cannot be aligned."""
_AXIS = (np.arange(PATCH_SIZE) + 0.5) * 2 / PATCH_SIZE - 1
_POINTS = _AXIS + 1j * _AXIS[:, None]
_GAUSSIANS = {
    sigma: np.exp(-0.5 * ((_AXIS - _AXIS[:, None]) * PATCH_SIZE / 2 / sigma) ** 2)
    for sigma in (3, 1.5, 0.7)
}


class _PatchSource:
    """Patch point p, from -1 to 1 on each axis, is at `centre + similarity * p` in the frame."""

    def __init__(self, frame: Frame, background: int, centre: complex, similarity: complex) -> None:
        self.centre = centre
        self.similarity = similarity
        self._background = background
        antialiasing = ImageFilter.GaussianBlur(float(abs(similarity)) / PATCH_SIZE)
        self._image = Image.fromarray(frame).filter(antialiasing)

    def sample_patch(self, sigma: float) -> Floats:
        step = 2 * self.similarity / PATCH_SIZE
        corner = self.centre + 0.5 + 0.5j - self.similarity * (1 + 1j)
        patch = self._image.transform(
            _POINTS.shape,
            Image.Transform.AFFINE,
            (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag),
            Image.Resampling.BILINEAR,
            fillcolor=self._background,
        )
        blur = _GAUSSIANS[sigma]
        return np.asarray(blur @ (np.array(patch, float) - self._background) @ blur)


def _solve_weighted(terms: Floats, weights: Floats, target: Floats) -> Floats:
    weighted = terms * weights
    return np.asarray(np.linalg.lstsq(weighted @ terms.T, weighted @ target, 1e-9)[0])


def refine_pose(
    query: RecogniserTrace, entry: RecogniserTrace, degrees: float, scale: float
) -> tuple[float, float]:
    """Take Gauss-Newton steps in scale, rotation and position, from coarse to fine.

    The query is fitted as a sum of the entry and its mask, which allows any brightness and
    background. Returns the given pose if the steps diverge.
    """
    query_centre, entry_centre = (
        complex(trace.measurement.x, trace.measurement.y) / 2**GRID_FRACTION
        for trace in (query, entry)
    )
    radii = PHOTO_PATCH_RADII if entry.measurement.kind is Kind.PHOTO else PATCH_RADII
    half_side = radii * max(entry.measurement.radius / 2**GRID_FRACTION, 1)
    initial = half_side * scale * np.exp(-1j * np.radians(degrees))
    mask = entry.segmentation.mask.repeat(CELL_SIZE, 0).repeat(CELL_SIZE, 1)
    moving = _PatchSource(query.frame.luma, query.measurement.background, query_centre, initial)
    fixed = _PatchSource(entry.frame.luma, entry.measurement.background, entry_centre, half_side)
    silhouette = _PatchSource(255 * mask.astype(np.uint8), 0, entry_centre, half_side)
    for sigma in _GAUSSIANS:
        basis = np.array(
            [fixed.sample_patch(sigma), silhouette.sample_patch(sigma), np.full(_POINTS.shape, 255)]
        )
        is_near = basis[1] >= basis[1].max() / 50
        along_y, along_x = np.gradient(basis, 2 / PATCH_SIZE, axis=(1, 2))
        basis, gradients = basis[:, is_near], (along_x + 1j * along_y)[:, is_near]
        weights = np.ones(is_near.sum())
        # A shadow or a lighting gradient makes the background brighter on one side.
        ramp = (basis[2] * basis[1].max() / 255 - basis[1]) * _POINTS[is_near]
        lighting = [ramp.real, ramp.imag]
        for _ in range(MAX_ITERATIONS):
            actual = moving.sample_patch(sigma)[is_near]
            gradient = _solve_weighted(basis, weights, actual) @ gradients
            jacobian = gradient * _POINTS[is_near].conj()
            motion = [jacobian.real, jacobian.imag, gradient.real, gradient.imag]
            terms = np.array([*motion, *basis, *lighting])
            solution = _solve_weighted(terms, weights, actual)
            errors = abs(actual - solution @ terms)  # shadows and clutter get little weight
            weights = 1 / (1 + (errors / (3 * errors.mean() + 1e-9)) ** 2)
            log_correction, shift = solution[:4].view(complex)
            if not abs(np.log(moving.similarity / initial) - log_correction) < MAX_CORRECTION:
                return degrees, scale
            moving.centre -= moving.similarity * shift
            moving.similarity *= np.exp(-log_correction)
            if abs(log_correction) + abs(shift) < TOLERANCE * sigma:
                break
    refined_degrees = round(-np.angle(moving.similarity, deg=True), 2) % 360
    return float(refined_degrees), float(abs(moving.similarity) / half_side)
