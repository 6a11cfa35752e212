"""The `robust` recogniser's method in OpenCV, optimised for speed.

It uses single precision, and omits the rules for silhouettes, noise and full-frame photos.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy import fft

from striate_model.fixed import Frame
from striate_model.kernels import sample_oriented_kernel
from striate_model.map_format import REDUCED_FORMAT
from striate_model.pathway.compact_gabor import RADIUS
from striate_model.recognition.normalisation import CROP_SIZE, MIN_GAIN_LEVEL, OBJECT_LEVEL
from striate_model.recognition.shortlist import SHORTLIST_LENGTH
from striate_model.recognition.verification import (
    BLOCK_COUNT,
    PATCH_SIZE,
    PATCH_SPACING,
    SAMPLED_SIZE,
    SEARCH_RADIUS,
)
from striate_model.settings import Settings

Array = Any

_SETTINGS = Settings()
_MAP_SIZE = REDUCED_FORMAT.size
_ROTATION_STEP_COUNT = 256
_CROSS_ELEMENT = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_SQUARE_ELEMENT = np.ones((3, 3), np.uint8)
_SECOND_DIFFERENCE = np.array([[1, -2, 1]], np.float32)
_ANGLES = 2 * np.pi * np.arange(-2, _MAP_SIZE + 2) / _MAP_SIZE
_RING_POINTS = (
    CROP_SIZE / 2 * np.outer(REDUCED_FORMAT.ring_radii, np.exp(1j * _ANGLES))
    + (CROP_SIZE - 1) * (0.5 + 0.5j)
).astype(np.complex64)
_RING_WEIGHTS = REDUCED_FORMAT.ring_radii[:, None].astype(np.float32)
_LOG_KERNEL = np.array(_SETTINGS.log_kernel, np.float32)


def _make_gabor_kernel(orientation: int) -> tuple[Array, Array]:
    """Return the kernel's real and imaginary parts."""
    angle = np.pi * orientation / _SETTINGS.orientations
    kernel = sample_oriented_kernel(_SETTINGS.gabor_kernel, angle, RADIUS)
    return kernel.real.astype(np.float32), kernel.imag.astype(np.float32)


_GABOR_KERNELS = [_make_gabor_kernel(orientation) for orientation in range(_SETTINGS.orientations)]


@dataclass(frozen=True)
class _Descriptor:
    crop: Array
    signature: Array
    phases: Array


def _segment_image(grey: Frame) -> Array:
    """Return the mask of the largest outline that edges enclose, at half the resolution."""
    cells = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    x_sharpness, y_sharpness = (
        cv2.convertScaleAbs(cv2.filter2D(cells, cv2.CV_16S, kernel))
        for kernel in (_SECOND_DIFFERENCE, _SECOND_DIFFERENCE.T)
    )
    edges = cv2.dilate(
        (cv2.add(x_sharpness, y_sharpness) > _SETTINGS.rules.edge).view(np.uint8), _CROSS_ELEMENT
    )
    contours, _ = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros_like(cells)
    cv2.drawContours(mask, sorted(contours, key=cv2.contourArea)[-1:], -1, 1, cv2.FILLED)
    return cv2.erode(cv2.erode(mask, _CROSS_ELEMENT), _SQUARE_ELEMENT)


