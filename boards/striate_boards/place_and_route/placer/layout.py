"""The sites of an ECP5, in nextpnr's tile coordinates (x, y)."""

from dataclasses import dataclass

import numpy as np

from ..chip_database import LUT_SITE_NAME, Array, ChipDatabase
from ..netlist import BLOCK_RAM, FLASH_CLOCK_PAD, MULTIPLIER

_BLOCK_SITE_NAMES = {MULTIPLIER: r"MULT18_\d", BLOCK_RAM: r"EBR\d"}


@dataclass(frozen=True)
class Layout:
    """What the placer needs to know about one device."""

    is_logic_tile: Array
    """Indexed by [x, y]. The border and the rows of blocks contain no LUTs or flip-flops."""
    block_sites: dict[str, list[tuple[int, int, str]]]
    """The x, y and name of every site for each type of block: a multiplier or a block RAM."""
    flash_clock_site: tuple[int, int, str]

    @classmethod
    def from_database(cls, database: ChipDatabase) -> Layout:
        width, height = database.shape
        is_logic_tile = np.zeros((width, height), bool)
        for x, y, _ in database.list_sites(LUT_SITE_NAME):
            is_logic_tile[x, y] = True
        block_sites = {
            block_type: database.list_sites(name) for block_type, name in _BLOCK_SITE_NAMES.items()
        }
        (flash_clock_site,) = database.list_sites(FLASH_CLOCK_PAD)
        return cls(is_logic_tile, block_sites, flash_clock_site)

    @property
    def shape(self) -> tuple[int, int]:
        width, height = self.is_logic_tile.shape
        return width, height

    def get_site_positions(self, block_type: str) -> Array:
        """Return a row of x and y for each site."""
        return np.array([(x, y) for x, y, _ in self.block_sites[block_type]], float)
