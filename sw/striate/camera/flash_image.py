"""Builds the camera's flash image: the firmware, its tables and a gallery."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate_firmware import structures
from striate_firmware.build import build_firmware
from striate_firmware.detector_gallery import pack_detector_gallery
from striate_firmware.gallery_data import pack_gallery, pack_limits, pack_register_writes
from striate_model.camera import ov7670
from striate_model.camera.flash_layout import (
    FLASH_BYTES,
    IMAGE_HEADER,
    IMAGE_MAGIC,
    IMAGE_OFFSET,
    IMAGE_VERSION,
    SLOT_COUNT,
    SLOTS_OFFSET,
    append_crc,
)
from striate_model.camera.frame_buffer import OverlayColour
from striate_model.detection.geometry import LOG_FRACTION
from striate_model.detection.template import Template
from striate_model.fixed import Floats, quantise_values
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import PRESETS
from striate_model.validation import check_argument

from ..detection.result import make_disc_outline
from ..recognition.entry import Entry
from ..recognition.gallery import Gallery
from .bitmaps import GLYPH_TEXTS, render_bitmap
from .polygons import simplify_polygon
from .slots import SENSOR_ZOOM, compute_slot_crc

MAX_ENTRY_COUNT = 2048
MAX_LABEL_LENGTH = 255
HOLD_FRAME_COUNT = 8
"""The button enrols an object when it has been held for this many frames, a quarter of a second."""
_OUTLINE_TOLERANCE = 0.015
"""In RMS radii. Each vertex costs the firmware as much time as about five points of a line."""


class LabelledTemplate(NamedTuple):
    template: Template
    label: str
    zoom: float
    """The scale factor from the entry's source image to its frame."""


class _DataSection:
    """The section at SETTINGS_ADDRESS: the settings, and the data whose addresses they hold."""

    def __init__(self) -> None:
        self.settings: Any = np.zeros((), structures.SETTINGS)
        self._data = bytearray()
        self._labels: dict[str, tuple[int, tuple[int, int]]] = {}

    @property
    def end_address(self) -> int:
        return structures.SETTINGS_ADDRESS + structures.SETTINGS.itemsize + len(self._data)

    def add_data(self, data: bytes) -> int:
        """Append `data` in whole words, and return its address."""
        address = self.end_address
        self._data += data + bytes(-len(data) % 4)
        return address

    def add_bitmap(self, text: str, colour: OverlayColour = OverlayColour.GREEN) -> tuple[int, int]:
        """Append the bitmap of `text`, and return its BITMAP."""
        rows = render_bitmap(text, colour)
        row_bytes = rows.shape[1]
        return self.add_data(np.pad(rows, [(0, 0), (0, -row_bytes % 4)]).tobytes()), row_bytes

    def add_label(self, label: str) -> tuple[int, tuple[int, int]]:
        """Return the `text` and the `bitmap` of an annotation, and append them if they are new."""
        if label not in self._labels:
            text = json.dumps(label)[1:-1].encode() + b"\0"
            self._labels[label] = (self.add_data(text), self.add_bitmap(label))
        return self._labels[label]

    def add_polygon(self, vertices: Floats) -> tuple[int, int]:
        """Append the rows of `vertices` that are visibly needed, and return their POLYGON."""
        vertices = simplify_polygon(vertices, _OUTLINE_TOLERANCE)
        limits = np.iinfo(np.int16)
        values = quantise_values(vertices, structures.VERTEX_FRACTION).clip(limits.min, limits.max)
        return self.add_data(values.astype("<i2").tobytes()), len(vertices)

    def to_bytes(self) -> bytes:
        return bytes(self.settings.tobytes() + self._data)


def _add_tables(data: _DataSection) -> None:
    settings = data.settings
    sensor_writes = np.array([ov7670.RESET_SETTING, *ov7670.SETTINGS], np.uint8)
    settings["recogniser_writes"] = data.add_data(pack_register_writes(PRESETS["robust"]).tobytes())
    settings["sensor_writes"] = data.add_data(sensor_writes.tobytes())
    settings["sensor_write_count"] = len(sensor_writes)
    settings["enrolled_limits"] = pack_limits(
        *THRESHOLDS.compute_limits(np.zeros(0, np.int64), np.zeros((0, 4), np.int64))
    )
    settings["unknown_bitmap"] = data.add_bitmap("unknown", OverlayColour.AMBER)
    for index, text in GLYPH_TEXTS.items():
        settings["glyphs"][index] = data.add_bitmap(text)


def _add_annotations(data: _DataSection, entries: Sequence[Entry]) -> np.ndarray:
    """Append the text and the bitmap of each label. Return each entry's ANNOTATION."""
    rows = [
        (
            *data.add_label(entry.label),
            round(entry.zoom / SENSOR_ZOOM * 2**structures.ZOOM_FRACTION),
            compute_slot_crc(entry.colour_frame),
        )
        for entry in entries
    ]
    return np.array(rows, structures.ANNOTATION)


