"""The ring of frame buffers in SDRAM. Addresses and offsets are in bytes from the SDRAM's start.

A word is little-endian, and every image is in row-major order with no padding.
"""

from enum import IntEnum

from ..recognition.frame import CHROMA_BLOCK_SIZE

SDRAM_BYTES = 32 << 20
FRAME_WIDTH = 640
FRAME_HEIGHT = 480
SCALED_WIDTH = 256
SCALED_HEIGHT = 192
"""The size of the recogniser's frame, which is the sensor's reduced by 2.5."""

BUFFER_COUNT = 4
BUFFER_BYTES = 1 << 20
FIRST_BUFFER_ADDRESS = SDRAM_BYTES - BUFFER_COUNT * BUFFER_BYTES

FRAME_OFFSET = 0
FRAME_BYTES = 2 * FRAME_WIDTH * FRAME_HEIGHT
"""The sensor's frame, as the full-range bytes Y0 Cb Y1 Cr of each pair of pixels."""
LUMA_OFFSET = 0xA0000
LUMA_BYTES = SCALED_WIDTH * SCALED_HEIGHT
CHROMA_OFFSET = LUMA_OFFSET + LUMA_BYTES
CHROMA_BYTES = 2 * LUMA_BYTES // CHROMA_BLOCK_SIZE**2
"""The scaled frame, in the formats of the recogniser's regions `frame` and `chroma`."""
OVERLAY_OFFSET = 0xB0000
OVERLAY_PIXEL_BITS = 2
OVERLAY_BYTES = FRAME_WIDTH * FRAME_HEIGHT * OVERLAY_PIXEL_BITS // 8
"""An OverlayColour for each pixel of the frame. A word's leftmost pixel is in its low bits."""
HALF_OFFSET = 0xD0000
HALF_BYTES = FRAME_WIDTH * FRAME_HEIGHT // 4
"""The detector's frame: the rounded mean of each 2x2 block of the sensor's luminance."""


class OverlayColour(IntEnum):
    TRANSPARENT = 0
    BLACK = 1
    GREEN = 2
    AMBER = 3


OVERLAY_PALETTE = {
    OverlayColour.BLACK: (0, 0, 0),
    OverlayColour.GREEN: (0, 255, 64),
    OverlayColour.AMBER: (255, 176, 0),
}
