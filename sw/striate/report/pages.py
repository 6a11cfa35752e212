"""Rendering HTML templates, and embedding images in them as data URIs."""

import math
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from striate_model.fixed import Frame

from ..filesystem import open_atomic

HTML_SUFFIXES = (".html", ".htm")
_MAX_EMBEDDED_SIDE = 1024


def embed_png(png: BytesIO) -> str:
    """Return a data URI with the contents of `png`."""
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"


def embed_pixels(pixels: Frame) -> str:
    """Return a data URI of `pixels` as a PNG of at most _MAX_EMBEDDED_SIDE pixels per side.

    A larger image is reduced by max pooling, so that a single differing pixel remains visible.
    """
    block_size = math.ceil(max(pixels.shape[:2]) / _MAX_EMBEDDED_SIDE)
    for axis in (0, 1):
        pixels = np.maximum.reduceat(pixels, np.arange(0, pixels.shape[axis], block_size), axis)
    png = BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    return embed_png(png)


def save_page(path: Path, template_name: str, /, **context: Any) -> None:
    """Render one of this package's Jinja templates to `path`."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["group_digits"] = "{:,}".format
    text = environment.get_template(template_name).render(context)
    with open_atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))
