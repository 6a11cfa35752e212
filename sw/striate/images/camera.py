"""Synthetic camera images, for the demo, the benchmarks and the tests."""

import numpy as np
from PIL import Image, ImageFilter

from striate_model.fixed import Frame

from .objects import warp_image

Colour = tuple[int, int, int]
DESK_COLOUR = (205, 200, 190)
VIGNETTING = 0.35
"""The fraction of the light that is lost in the corners."""
SHADOW_DEPTH = 0.25
"""The fraction of the light that the shadow blocks."""
SHADOW_OFFSET = (6, 8)
SHADOW_BLUR_RADIUS = 6
NOISE_SIGMA = 2.0
_FOREGROUND_THRESHOLD = 20


def photograph_object(
    sprite: Frame,
    colour: Colour,
    random: np.random.Generator,
    pose: tuple[float, float, tuple[float, float]] = (0, 1, (0, 0)),
    height: int = 192,
) -> Frame:
    """Return an RGB image of an object on a desk, under vignetting, a soft shadow and noise.

    `sprite` is a square grey image whose background is 0; it shades `colour`. `pose` holds the
    `degrees`, `scale` and `shift` of `warp_image`. The result has the sprite's width, and its
    central `height` rows.
    """
    top = (len(sprite) - height) // 2
    silhouette = 255 * (sprite > _FOREGROUND_THRESHOLD).astype(np.uint8)
    shading = warp_image(sprite, *pose)[top : top + height]
    coverage = warp_image(silhouette, *pose)[top : top + height]
    shadow = Image.fromarray(coverage).filter(ImageFilter.GaussianBlur(SHADOW_BLUR_RADIUS))
    shadow = shadow.rotate(0, translate=SHADOW_OFFSET)
    desk = (1 - SHADOW_DEPTH * np.array(shadow) / 255) * (1 - coverage / 255)
    scene = desk[..., None] * DESK_COLOUR + shading[..., None] / 255 * colour
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shading.shape), indexing="ij")
    illumination = 1 - VIGNETTING * (x**2 + y**2) / 2
    noise = random.normal(0, NOISE_SIGMA, scene.shape)
    return np.asarray(np.rint(scene * illumination[..., None] + noise).clip(0, 255), np.uint8)