def _warp_image(image: Array, centre: complex, step: complex, size: int) -> Array:
    """Sample a square of `size` points around `centre`. `step` is the offset between columns."""
    corner = centre - (size - 1) / 2 * step * (1 + 1j)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    return cv2.warpAffine(
        image, matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def _crop_object(grey: Frame) -> Array:
    """Return the masked object, normalised in position, scale and brightness."""
    mask = _segment_image(grey)
    moments = cv2.moments(mask, binaryImage=True)
    area = moments["m00"] or 1
    centre = complex(moments["m10"], moments["m01"]) / area
    step = complex(2 * np.sqrt((moments["mu20"] + moments["mu02"]) / area) / CROP_SIZE)
    pixels = _warp_image(grey, 2 * centre + 0.5 + 0.5j, 2 * step, 2 * CROP_SIZE)
    mask = _warp_image(mask, centre, step, 2 * CROP_SIZE)
    mean = cv2.mean(pixels, mask)[0]
    values = (pixels - np.float32(mean)) * (OBJECT_LEVEL / max(mean, MIN_GAIN_LEVEL)) + OBJECT_LEVEL
    return cv2.resize(values * mask, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_AREA)


def _compute_descriptor(grey: Frame) -> _Descriptor:
    crop = _crop_object(grey)
    rings = cv2.remap(
        crop, _RING_POINTS.view(np.float32).reshape(_MAP_SIZE, -1, 2), None, cv2.INTER_LINEAR
    )
    filtered = cv2.filter2D(rings, -1, _LOG_KERNEL, borderType=cv2.BORDER_REPLICATE)[:, 2:-2]
    spectrum = fft.rfft2(filtered * _RING_WEIGHTS)
    rows = np.arange(-RADIUS, REDUCED_FORMAT.pooled_row_count + RADIUS)
    band = fft.irfft2(np.sqrt(abs(spectrum)))[rows][
        :, np.arange(-RADIUS, _MAP_SIZE + RADIUS) % _MAP_SIZE
    ]
    energies = [
        cv2.magnitude(*(cv2.filter2D(band, -1, part) for part in pair)) for pair in _GABOR_KERNELS
    ]
    energy = np.max(energies, 0)[RADIUS:-RADIUS, RADIUS:-RADIUS]
    height, width = REDUCED_FORMAT.pool_shape
    pools = cv2.resize(
        energy, None, fx=1 / width, fy=1 / height, interpolation=cv2.INTER_AREA
    ).ravel()
    roots = np.sqrt(pools + pools.mean())
    bins = spectrum[REDUCED_FORMAT.low_rows, : REDUCED_FORMAT.low_shape[1]]
    return _Descriptor(crop, roots / (np.linalg.norm(roots) or 1), bins / abs(bins).clip(1e-9))


def _sample_gradients(crop: Array, angle: float) -> Array:
    centre = (CROP_SIZE - 1) * (0.5 + 0.5j)
    patch = _warp_image(crop, centre, PATCH_SPACING * np.exp(1j * angle), SAMPLED_SIZE)
    return np.array([cv2.Sobel(patch, -1, *order)[1:-1, 1:-1] for order in ((1, 0), (0, 1))])


class RobustBaseline:
    """A recogniser that returns the index in `images` of the nearest entry to a grey image."""

    def __init__(self, images: Sequence[Frame]) -> None:
        entries = [_compute_descriptor(image) for image in images]
        self._signatures = np.array([entry.signature for entry in entries])
        self._phases = np.array([entry.phases.conj() for entry in entries])
        patches = np.array([_sample_gradients(entry.crop, 0) for entry in entries])
        self._energies = abs(patches).sum((1, 2, 3))
        padded = np.pad(patches, ((0, 0), (0, 0), *[(SEARCH_RADIUS, SEARCH_RADIUS)] * 2))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (PATCH_SIZE, PATCH_SIZE), (2, 3))
        self._shifted_patches = windows.reshape(len(entries), 2, -1, PATCH_SIZE**2).copy()

    def __call__(self, image: Frame) -> int:
        query = _compute_descriptor(image)
        shortlist = np.argsort(-self._signatures @ query.signature)[:SHORTLIST_LENGTH]
        cross_spectra = (query.phases * self._phases[shortlist]).sum(1)
        correlations = fft.ifft(cross_spectra, _ROTATION_STEP_COUNT).real
        angles = 2 * np.pi * correlations.argmax(1) / _ROTATION_STEP_COUNT
        distances = []
        for entry, angle in zip(shortlist, angles, strict=True):
            gradients = _sample_gradients(query.crop, angle).reshape(2, 1, -1)
            x_errors, y_errors = abs(self._shifted_patches[entry] - gradients)
            errors = (x_errors + y_errors).reshape(-1, PATCH_SIZE)
            blocks = cv2.resize(errors, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            difference = blocks.reshape(-1, BLOCK_COUNT**2).min(0).sum()
            distances.append(difference / (self._energies[entry] + abs(gradients).sum() + 1))
        return int(shortlist[np.argmin(distances)])