def _add_templates(data: _DataSection, templates: Sequence[LabelledTemplate]) -> None:
    settings = data.settings
    rows = [
        (
            *data.add_label(label),
            data.add_polygon(template.outline),
            round(zoom / template.radius * 2**structures.INVERSE_RADIUS_FRACTION),
        )
        for template, label, zoom in templates
    ]
    annotations = np.array(rows, structures.TEMPLATE_ANNOTATION)
    settings["template_count"] = len(templates)
    settings["template_annotations"] = data.add_data(annotations.tobytes())
    settings["unknown_outline"] = data.add_polygon(np.array(make_disc_outline((0, 0), 1)))
    log_radii = np.linspace(0, 1, 1 << LOG_FRACTION, endpoint=False)
    settings["radii"] = quantise_values(2 * np.exp2(log_radii), structures.RADIUS_FRACTION)
    settings["detector_gallery"] = data.add_data(
        pack_detector_gallery([item.template for item in templates], data.end_address)
    )


def _pack_sections(sections: dict[int, bytes]) -> bytes:
    """Return the header and the blocks that load `sections`, whose keys are addresses."""
    header: Any = np.zeros((), IMAGE_HEADER)
    header["magic"] = IMAGE_MAGIC
    header["version"] = IMAGE_VERSION
    blocks = b""
    for index, (address, contents) in enumerate(sections.items()):
        block = append_crc(contents)
        flash_offset = IMAGE_OFFSET + IMAGE_HEADER.itemsize + len(blocks)
        header["sections"][index] = (flash_offset, address, len(block) // 4)
        blocks += block
    return append_crc(header.tobytes()[: -IMAGE_HEADER["crc"].itemsize]) + blocks


def check_gallery_limits(gallery: Gallery) -> None:
    """Raise InputError if the camera cannot hold `gallery`."""
    check_argument(
        len(gallery) <= MAX_ENTRY_COUNT,
        f"the camera holds at most {MAX_ENTRY_COUNT:,} entries, not {len(gallery):,}",
    )
    longest_label = max(gallery.labels, key=len, default="")
    check_argument(
        len(longest_label) <= MAX_LABEL_LENGTH,
        f"a label must have at most {MAX_LABEL_LENGTH} characters, not {len(longest_label)}: "
        f"{longest_label[:40]}...",
    )


def label_templates(gallery: Gallery, templates: Sequence[Template]) -> list[LabelledTemplate]:
    """Combine each entry of `gallery` with its template."""
    return [
        LabelledTemplate(template, entry.label, entry.zoom)
        for template, entry in zip(templates, gallery.entries, strict=True)
    ]


def build_flash_image(
    gallery: Gallery,
    hold_frame_count: int = HOLD_FRAME_COUNT,
    templates: Sequence[LabelledTemplate] = (),
) -> bytes:
    """Return the image for `gallery`, whose descriptors must be current for the `robust` preset.

    The camera runs its detector only if there are `templates`.
    """
    check_gallery_limits(gallery)
    data = _DataSection()
    data.settings["entry_count"] = len(gallery)
    data.settings["full_frame"] = gallery.fit == "crop"
    data.settings["hold_frame_count"] = hold_frame_count
    _add_tables(data)
    if templates:
        _add_templates(data, templates)
    annotations = _add_annotations(data, gallery.entries)
    arrays = pack_gallery(gallery.get_table())._asdict() | {"annotations": annotations}

    # Each array is followed by space for its CRC, and later for the entries of the slots.
    array_sections = {}
    address = data.end_address + 4
    for name, array in arrays.items():
        data.settings[name] = address
        array_sections[address] = array.tobytes()
        row_bytes = array.itemsize * int(np.prod(array.shape[1:]))
        address += array.nbytes + SLOT_COUNT * row_bytes
    image = _pack_sections(
        {
            structures.FIRMWARE_ADDRESS: build_firmware(),
            structures.SETTINGS_ADDRESS: data.to_bytes(),
            **array_sections,
        }
    )
    max_bytes = SLOTS_OFFSET - IMAGE_OFFSET
    check_argument(
        len(image) <= max_bytes,
        f"the image must have at most {max_bytes:,} bytes, not {len(image):,}: "
        "remove entries, shorten their labels, or omit the templates with --no-detect",
    )
    return image


def read_flash_file(path: Path) -> bytes:
    """Return a file's copy of the flash, from IMAGE_OFFSET on. A dump may also start at 0."""
    with path.open("rb") as file:
        contents = file.read(FLASH_BYTES + 1)
    if len(contents) == FLASH_BYTES:
        return contents[IMAGE_OFFSET:]
    check_argument(
        0 < len(contents) <= FLASH_BYTES - IMAGE_OFFSET,
        f"{path}: not a flash image: it must have 1 to {FLASH_BYTES - IMAGE_OFFSET:,} bytes, "
        f"or be a dump of all {FLASH_BYTES:,}",
    )
    return contents
