"""Padding an image to the detector's frame, without adding edges or changing its noise level."""

import numpy as np

from striate_model.camera.frame_buffer import FRAME_HEIGHT, FRAME_WIDTH
from striate_model.detection.geometry import halve_image
from striate_model.fixed import Floats, Frame

_DETAIL_FADE_LENGTH = 4
"""The distance in pixels over which the last row's details fade to their local mean."""
_DETAIL_SIGMA = 8
_SHADING_FADE_LENGTH = 80
"""The distance over which that mean fades to the row's median."""
_MEDIAN_RESPONSE_PER_SIGMA = 6 * 0.6745
"""For Gaussian noise, the median absolute response to [1 -2 1] along both axes."""


def _extend_rows(pixels: Floats, row_count: int) -> Floats:
    from scipy import ndimage

    last_row = pixels[-1]
    smooth_row = ndimage.gaussian_filter1d(last_row, _DETAIL_SIGMA)
    median = np.median(last_row)
    distances = np.arange(1, row_count - len(pixels) + 1)[:, None]
    details = (last_row - smooth_row) * np.exp(-distances / _DETAIL_FADE_LENGTH)
    shading = (smooth_row - median) * np.exp(-distances / _SHADING_FADE_LENGTH)
    return np.vstack([pixels, median + shading + details])


def _estimate_noise(pixels: Frame) -> float:
    """Return the standard deviation of the noise in the half-size image."""
    height, width = (side // 2 * 2 for side in pixels.shape)
    half_image = halve_image(pixels[:height, :width]).astype(int)
    responses = abs(np.diff(np.diff(half_image, 2, 0), 2, 1))
    return float(np.median(responses)) / _MEDIAN_RESPONSE_PER_SIGMA if responses.size else 0


def pad_to_frame(pixels: Frame) -> Frame:
    """Return a 640x480 frame with `pixels` at its top left.

    The detector derives its thresholds from the whole frame's noise, so the padding has as much
    noise as the image. That noise has a fixed seed.
    """
    if pixels.shape == (FRAME_HEIGHT, FRAME_WIDTH):
        return np.ascontiguousarray(pixels)
    extended = _extend_rows(_extend_rows(pixels.T.astype(float), FRAME_WIDTH).T, FRAME_HEIGHT)
    noise = np.random.default_rng(0).normal(size=(FRAME_HEIGHT // 2, FRAME_WIDTH // 2))
    extended += _estimate_noise(pixels) * noise.repeat(2, 0).repeat(2, 1)
    frame = np.rint(extended).clip(0, 255).astype(np.uint8, order="C")
    frame[: pixels.shape[0], : pixels.shape[1]] = pixels
    return frame
