"""The log-polar address generator.

Positions are accurate to about 2**-15 of a pixel. That precision is needed: the inner rings are
heavily oversampled, so their true spectrum is weak, and its square root amplifies any jitter.
"""

import numpy as np

from ..fixed import Ints, quantise_values, round_shift, sample_unit_circle
from ..map_format import MapFormat
from .figure import POSITION_FRACTION

RADIUS_FRACTION = 32
"""Fraction bits of the running radius, which is multiplied by the ratio from ring to ring."""
RATIO_FRACTION = 29

# A radius and a unit vector's component (a cosine or a sine) are each split into a high and a low
# part. Their product needs one multiplier for the high parts, and two small cross products.
RADIUS_HIGH_FRACTION = 7
RADIUS_LOW_WIDTH = 9
UNIT_HIGH_FRACTION = 16
UNIT_LOW_WIDTH = 6
CROSS_FRACTION = 9
"""Fraction bits of the component in its cross product with the radius's low part."""
PRODUCT_FRACTION = RADIUS_HIGH_FRACTION + UNIT_HIGH_FRACTION


def compute_ring_factors(map_format: MapFormat) -> tuple[int, int]:
    """Return the radius ratios of the first ring to the last, and of a ring to the previous one.

    Both have RATIO_FRACTION fraction bits.
    """
    factors = np.array([map_format.ring_radii[0], map_format.ring_ratio])
    first_ring_factor, ring_ratio = quantise_values(factors, RATIO_FRACTION)
    return int(first_ring_factor), int(ring_ratio)


def make_direction_table(size: int) -> tuple[Ints, Ints]:
    """Return the cosines and the sines of `size` evenly spaced angles."""
    return sample_unit_circle(size, UNIT_HIGH_FRACTION + UNIT_LOW_WIDTH)


def compute_log_polar_points(
    map_format: MapFormat, x: int, y: int, outer_radius: int
) -> tuple[Ints, Ints]:
    """Return the x and the y of each sample around the centre (`x`, `y`), indexed [ring, angle].

    The arguments and the results have POSITION_FRACTION fraction bits.
    """
    first_ring_factor, ring_ratio = compute_ring_factors(map_format)
    last_radius = outer_radius << RADIUS_FRACTION - POSITION_FRACTION
    ring_radii = [last_radius * first_ring_factor >> RATIO_FRACTION]
    while len(ring_radii) < map_format.size:
        ring_radii.append(ring_radii[-1] * ring_ratio >> RATIO_FRACTION)
    dropped_bits = RADIUS_FRACTION - RADIUS_HIGH_FRACTION - RADIUS_LOW_WIDTH
    radii = np.array(ring_radii)[:, None] >> dropped_bits
    radius_high, radius_low = np.divmod(radii, 1 << RADIUS_LOW_WIDTH)

    def compute_coordinates(centre: int, unit: Ints) -> Ints:
        unit_high, unit_low = np.divmod(unit, 1 << UNIT_LOW_WIDTH)
        coarse_unit = unit_high >> UNIT_HIGH_FRACTION - CROSS_FRACTION
        offset = (
            radius_high * unit_high
            + (radius_low * coarse_unit >> RADIUS_LOW_WIDTH + CROSS_FRACTION - UNIT_HIGH_FRACTION)
            + ((radius_high >> UNIT_LOW_WIDTH) * unit_low)
        )
        return centre + round_shift(offset, PRODUCT_FRACTION - POSITION_FRACTION)

    cosines, sines = make_direction_table(map_format.size)
    return compute_coordinates(x, cosines), compute_coordinates(y, sines)
