"""The layout of the camera's flash: the bitstream, the image, and the slots of enrolled frames.

Every value is little-endian. A block is some words followed by their CRC-32, so the CRC of a whole
intact block is CRC_RESIDUE.
"""

import zlib

import numpy as np

from .frame_buffer import CHROMA_BYTES, LUMA_BYTES

FLASH_BYTES = 16 << 20
ERASE_BYTES = 1 << 16
PAGE_BYTES = 256
ERASED_BYTE = b"\xff"
IMAGE_OFFSET = 3 << 20
"""The image follows the largest bitstream. A `flash.bin` holds the flash from this offset on."""
SLOTS_OFFSET = 8 << 20
SLOT_COUNT = (FLASH_BYTES - SLOTS_OFFSET) // ERASE_BYTES
CRC_RESIDUE = zlib.crc32(bytes(4))

IMAGE_MAGIC = int.from_bytes(b"STRC", "little")
IMAGE_VERSION = 2
"""Increment this if the header or the peripherals change, since the boot ROM then rejects an image
that does not suit its bitstream."""
SECTION_COUNT = 6
SECTION = np.dtype([("flash_offset", "<u4"), ("address", "<u4"), ("word_count", "<u4")])
"""A block that the boot ROM loads to `address`. `word_count` includes the CRC."""
IMAGE_HEADER = np.dtype(
    [("magic", "<u4"), ("version", "<u4"), ("sections", SECTION, SECTION_COUNT), ("crc", "<u4")]
)
"""The block at IMAGE_OFFSET. The boot ROM jumps to the address of its first section."""

SLOT_MAGIC = int.from_bytes(b"STRE", "little")
SLOT = np.dtype(
    [
        ("magic", "<u4"),
        ("luma", "<u4", LUMA_BYTES // 4),
        ("chroma", "<u4", CHROMA_BYTES // 4),
        ("crc", "<u4"),
    ]
)
"""The block at the start of an erase block that holds an enrolled frame. It has no descriptor,
which the firmware computes at each boot, so it stays valid if the recogniser's settings change."""
SLOT_LABEL_PREFIX = "object-"
"""An enrolled frame's label is this prefix and its slot's CRC, in eight hexadecimal digits."""


def append_crc(data: bytes) -> bytes:
    """Return the block that holds `data`, which is first padded to whole words."""
    data += bytes(-len(data) % 4)
    return data + zlib.crc32(data).to_bytes(4, "little")


def is_block_intact(block: bytes) -> bool:
    return zlib.crc32(block) == CRC_RESIDUE
