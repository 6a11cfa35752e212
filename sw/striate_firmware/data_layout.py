"""The binary layout of an exported gallery, program or set of video settings.

The data is a sequence of little-endian 32-bit words: HEADER, the length of each section in words,
and then the sections. `generate_layout_header` describes it for C, and `striate_data.c` validates
it. Increment VERSION after any change.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import Any

import numpy as np

from striate_model.bitfields import Field, Word

from .c_syntax import format_enum_macros, format_field_macros, format_header, format_macro

MAGIC = int.from_bytes(b"STRD", "little")
VERSION = 1
WORD_BYTES = 4


class DataKind(IntEnum):
    GALLERY = 1
    PAPER_GALLERY = 2
    PROGRAM = 3
    VIDEO_SETTINGS = 4


type Members = Mapping[str, str]
"""The description of each word of a record, or of each section of the data, by name."""

HEADER = {
    "magic": "STRIATE_DATA_MAGIC, which is STRD in ASCII",
    "version": "STRIATE_DATA_VERSION",
    "word_count": "the length of the data, including this header",
    "checksum": "zlib's CRC-32 of the bytes that follow this word",
    "kind": "one of STRIATE_DATA_KIND_*",
    "section_count": "the number of section lengths that follow this word",
}
_ENTRY_COUNT = {"entry_count": "the number of entries"}
_GROUP_COUNT = {"group_count": "the number of Gabor groups that the writes load"}
GALLERY_SUMMARY = {
    **_ENTRY_COUNT,
    **_GROUP_COUNT,
    "full_frame": "1 if the gallery was made with `--fit crop`",
}
PAPER_SUMMARY = {**_ENTRY_COUNT, **_GROUP_COUNT, "frame_size": "the `size` of a suitable build"}
PROGRAM_SUMMARY = {
    "version": "the register `version` of the build that the program was compiled for",
    "build": "that build's register `build`",
    "build_cnn": "that build's register `build_cnn`",
    "build_passes": "that build's register `build_passes`",
    "width": "the width of every input and output, in pixels",
    "height": "the height of every input and output, in pixels",
    "input_count": "the number of inputs",
    "plane_count": "the number of inputs and outputs",
    "last_operation_address": "the outputs are valid after a failure at or above this word address",
    "is_feedforward": "1 for a template without feedback, which one step settles",
}
PLANE = {
    "memory": "one of STRIATE_PLANE_*",
    "top": "the first row in that memory, whose full-size planes are stacked vertically",
    "left": "the first column in that memory",
    "requires_binary": "1 for an input whose pixels must be 0 or 255",
    "table_offset": "the first word of an output's pixel table, within its section",
    "table_word_count": "the length of an output's pixel table",
}
PIXEL_RANGE = Word(
    "pixel_range",
    (
        Field("pixel", 8, "the output pixel of the cells in this range"),
        Field("overflows", 1, "1 if the cells in this range have no valid output"),
        Field("first_code", 16, "the lowest stored cell value in this range, as the bus reads it"),
    ),
)
"""A word of a pixel table, which maps a plane's contents to pixels, by increasing `first_code`."""

