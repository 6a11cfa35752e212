"""The paper's pathway in OpenCV and SciPy, in single precision and with precomputed tables."""

from typing import Any

import cv2
import numpy as np
from scipy import fft

from striate_model.fixed import Frame
from striate_model.kernels import sample_oriented_kernel
from striate_model.map_format import MapFormat
from striate_model.settings import Settings

from ..images.io import FRAME_SIZE

Array = Any

_COLUMN_INDICES = np.arange(FRAME_SIZE, dtype=np.uint8)
_GABOR_RADIUS = 12
_LOG_RADIUS = 2
"""Each ring has this many extra samples at both ends, so that the LoG filter wraps in angle."""
_SUBPIXEL_BITS = 4


def _fill_row_spans(mask: Array) -> Array:
    """Return `mask` with each row filled from its first to its last set pixel."""
    first = mask.argmax(1)
    last = FRAME_SIZE - 1 - mask[:, ::-1].argmax(1)
    # The uint8 subtraction wraps before `first`, so one comparison tests both ends.
    offsets = _COLUMN_INDICES - first.astype(np.uint8)[:, None]
    return (offsets <= (last - first).astype(np.uint8)[:, None]) & mask.any(1, keepdims=True)


def _measure_mask(mask: Array) -> tuple[float, float, float]:
    """Return the centroid's x and y, and the RMS radius."""
    moments = cv2.moments(mask)
    area = moments["m00"] or 1
    radius = ((moments["mu20"] + moments["mu02"]) / area) ** 0.5
    return moments["m10"] / area, moments["m01"] / area, radius


def _segment_frame(frame: Frame, settings: Settings) -> tuple[Array, float, float, float]:
    """Return the masked frame, and the x, y and RMS radius of its object, which must be light."""
    rules = settings.rules
    background = np.median(np.r_[frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    threshold = max(rules.contrast, background / 2**rules.contrast_shift)
    differences = cv2.absdiff(frame, np.array([background]))
    _, above_threshold = cv2.threshold(differences, threshold, 1, cv2.THRESH_BINARY)
    majority = cv2.boxFilter(above_threshold, -1, (3, 3), normalize=False) > 4
    column_spans = _fill_row_spans(np.ascontiguousarray(majority.T)).T
    filled = (_fill_row_spans(majority) & column_spans).view(np.uint8)

    mask = filled
    x, y, radius = _measure_mask(mask)
    for _ in range(rules.trims):
        scale = 1 << _SUBPIXEL_BITS
        centre = (round(scale * x), round(scale * y))
        disc_radius = round(scale * rules.trim * radius)
        disc = np.zeros_like(frame)
        mask = filled & cv2.circle(disc, centre, disc_radius, 1, cv2.FILLED, shift=_SUBPIXEL_BITS)
        x, y, radius = _measure_mask(mask)
    return frame * mask, x, y, radius


def _compute_gabor_responses(settings: Settings) -> list[Array]:
    """Return the frequency response of each orientation. They are real, but stored as complex."""
    offsets = np.arange(-_GABOR_RADIUS, _GABOR_RADIUS + 1)
    responses = []
    for angle in np.arange(settings.orientations) * np.pi / settings.orientations:
        kernel = sample_oriented_kernel(settings.gabor_kernel, angle, _GABOR_RADIUS)
        padded_kernel = np.zeros((FRAME_SIZE, FRAME_SIZE), complex)
        padded_kernel[np.ix_(offsets, offsets)] = kernel
        responses.append(fft.fft2(padded_kernel).real.astype(np.complex64))
    return responses


def _compute_energy_with_opencv(spectrum: Array, response: Array) -> Array:
    channels = (spectrum * response).view(np.float32).reshape(*spectrum.shape, 2)
    return abs(cv2.idft(channels, channels).view(np.complex64)[..., 0])


def _compute_energy_with_scipy(spectrum: Array, response: Array) -> Array:
    return abs(fft.ifft2(spectrum * response, overwrite_x=True))


FFT_LIBRARIES = {"OpenCV": _compute_energy_with_opencv, "SciPy": _compute_energy_with_scipy}


class PathwayBaseline:
    """Computes templates. `fft_library`, a key of FFT_LIBRARIES, does the Gabor transforms."""

    def __init__(self, settings: Settings, fft_library: str) -> None:
        self._settings = settings
        self._compute_energy = FFT_LIBRARIES[fft_library]
        radii = MapFormat.from_frame_size(FRAME_SIZE).ring_radii
        angle_indices = np.arange(-_LOG_RADIUS, FRAME_SIZE + _LOG_RADIUS)
        directions = np.exp(2j * np.pi * angle_indices / FRAME_SIZE)
        self._unit_ring_points = np.outer(radii, directions).astype(np.complex64)
        self._log_kernel = np.array(settings.log_kernel, np.float32)
        self._ring_weights = (radii[:, None] ** settings.ring_power).astype(np.float32)
        self._gabor_responses = _compute_gabor_responses(settings)

    def _compute_modulus(self, frame: Frame) -> Array:
        """Return the square root of the magnitude spectrum of the filtered log-polar map."""
        image, x, y, radius = _segment_frame(frame, self._settings)
        outer_radius = np.float32(radius * self._settings.rules.reach)
        points = self._unit_ring_points * outer_radius + complex(x, y)
        coordinates = points.view(np.float32).reshape(*points.shape, 2)
        samples = cv2.remap(image.astype(np.float32), coordinates, None, cv2.INTER_LINEAR)
        filtered = cv2.filter2D(samples, -1, self._log_kernel, borderType=cv2.BORDER_REPLICATE)
        weighted = filtered[:, _LOG_RADIUS:-_LOG_RADIUS] * self._ring_weights
        left_half = np.sqrt(abs(fft.rfft2(weighted)))
        right_half = left_half[-np.arange(FRAME_SIZE), -2:0:-1]  # by Hermitian symmetry
        return np.hstack([left_half, right_half])

    def compute_template(self, frame: Frame) -> Array:
        """Use the paper's method, with one complete inverse transform per orientation."""
        modulus = self._compute_modulus(frame).astype(np.complex64)
        template = np.zeros(modulus.shape, np.float32)
        for response in self._gabor_responses:
            np.maximum(template, self._compute_energy(modulus, response), out=template)
        return template

    def compute_half_template(self, frame: Frame) -> Array:
        """Return the template's left half, by Striate's symmetry: each transform has real input."""
        modulus = self._compute_modulus(frame)
        template = np.zeros((FRAME_SIZE, FRAME_SIZE // 2 + 1), np.float32)
        for response in self._gabor_responses:
            np.maximum(template, abs(fft.rfft2(modulus * response.real)), out=template)
        return template
