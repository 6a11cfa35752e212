"""Generated test images."""

import numpy as np
from PIL import Image
from skimage import data

from striate.images.camera import photograph_object
from striate.images.objects import OBJECTS, draw_object, warp_image

RED = (220, 60, 50)
BLUE = (60, 90, 220)


def _resize_frame(frame, size):
    return np.array(Image.fromarray(frame).resize((size, size), Image.Resampling.LANCZOS))


def make_object_image(name="house", size=256, degrees=30, scale=0.8, shift=(20, -15)):
    """Return a grey image of one of OBJECTS on black."""
    return _resize_frame(warp_image(draw_object(OBJECTS[name]), degrees, scale, shift), size)


def make_camera_image(name="house", colour=RED, pose=(0, 0.7, (0, 0)), seed=0):
    """Return a 256x192 RGB image of an object on a desk."""
    return photograph_object(draw_object(OBJECTS[name]), colour, np.random.default_rng(seed), pose)


def make_noise_image(size=256, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size, size), np.uint8)


def make_uniform_image(level, size=256):
    return np.full((size, size), level, np.uint8)


def make_dot_image(y, x, size=256):
    frame = make_uniform_image(0, size)
    frame[y, x] = 255
    return frame


def make_disc_image(radius):
    y, x = np.indices((256, 256))
    return 255 * (np.hypot(x - 100, y - 140) < radius).astype(np.uint8)


def make_checkerboard_image(square, size=256):
    return (np.sum(np.indices((size, size)) // square, 0) % 2 * 255).astype(np.uint8)


def make_cluttered_image(size=256):
    """Return an object on a grey background, with a smaller one in a corner to be discarded."""
    fish = make_object_image("fish", size)
    frame = np.where(fish > 20, fish, 90).astype(np.uint8)
    frame[-size // 8 : -size // 32, size // 32 : size // 8] = 250
    return frame


def make_image_suite(size=256):
    """Return typical and degenerate images by name."""
    key = make_object_image("key", size, scale=1.1, shift=(0, 0))
    return {
        "object": make_object_image(size=size),
        "photo": _resize_frame(data.camera(), size),
        "ink": 255 - 255 * (key > 60).astype(np.uint8),
        "cluttered": make_cluttered_image(size),
        "faint": make_object_image("boat", size) // 10,
        "noise": make_noise_image(size),
        "black": make_uniform_image(0, size),
        "white": make_uniform_image(255, size),
        "dot": make_dot_image(size * 25 // 64, size * 37 // 64, size),
        "checkerboard": make_checkerboard_image(1, size),
    }