_SHARED_GALLERY_SECTIONS = {
    "writes": "the register writes for the entries' settings",
    "labels": "a string table with each entry's label",
    "signatures": "each entry's words for the window `memory`",
}
SECTIONS: Mapping[DataKind, Members] = {
    DataKind.GALLERY: {
        "summary": "a striate_gallery_summary",
        **_SHARED_GALLERY_SECTIONS,
        "colours": "each entry's word for the window `colours`",
        "entries": "a striate_entry for each entry",
    },
    DataKind.PAPER_GALLERY: {
        "summary": "a striate_paper_summary",
        **_SHARED_GALLERY_SECTIONS,
        "min_overlaps": "each entry's smallest accepted overlap",
    },
    DataKind.PROGRAM: {
        "summary": "a striate_program_summary",
        "code": "the words for the window `program`",
        "planes": "a striate_plane for each input, and then for each output",
        "plane_names": "a string table with each plane's name",
        "pixel_tables": "words with the fields STRIATE_PIXEL_RANGE_*",
    },
    DataKind.VIDEO_SETTINGS: {
        "identity": "the argument `identity` of `striate_check_video_core`",
        "writes": "the register writes",
    },
}
_SECTION_PREFIXES = {
    DataKind.GALLERY: "gallery",
    DataKind.PAPER_GALLERY: "paper",
    DataKind.PROGRAM: "program",
    DataKind.VIDEO_SETTINGS: "settings",
}
_RECORDS = {
    "striate_data_header": HEADER,
    "striate_gallery_summary": GALLERY_SUMMARY,
    "striate_paper_summary": PAPER_SUMMARY,
    "striate_program_summary": PROGRAM_SUMMARY,
    "striate_plane": PLANE,
}
_INTRODUCTION = """\
/* The layout of the data that `striate export gallery`, `template` and `program` write.
 *
 * The data is a sequence of 32-bit words, which are little-endian in a binary file: a
 * striate_data_header, the length of each section in words, and then the sections, in order.
 *
 * Register writes are runs of a word count, a byte address and the words. A count of 0 ends them.
 * A string table starts with the byte offset of each string from the table's start, and then that
 * of the last string's end. The strings follow, in UTF-8 with no terminators. A word's low byte is
 * its first, and zeros fill the last word.
 */"""


def pack_words(words: Any) -> bytes:
    """Return the low 32 bits of each integer in the array or sequence `words`."""
    return np.asarray(words, np.int64).astype("<u4").tobytes()


def pack_record(members: Members, **values: int) -> bytes:
    """Return a word for each of `members`, in order."""
    return pack_words([values[name] for name in members])


def list_write_runs(writes: Mapping[int, Sequence[int]]) -> list[list[int]]:
    """Return the runs for `striate_apply_writes`, from the words for each start address."""
    return [*([len(words), address, *words] for address, words in writes.items()), [0]]


def pack_writes(writes: Mapping[int, Sequence[int]]) -> bytes:
    return b"".join(map(pack_words, list_write_runs(writes)))


def pack_strings(strings: Iterable[str]) -> bytes:
    encoded = [string.encode(errors="backslashreplace") for string in strings]
    offsets = accumulate(map(len, encoded), initial=WORD_BYTES * (len(encoded) + 1))
    text = b"".join(encoded)
    return pack_words(list(offsets)) + text + bytes(-len(text) % WORD_BYTES)


def pack_sections(kind: DataKind, **sections: bytes) -> bytes:
    """Return the complete data, from the contents of each of the sections of `kind`."""
    contents = [sections[name] for name in SECTIONS[kind]]
    body = pack_words([len(content) // WORD_BYTES for content in contents]) + b"".join(contents)
    fields = {
        "magic": MAGIC,
        "version": VERSION,
        "word_count": len(HEADER) + len(body) // WORD_BYTES,
        "kind": kind,
        "section_count": len(contents),
    }
    first_checked_byte = WORD_BYTES * (list(HEADER).index("checksum") + 1)
    checked_bytes = pack_record(HEADER, checksum=0, **fields)[first_checked_byte:] + body
    return pack_record(HEADER, checksum=zlib.crc32(checked_bytes), **fields) + body


def generate_layout_header() -> str:
    lines = [
        _INTRODUCTION,
        format_macro("striate_data_magic", MAGIC),
        format_macro("striate_data_version", VERSION),
        *format_enum_macros("striate_data_kind", DataKind),
    ]
    for kind, sections in SECTIONS.items():
        prefix = f"striate_{_SECTION_PREFIXES[kind]}_section"
        lines += ["", f"/* The sections of STRIATE_DATA_KIND_{kind.name}. */"]
        lines += [
            format_macro(f"{prefix}_{name}", index, doc)
            for index, (name, doc) in enumerate(sections.items())
        ]
        lines.append(format_macro(f"{prefix}_count", len(sections)))
    for type_name, members in _RECORDS.items():
        lines += ["", "typedef struct {"]
        lines += [f"    uint32_t {name}; /* {doc} */" for name, doc in members.items()]
        lines.append(f"}} {type_name};")
    lines += ["", *format_field_macros("striate", PIXEL_RANGE)]
    return format_header("STRIATE_LAYOUT_H", lines)
