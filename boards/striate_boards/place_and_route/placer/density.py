"""The density model, which spreads logic out of overfilled regions."""

from bisect import bisect_left

import numpy as np
from scipy import fft, ndimage

from ..chip_database import Array
from ..jit import compile_kernel
from ..netlist import Netlist
from .layout import Layout
from .wirelength import CONGESTION_BLUR_SIGMA

_MIN_UTILISATION = 0.7
"""The lowest target for the occupied fraction of an uncongested tile."""
_MAX_UTILISATIONS = (0.88, 0.75, 0.88)
"""The highest target for a tile's LUTs, for its flip-flops and for its macro position."""
_CAPACITY_MARGIN = 1.04
"""Between those limits, the total capacity is this multiple of the design's area."""
_CANDIDATE_UTILISATIONS = np.geomspace(_MIN_UTILISATION, 8, 60)
"""The values among which a target is selected, before it is scaled for congestion and capped."""
_DENSITY_BLUR_SIGMA = 1.2
_TILE_AXES = (1, 2)


@compile_kernel
def _accumulate_areas(occupancies: Array, positions: Array, dither: Array, areas: Array) -> Array:
    """Add each fragment's `areas` to its tile, and return the tiles' x and y."""
    resource_count, width, height = occupancies.shape
    tiles = np.empty(positions.shape, np.int32)
    for fragment in range(positions.shape[1]):
        x = min(max(int(positions[0, fragment] + dither[0, fragment]), 0), width - 1)
        y = min(max(int(positions[1, fragment] + dither[1, fragment]), 0), height - 1)
        tiles[0, fragment], tiles[1, fragment] = x, y
        for resource in range(resource_count):
            occupancies[resource, x, y] += areas[resource, fragment]
    return tiles


@compile_kernel
def _subtract_gradients(forces: Array, gradients: Array, tiles: Array, areas: Array) -> None:
    """`gradients` is indexed by [axis, resource, x, y]."""
    for fragment in range(forces.shape[1]):
        x, y = tiles[0, fragment], tiles[1, fragment]
        for resource in range(len(areas)):
            for axis in range(2):
                forces[axis, fragment] -= (
                    areas[resource, fragment] * gradients[axis, resource, x, y]
                )


class DensityModel:
    """An electrostatic model: area above a region's capacity acts as a repulsive charge.

    The three resources of `Netlist.fragment_areas` have separate capacities and fields.
    """

    def __init__(self, netlist: Netlist, layout: Layout) -> None:
        self._is_logic_tile = layout.is_logic_tile
        self._areas = netlist.fragment_areas.astype(np.float32)
        self._required_capacities = _CAPACITY_MARGIN * netlist.fragment_areas.sum(1)
        self.update_capacities(np.zeros(layout.shape))

        # Multiplying a charge density's DCT by this kernel solves Poisson's equation.
        frequencies = (np.pi * np.arange(side) / side for side in layout.shape)
        u, v = np.meshgrid(*frequencies, indexing="ij")
        self._poisson_kernel = 1 / np.maximum(u * u + v * v, 1e-9).astype(np.float32)
        self._poisson_kernel[0, 0] = 0

    def update_capacities(self, congestion_cost: Array) -> None:
        """Lower the capacity of congested tiles, and raise that of the others to compensate."""
        blurred_cost = ndimage.gaussian_filter(congestion_cost, CONGESTION_BLUR_SIGMA)
        scales = self._is_logic_tile / (1 + blurred_cost)

        def get_capacity(limit: float, utilisation: float) -> Array:
            return np.minimum(utilisation * scales, limit)

        def find_capacity(limit: float, required: float) -> Array:
            """Select the first candidate that is sufficient, or the last if none is."""
            index = bisect_left(
                _CANDIDATE_UTILISATIONS[:-1],
                required,
                key=lambda utilisation: get_capacity(limit, utilisation).sum(),
            )
            return get_capacity(limit, _CANDIDATE_UTILISATIONS[index])

        capacities = map(find_capacity, _MAX_UTILISATIONS, self._required_capacities, strict=True)
        self._capacities = np.array(list(capacities), np.float32)

    def add_forces(
        self, forces: Array, positions: Array, weight: float, random: np.random.Generator
    ) -> None:
        """Add the force on each fragment, whose position is rounded stochastically to a tile."""
        excess = -self._capacities
        dither = random.random(positions.shape, np.float32)
        tiles = _accumulate_areas(excess, positions, dither, self._areas)
        overflow = ndimage.gaussian_filter(excess, _DENSITY_BLUR_SIGMA, axes=_TILE_AXES).clip(0)
        spectrum = fft.dctn(overflow, axes=_TILE_AXES) * (weight * self._poisson_kernel)
        gradients = np.gradient(fft.idctn(spectrum, axes=_TILE_AXES), axis=_TILE_AXES)
        _subtract_gradients(forces, np.array(gradients), tiles, self._areas)
