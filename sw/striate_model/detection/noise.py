"""The thresholds and the weights of gradients, for each level of noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fixed import Floats, Ints, quantise_values
from .geometry import HALF_HEIGHT, HALF_WIDTH
from .gradients import MAGNITUDE_BITS, MAGNITUDES_PER_OCTAVE, NOISE_THRESHOLDS, decode_magnitude
from .words import WEIGHTS, pack_words

MAX_WEIGHT = WEIGHTS.fields[0].maximum
SOFTENINGS = {"descriptor": 4.0, "edge": 1.5, "interior": 5.0}
"""The slope, in grey levels per pixel, that has half the full weight if there is no noise."""
SHARP_EDGE_SLOPE = 12.0
EDGE_SLOPE = 3.0
FAINT_EDGE_SLOPE = 1.5
MIN_NOISY_PIXELS = HALF_WIDTH * HALF_HEIGHT // 2
"""A frame has no noise if fewer pixels reach the first of NOISE_THRESHOLDS."""
_DEVIATION_PER_QUARTILE = 0.226
"""The standard deviation of a slope's component under white noise, divided by the lower quartile
of the response that NOISE_THRESHOLDS classifies."""


def _encode_slope(slope: float) -> int:
    """Return the lowest magnitude whose interval starts nearest to `slope`."""
    return (
        round(math.log2(slope / float(decode_magnitude(np.array(0.5)))) * MAGNITUDES_PER_OCTAVE) + 1
    )


@dataclass(frozen=True)
class NoiseProfile:
    deviation: float
    """Of each component of a slope."""

    @property
    def sharp_edge_threshold(self) -> int:
        return _encode_slope(math.hypot(SHARP_EDGE_SLOPE, 4 * self.deviation))

    @property
    def edge_threshold(self) -> int:
        return _encode_slope(math.hypot(EDGE_SLOPE, 3 * self.deviation))

    @property
    def faint_edge_threshold(self) -> int:
        return _encode_slope(math.hypot(FAINT_EDGE_SLOPE, 2 * self.deviation))

    def compute_weights(self, name: str, slopes: Floats) -> Floats:
        """Return the field `name` of WEIGHTS for each slope, from 0 to 1."""
        energy = np.maximum(slopes**2 - 2 * self.deviation**2, 0)
        weights = energy / (energy + SOFTENINGS[name] ** 2 + 4 * self.deviation**2)
        return np.asarray(np.sqrt(weights) if name == "interior" else weights)

    @cached_property
    def weight_words(self) -> Ints:
        """A WEIGHTS for each magnitude."""
        magnitudes = np.arange(1 << MAGNITUDE_BITS)
        slopes = decode_magnitude(magnitudes) * (magnitudes > 0)
        columns = {
            name: quantise_values(MAX_WEIGHT * self.compute_weights(name, slopes), 0)
            for name in SOFTENINGS
        }
        return pack_words(WEIGHTS, **columns)


NOISE_PROFILES = tuple(
    NoiseProfile(_DEVIATION_PER_QUARTILE * (threshold + 0.5)) for threshold in NOISE_THRESHOLDS
)


def select_profile(counts: Sequence[int]) -> NoiseProfile:
    """Return the profile of the largest threshold that three quarters of the noisy pixels reach.

    Pixels with no response at all, as in padding or in an overexposed area, are left out.
    """
    if counts[0] < MIN_NOISY_PIXELS:
        return NOISE_PROFILES[0]
    return NOISE_PROFILES[sum(4 * count > 3 * counts[0] for count in counts[1:])]
