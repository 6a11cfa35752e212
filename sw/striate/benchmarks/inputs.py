"""Benchmark images, which are generated from a seed so that no design is tuned to them."""

import numpy as np
from scipy import ndimage

from striate_model.fixed import Floats, Frame, Mask

from ..images.io import FRAME_SIZE
from ..images.objects import warp_image

Random = np.random.Generator

_HOLE_THRESHOLD = 0.4


def make_texture(random: Random, size: int, sigma: float) -> Floats:
    """Return noise from -1 to 1, smoothed by a Gaussian of `sigma` pixels."""
    noise = ndimage.gaussian_filter(random.normal(size=(size, size)), sigma)
    return np.asarray(noise / abs(noise).max())


def make_silhouette(random: Random, size: int, has_holes: bool = True) -> Mask:
    """Return a lobed shape whose diameter is about 0.6 * `size`."""
    y, x = (np.indices((size, size)) - size / 2) / size
    harmonics = np.arange(2, 8)[:, None, None]
    phases = random.uniform(0, 2 * np.pi, harmonics.shape)
    amplitudes = random.uniform(0, 0.1, harmonics.shape)
    radii = 0.3 * (1 + (amplitudes * np.cos(harmonics * np.arctan2(y, x) + phases)).sum(0))
    mask = np.hypot(x, y) < radii
    # The texture is always generated, so that `has_holes` does not change the later random values.
    is_solid = make_texture(random, size, size / 50) < _HOLE_THRESHOLD
    return np.asarray(mask & is_solid if has_holes else mask)


def make_textured_object(random: Random) -> Frame:
    """Return a light, textured object on black, with about as many features as a face photo."""
    coarse_texture = make_texture(random, FRAME_SIZE, 10)
    fine_texture = make_texture(random, FRAME_SIZE, 2.5)
    pixels = (150 + 100 * coarse_texture + 35 * fine_texture).clip(40, 255)
    return np.asarray(pixels * make_silhouette(random, FRAME_SIZE, has_holes=False), np.uint8)


def make_random_pose(random: Random) -> tuple[float, float, tuple[float, float]]:
    """Return a rotation in degrees, a scale from 0.7 to 1, and an (x, y) shift in pixels."""
    x, y = random.uniform(-15, 15, 2)
    return random.uniform(0, 360), random.uniform(0.7, 1), (x, y)


def apply_random_pose(random: Random, frame: Frame) -> Frame:
    return warp_image(frame, *make_random_pose(random))
