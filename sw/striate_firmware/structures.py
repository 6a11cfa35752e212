"""The data that Python generates for the C code. `headers` declares each type as a C struct."""

import math

import numpy as np

from striate_model.camera.flash_layout import ERASE_BYTES
from striate_model.camera.frame_buffer import FIRST_BUFFER_ADDRESS
from striate_model.camera.registers import Region
from striate_model.detection.geometry import LOG_FRACTION
from striate_model.map_format import REDUCED_FORMAT
from striate_model.recognition.verification import PATCH_SIZE

SIGNATURE_WORDS = REDUCED_FORMAT.signature_length // 2
ENTRY = np.dtype(
    [
        ("radius", "<u4"),
        ("limits", "<u4"),
        ("label_id", "<u4"),
        ("phases", "<u4", math.prod(REDUCED_FORMAT.low_shape) // 4),
        ("patch", "<u4", PATCH_SIZE**2 // 4),
    ]
)
"""What the driver loads only for a shortlisted entry. It sets the `label_id` field of `limits`."""

BITMAP_HEIGHT = 24
BITMAP = np.dtype([("address", "<u4"), ("row_bytes", "<u4")])
"""BITMAP_HEIGHT rows of overlay pixels. Zeros pad each row from `row_bytes` to whole words."""
ZOOM_FRACTION = 16
ANNOTATION = np.dtype([("text", "<u4"), ("bitmap", BITMAP), ("zoom", "<u4"), ("slot_crc", "<u4")])
"""What only the camera needs of an entry.

`text` is the address of its label, escaped for JSON and ended by a zero byte. `zoom` converts the
recogniser's scale to that between the sensor's frame and the entry's source image. `slot_crc` is
that of the flash slot that would hold its frame.
"""
VERTEX_FRACTION = 12
POLYGON = np.dtype([("vertices", "<u4"), ("vertex_count", "<u4")])
"""`vertices` is the address of each vertex's x and y, in RMS radii, as signed 16-bit numbers."""
RADIUS_FRACTION = 16
INVERSE_RADIUS_FRACTION = 30
TEMPLATE_ANNOTATION = np.dtype(
    [("text", "<u4"), ("bitmap", BITMAP), ("outline", POLYGON), ("inverse_radius", "<u4")]
)
"""What only the camera needs of a template. `text` and `bitmap` are as in ANNOTATION, and
`inverse_radius` is the reciprocal of the object's radius in the entry's source image."""
DEGREE_GLYPH = 0x7F
"""The degree sign's index among the glyphs, which are otherwise ASCII."""
SETTINGS = np.dtype(
    [
        ("recogniser_writes", "<u4"),
        ("sensor_writes", "<u4"),
        ("sensor_write_count", "<u4"),
        ("signatures", "<u4"),
        ("colours", "<u4"),
        ("entries", "<u4"),
        ("annotations", "<u4"),
        ("entry_count", "<u4"),
        ("full_frame", "<u4"),
        ("enrolled_limits", "<u4"),
        ("hold_frame_count", "<u4"),
        ("unknown_bitmap", BITMAP),
        ("glyphs", BITMAP, DEGREE_GLYPH + 1),
        ("template_count", "<u4"),
        ("detector_gallery", "<u4"),
        ("template_annotations", "<u4"),
        ("unknown_outline", POLYGON),
        ("radii", "<u4", 1 << LOG_FRACTION),
    ]
)
"""The root of the camera's data. The tables and the arrays of the galleries are given by address.

`radii` has the radius in the sensor's pixels for each `log_radius` below 1.
"""

FIRMWARE_ADDRESS = Region.SDRAM
MAX_FIRMWARE_BYTES = 1 << 17
WRITE_BUFFER_ADDRESS = FIRMWARE_ADDRESS + MAX_FIRMWARE_BYTES
READ_BUFFER_ADDRESS = WRITE_BUFFER_ADDRESS + ERASE_BYTES
"""Each buffer holds one block on its way to or from the flash."""
SLOT_LABELS_ADDRESS = READ_BUFFER_ADDRESS + ERASE_BYTES
SETTINGS_ADDRESS = SLOT_LABELS_ADDRESS + ERASE_BYTES
DETECTOR_SCRATCH_BYTES = 1 << 20
DETECTOR_SCRATCH_ADDRESS = Region.SDRAM + FIRST_BUFFER_ADDRESS - DETECTOR_SCRATCH_BYTES
