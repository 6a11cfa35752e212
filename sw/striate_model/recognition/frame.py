"""The recogniser's input: luminance at full resolution, and chroma at a quarter of it."""

from dataclasses import dataclass

import numpy as np

from ..fixed import Frame

CELL_SIZE = 2
"""Side in pixels of a cell, the unit of segmentation."""
CHROMA_BLOCK_SIZE = 4
"""Side in pixels of a block that shares one Cb and one Cr value."""
NEUTRAL_CHROMA = 128
MIN_SIDE = 8


def get_chroma_shape(height: int, width: int) -> tuple[int, int, int]:
    return -(-height // CHROMA_BLOCK_SIZE), -(-width // CHROMA_BLOCK_SIZE), 2


@dataclass(frozen=True, eq=False)
class ColourFrame:
    """A full-range YCbCr image whose width and height are even and at least MIN_SIDE."""

    luma: Frame
    chroma: Frame | None = None
    """Indexed [block row, block column, Cb or Cr]. None for a grey frame."""

    def __post_init__(self) -> None:
        shape = self.luma.shape
        if self.luma.dtype != np.uint8 or len(shape) != 2:
            raise ValueError(f"luma must be a 2-D uint8 array, not {shape} {self.luma.dtype}")
        if any(side % CELL_SIZE or side < MIN_SIDE for side in shape):
            raise ValueError(f"luma's sides must be even and at least {MIN_SIDE}, not {shape}")
        expected = get_chroma_shape(*shape)
        if self.chroma is not None and (
            self.chroma.shape != expected or self.chroma.dtype != np.uint8
        ):
            raise ValueError(
                f"chroma must be {expected} uint8, not {self.chroma.shape} {self.chroma.dtype}"
            )

    def get_chroma(self) -> Frame:
        """Return `chroma`, or neutral values for a grey frame."""
        if self.chroma is None:
            return np.full(get_chroma_shape(*self.luma.shape), NEUTRAL_CHROMA, np.uint8)
        return self.chroma

    def expand_chroma(self, pixels_per_sample: int = 1) -> Frame:
        """Return the chroma with a sample per `pixels_per_sample` (1 or 2) pixels on each axis."""
        factor = CHROMA_BLOCK_SIZE // pixels_per_sample
        height, width = (side // pixels_per_sample for side in self.luma.shape)
        return self.get_chroma().repeat(factor, 0).repeat(factor, 1)[:height, :width]

    def to_bytes(self) -> bytes:
        """Return bytes that are equal only for equal frames."""
        shape = np.array([*self.luma.shape, self.chroma is None], "<u2")
        return shape.tobytes() + self.luma.tobytes() + self.get_chroma().tobytes()

    def to_yuyv(self) -> Frame:
        """Return each line as the bytes Y0 Cb Y1 Cr ..., which the video port accepts."""
        chroma = self.expand_chroma()[:, ::2].reshape(self.luma.shape)
        return np.stack([self.luma, chroma], 2).reshape(len(self.luma), -1)

    @classmethod
    def from_yuyv(cls, lines: Frame) -> ColourFrame:
        """Decode YUYV `lines` as the video port does: a block's chroma is its rounded mean."""
        pairs = lines[:, 1::2].reshape(len(lines), -1, 2).astype(np.int32)
        pairs = np.pad(pairs, ((0, 0), (0, pairs.shape[1] % 2), (0, 0)), "edge")
        sums = pairs[:, 0::2] + pairs[:, 1::2]
        sums = sums[0::2] + sums[1::2]
        sums = np.pad(sums, ((0, len(sums) % 2), (0, 0), (0, 0)), "edge")
        chroma = (sums[0::2] + sums[1::2] + 4 >> 3).astype(np.uint8)
        return cls(np.ascontiguousarray(lines[:, 0::2]), chroma)
