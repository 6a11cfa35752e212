"""Rendering results as images."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from striate_model.fixed import Floats, Frame, Mask
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.segmentation import erode_plane
from striate_model.settings import Kind, Settings, Stage

from ..detection.result import DetectedObject
from ..filesystem import open_atomic
from ..images.page import Size
from ..recognition.entry import Entry
from ..recognition.result import MaskOverlay, Recognition

CaptionedImage = tuple[Frame, str]

_CELL_GAP = 6
_CAPTION_HEIGHT = 36
_FONT_SIZE = 13
_THUMBNAIL_SIZE = 128
_MIN_GALLERY_COLUMNS = 8
_MARKER_COLOUR = (255, 40, 40)
_OUTLINE_COLOUR = (40, 255, 40)
_POSITIVE_TINT = (1, 0.25, 0.2)
_NEGATIVE_TINT = (0.25, 0.55, 1)
_MIN_DIFFERENCE_LEVEL = 140
_SIGNED_STAGES = (Stage.LOG, Stage.WEIGHTED, Stage.INVERSE, Stage.PATCH, Stage.ROTATION)


def render_stage(stage: Stage, values: Floats) -> Frame:
    """Scale a stage's values to 8 bits for display.

    Grey levels are unchanged. Signed values have zero at mid-grey. A spectrum is centred and
    drawn on a log scale. For any other stage, the largest value is white.
    """
    if stage is Stage.SPECTRUM:
        values = np.log1p(np.fft.fftshift(values, (-2, -1)))
    peak = abs(values).max() or 1
    if stage in _SIGNED_STAGES:
        values = 127.5 * (1 + values / peak)
    elif stage > Stage.LOGPOLAR:
        values = 255 * values / peak
    return np.rint(values).clip(0, 255).astype(np.uint8)


def render_difference(difference: Floats) -> Frame:
    """Return an RGB image: red for positive values, blue for negative ones and black for zero.

    Non-zero values have a minimum brightness, so that the smallest difference is visible.
    """
    peak = abs(difference).max() or 1
    level = _MIN_DIFFERENCE_LEVEL + (255 - _MIN_DIFFERENCE_LEVEL) * abs(difference) / peak
    level = np.where(difference != 0, level, 0)
    tint = np.where(difference[..., None] > 0, _POSITIVE_TINT, _NEGATIVE_TINT)
    return np.asarray(level[..., None] * tint, np.uint8)


def find_outline(mask: Mask) -> Mask:
    """Return the pixels of `mask` that have a neighbour outside it."""
    return np.asarray(mask & ~erode_plane(mask))


def convert_to_rgb(frame: ColourFrame) -> Image.Image:
    if frame.chroma is None:
        return Image.fromarray(frame.luma).convert("RGB")
    pixels = np.dstack([frame.luma, frame.expand_chroma()])
    return Image.frombytes("YCbCr", frame.luma.shape[::-1], pixels.tobytes()).convert("RGB")


def _draw_entry(index: int, entry: Entry, settings: Settings, fit: str) -> CaptionedImage:
    thumbnail = np.array(convert_to_rgb(entry.colour_frame).reduce(2))
    kind = Kind.PHOTO
    if settings.find_figure:
        segmentation = RecogniserTrace(entry.colour_frame, settings, fit == "crop").segmentation
        kind = segmentation.kind
        if kind is Kind.FIGURE:
            thumbnail[find_outline(segmentation.mask)] = _MARKER_COLOUR
    subtitles = {Kind.FIGURE: entry.source, Kind.PHOTO: "full frame", Kind.BLANK: "no object"}
    lines = (f"{index}: {entry.label}", subtitles[kind])
    return thumbnail, "\n".join(" ".join(line.split()) for line in lines)


def draw_gallery_sheet(
    entries: Iterable[tuple[int, Entry]], settings: Settings, fit: str
) -> Image.Image:
    """Return a contact sheet of (index, entry) pairs, with each segmentation outlined in red."""
    cells = [_draw_entry(index, entry, settings, fit) for index, entry in entries]
    column_count = max(_MIN_GALLERY_COLUMNS, math.isqrt(len(cells)))
    rows = [cells[start : start + column_count] for start in range(0, len(cells), column_count)]
    return draw_contact_sheet(rows, _THUMBNAIL_SIZE)


def draw_contact_sheet(
    rows: list[list[CaptionedImage]],
    cell_size: int = 160,
    background: int = 255,
    caption_span: int = 1,
) -> Image.Image:
    """Return a grid of captioned grey or RGB images, each resized to fit `cell_size` pixels.

    A caption is truncated to the width of `caption_span` cells.
    """
    from .text import render_text

    column_pitch = cell_size + _CELL_GAP
    row_pitch = cell_size + _CAPTION_HEIGHT
    column_count = max(len(row) for row in rows)
    sheet_size = (column_count * column_pitch + _CELL_GAP, len(rows) * row_pitch + _CELL_GAP)
    sheet = Image.new("L", sheet_size, background)
    if any(frame.ndim == 3 for row in rows for frame, _ in row):
        sheet = sheet.convert("RGB")

    for row_index, row in enumerate(rows):
        for column_index, (frame, caption) in enumerate(row):
            left = column_index * column_pitch + _CELL_GAP
            top = row_index * row_pitch + _CELL_GAP
            is_enlarged = len(frame) < cell_size
            resampling = Image.Resampling.NEAREST if is_enlarged else Image.Resampling.LANCZOS
            image = ImageOps.contain(Image.fromarray(frame), (cell_size, cell_size), resampling)
            position = (
                left + (cell_size - image.width) // 2,
                top + (cell_size - image.height) // 2,
            )
            sheet.paste(image, position)
            sheet.paste(
                "black",
                (left, top + cell_size),
                render_text(caption, _FONT_SIZE, caption_span * cell_size),
            )
    return sheet


def format_pose(result: Recognition | DetectedObject) -> str:
    assert result.centre
    x, y = result.centre
    return f"{result.rotation:.1f}\N{DEGREE SIGN} x{result.scale:.2f} at ({x:.0f}, {y:.0f})"


def draw_outline(image: Image.Image, mask: MaskOverlay) -> None:
    """Draw the cells at the edge of `mask` on an RGB image."""
    left, top, right, bottom = (round(edge + 0.5) for edge in mask.box)
    size = (max(right - left, 1), max(bottom - top, 1))
    stencil = Image.fromarray(find_outline(mask.cells)).resize(size)
    image.paste(_OUTLINE_COLOUR, (left, top), stencil)


def _draw_caption(image: Image.Image, caption: str, pen_size: int) -> None:
    """Draw white text with a black outline in the top left corner."""
    from .text import render_text

    position = (3 * pen_size, pen_size)
    text = render_text(caption, _FONT_SIZE * pen_size, max(image.width - position[0], 1))
    outline = text.filter(ImageFilter.BoxBlur(pen_size)).point(lambda level: min(8 * level, 255))
    image.paste("black", position, outline)
    image.paste("white", position, text)


def draw_pose(source: Image.Image, original_size: Size, result: Recognition) -> Image.Image:
    """Return a copy of `source` that is annotated with `result`.

    The annotations are the segmentation's outline, a circle around the object, a radius in the
    direction of the enrolled image's top, and a caption. `source` may have been reduced from
    `original_size`, to which the coordinates in `result` refer.
    """
    image = source.convert("RGB")
    pen_size = max(max(source.size) // 256, 1)
    draw = ImageDraw.Draw(image)
    caption = "no label"
    scale_x, scale_y = (
        side / original for side, original in zip(source.size, original_size, strict=True)
    )
    if result.mask:
        left, top, right, bottom = result.mask.box
        box = (left * scale_x, top * scale_y, right * scale_x, bottom * scale_y)
        draw_outline(image, replace(result.mask, box=box))
    if result.centre and result.radius:
        x, y = result.centre[0] * scale_x, result.centre[1] * scale_y
        # A disc's radius is sqrt(2) times its RMS radius.
        radius = result.radius * scale_x * math.sqrt(2)
        draw.circle((x, y), radius, outline=_MARKER_COLOUR, width=2 * pen_size)
        draw.circle((x, y), 2 * pen_size, _MARKER_COLOUR)
        if result.rotation is not None:
            angle = math.radians(result.rotation)
            tip = (x - radius * math.sin(angle), y - radius * math.cos(angle))
            draw.line([(x, y), tip], _MARKER_COLOUR, 2 * pen_size)
            caption = f"{result.label}\n{format_pose(result)}"
    _draw_caption(image, caption, pen_size)
    return image


def join_horizontally(images: list[Image.Image]) -> Image.Image:
    size = (sum(image.width for image in images), max(image.height for image in images))
    sheet = Image.new("RGB", size, "white")
    left = 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width
    return sheet


def save_png(path: Path, image: Image.Image) -> None:
    with open_atomic(path) as file:
        image.save(file, "PNG")
