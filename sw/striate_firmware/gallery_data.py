"""A gallery in the formats of the C drivers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from striate_host.firmware import build_register_writes
from striate_host.recogniser import pack_entry_words
from striate_model import registers as regs
from striate_model.fixed import Ints
from striate_model.pathway.outputs import make_tables
from striate_model.recognition.descriptor import EntryTable
from striate_model.settings import CONFIGS, Build, Settings

from . import data_layout as layout
from .structures import ENTRY

_ROBUST_BUILD = CONFIGS["pathway"]
"""Determines a gallery's register writes. They suit any `robust` build that has enough groups."""
_PAPER_BUILD = CONFIGS["paper"]


class PackedGallery(NamedTuple):
    """The arrays of a `striate_gallery`, each with a row per entry."""

    signatures: NDArray[np.uint32]
    colours: NDArray[np.uint32]
    entries: NDArray[Any]


def pack_limits(colour_limit: int, grey_limit: int) -> int:
    """Return the `limits` of an entry, from its row of `EntryTable.max_distances`."""
    return regs.LIMIT.pack_fields(
        max_distance=colour_limit, max_grey_distance=grey_limit, label_id=0
    )


def pack_gallery(table: EntryTable) -> PackedGallery:
    entries = np.zeros(len(table), ENTRY)
    words = pack_entry_words(replace(table, label_ids=np.zeros_like(table.label_ids)))
    entries["radius"] = words[regs.RADII]
    entries["limits"] = words[regs.LIMITS]
    entries["label_id"] = table.label_ids
    entries["phases"] = words[regs.PHASES].reshape(entries["phases"].shape)
    entries["patch"] = words[regs.PATCHES].reshape(entries["patch"].shape)
    signatures = table.signatures.astype("<u2").view("<u4")
    return PackedGallery(signatures, words[regs.COLOURS].astype("<u4"), entries)


def _list_writes(settings: Settings, build: Build) -> dict[int, list[int]]:
    return build_register_writes(make_tables(settings, build.map_format), build)


def pack_register_writes(settings: Settings) -> NDArray[np.uint32]:
    """Return the argument `writes` of `striate_initialise`."""
    return np.frombuffer(layout.pack_writes(_list_writes(settings, _ROBUST_BUILD)), "<u4")


def pack_robust_gallery_data(
    table: EntryTable, labels: Sequence[str], settings: Settings, full_frame: bool
) -> bytes:
    """Return the data for `striate_open_gallery`. `labels` has an item per row of `table`."""
    writes = _list_writes(settings, _ROBUST_BUILD)
    signatures, colours, entries = pack_gallery(table)
    return layout.pack_sections(
        layout.DataKind.GALLERY,
        summary=layout.pack_record(
            layout.GALLERY_SUMMARY,
            entry_count=len(table),
            group_count=writes[regs.GROUPS.address][0],
            full_frame=full_frame,
        ),
        writes=layout.pack_writes(writes),
        labels=layout.pack_strings(labels),
        signatures=signatures.tobytes(),
        colours=colours.tobytes(),
        entries=entries.tobytes(),
    )


def pack_paper_gallery_data(
    signatures: Ints, min_overlaps: Sequence[int], labels: Sequence[str], settings: Settings
) -> bytes:
    """Return the data for `striate_open_paper_gallery`. The sequences have an item per entry."""
    writes = _list_writes(settings, _PAPER_BUILD)
    return layout.pack_sections(
        layout.DataKind.PAPER_GALLERY,
        summary=layout.pack_record(
            layout.PAPER_SUMMARY,
            entry_count=len(signatures),
            group_count=writes[regs.GROUPS.address][0],
            frame_size=_PAPER_BUILD.size,
        ),
        writes=layout.pack_writes(writes),
        labels=layout.pack_strings(labels),
        signatures=signatures.astype("<u2").tobytes(),
        min_overlaps=layout.pack_words(min_overlaps),
    )
