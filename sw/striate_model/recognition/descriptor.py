"""The descriptor that the recogniser stores for each entry, and the table that it searches."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from ..fixed import Ints, Nibbles
from ..map_format import REDUCED_FORMAT
from .normalisation import Colour
from .verification import PATCH_SIZE

PHASES_SHAPE = (*REDUCED_FORMAT.low_shape[::-1], 2)
PATCH_SHAPE = (2, PATCH_SIZE, PATCH_SIZE)


@dataclass(frozen=True, eq=False)
class Descriptor:
    signature: Ints
    phases: Ints
    """Indexed [column, row, real or imaginary]."""
    patch: Ints
    """Indexed [x or y, row, column]."""
    colour: Ints
    """The fields of a `Colour`, in order."""
    radius: int
    """The RMS radius in the frame's pixels, with GRID_FRACTION fraction bits."""


def pack_colour(colour: Colour) -> Ints:
    return np.array(astuple(colour))


@dataclass(frozen=True, eq=False)
class EntryTable:
    """Each array has one row per entry. The first five hold the fields of its `Descriptor`."""

    signatures: Ints
    phases: Nibbles
    patches: Nibbles
    colours: Ints
    radii: Ints
    label_ids: Ints
    """An identifier that is equal for entries with the same label."""
    max_distances: Ints
    """Two columns: the largest accepted distance for a colour query, and for a grey query."""

    @classmethod
    def from_descriptors(
        cls, descriptors: Sequence[Descriptor], label_ids: Ints, max_distances: Ints
    ) -> EntryTable:
        signatures = np.array([descriptor.signature for descriptor in descriptors], np.int64)
        phases = np.array([descriptor.phases for descriptor in descriptors], np.int8)
        patches = np.array([descriptor.patch for descriptor in descriptors], np.int8)
        colours = np.array([descriptor.colour for descriptor in descriptors], np.int64)
        return cls(
            signatures.reshape(-1, REDUCED_FORMAT.signature_length),
            phases.reshape(-1, *PHASES_SHAPE),
            patches.reshape(-1, *PATCH_SHAPE),
            colours.reshape(-1, 4),
            np.array([descriptor.radius for descriptor in descriptors], np.int64),
            label_ids,
            max_distances,
        )

    def __len__(self) -> int:
        return len(self.signatures)

    def select_rows(self, rows: Ints | slice) -> EntryTable:
        return EntryTable(*(array[rows] for array in vars(self).values()))
