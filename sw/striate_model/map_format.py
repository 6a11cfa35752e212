"""The dimensions of the log-polar map, and of the signature and low bins derived from it."""

from dataclasses import dataclass

import numpy as np

from .fixed import Floats


@dataclass(frozen=True)
class MapFormat:
    size: int
    """The number of rings, which is also the number of samples per ring."""
    ring_ratio: float
    """Lambda, the ratio of neighbouring rings' radii."""
    pool_shape: tuple[int, int]
    """The rows and columns of the block of `template` values pooled into one signature value."""
    low_shape: tuple[int, int]
    """The rows and columns of the low bins. The second half of the rows is negative frequencies."""
    has_compact_gabor: bool = False
    """Whether the Gabor kernel is truncated to radius 3, which needs 1/4 of the multipliers."""

    @classmethod
    def from_frame_size(cls, size: int) -> MapFormat:
        """Return the paper's format, in which the samples of neighbouring rings just touch."""
        sine = float(np.sin(np.pi / size))
        return cls(size, (1 + sine) / (1 - sine), (4, 8), (size // 4, size // 16))

    @property
    def ring_radii(self) -> Floats:
        """Each ring's radius as a fraction of the last ring's."""
        return np.asarray(self.ring_ratio ** np.arange(1.0 - self.size, 1.0))

    @property
    def pooled_row_count(self) -> int:
        return self.size // 4

    @property
    def signature_length(self) -> int:
        return self.pooled_row_count * self.size // (self.pool_shape[0] * self.pool_shape[1])

    @property
    def low_rows(self) -> list[int]:
        """The row frequencies of the low bins, in storage order."""
        half = self.low_shape[0] // 2
        return [*range(half), *range(-half, 0)]


REDUCED_FORMAT = MapFormat(64, 16 ** (1 / 63), (2, 4), (8, 16), has_compact_gabor=True)
"""The format of the `robust` recogniser. The last ring's radius is 16 times the first ring's."""
