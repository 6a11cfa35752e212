"""Drawing detected objects on their image."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..detection.frames import SourceImage
from ..detection.result import DetectedObject

type Colour = tuple[int, int, int]
KNOWN_COLOUR = (40, 255, 40)
UNKNOWN_COLOUR = (255, 190, 0)
ERROR_COLOUR = (255, 40, 40)
_FONT_SIZE = 14
_MAX_CAPTION_WIDTH = 200
_PIXELS_PER_PEN_SIZE = 640


@lru_cache(256)
def _render_caption(caption: str, pen_size: int) -> tuple[Image.Image, Image.Image]:
    """Return the masks of a caption's glyphs and of the border around them."""
    from .text import render_text

    text = render_text(
        " ".join(caption.split()), _FONT_SIZE * pen_size, _MAX_CAPTION_WIDTH * pen_size
    )
    left, top, right, bottom = text.getbbox() or (0, 0, 0, 0)
    text = text.crop((left - pen_size, top - pen_size, right + pen_size, bottom + pen_size))
    border = text.filter(ImageFilter.BoxBlur(pen_size)).point(lambda level: min(8 * level, 255))
    return text, border


def draw_objects(
    source: SourceImage, items: Iterable[tuple[DetectedObject, Colour]]
) -> Image.Image:
    """Return a copy of the image with each object's outline and label, in the given colour."""
    image = source.image.copy()
    draw = ImageDraw.Draw(image)
    pen_size = max(max(image.size) // _PIXELS_PER_PEN_SIZE, 1)
    reduction = np.divide(image.size, source.size)
    items = list(items)
    for detected, colour in items:
        vertices = np.rint(np.array([*detected.outline, detected.outline[0]]) * reduction)
        draw.line(vertices.ravel().tolist(), colour, 2 * pen_size, "curve")
    for detected, colour in items:
        text, border = _render_caption(detected.label or "unknown", pen_size)
        corner = detected.centre * reduction - np.divide(text.size, 2)
        x, y = np.minimum(corner, np.subtract(image.size, text.size)).clip(0).astype(int).tolist()
        image.paste("black", (x, y), border)
        image.paste(colour, (x, y), text)
    return image


def draw_scene(source: SourceImage, objects: Iterable[DetectedObject]) -> Image.Image:
    """Draw enrolled objects in green and the others in amber, as the camera's display does."""
    return draw_objects(
        source,
        ((detected, KNOWN_COLOUR if detected.label else UNKNOWN_COLOUR) for detected in objects),
    )
