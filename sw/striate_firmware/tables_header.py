"""A core's register writes as a C array, with macros that locate its tables in that array."""

from collections.abc import Mapping, Sequence

from .c_syntax import format_macro, format_word_array
from .data_layout import list_write_runs

_RUN_HEADER_WORDS = 2


def format_register_writes(
    prefix: str, array_name: str, writes: Mapping[int, Sequence[int]], tables: Mapping[int, str]
) -> list[str]:
    """Return the definitions of the array, and of `PREFIX_NAME_TABLE` and `_TABLE_WORDS`.

    `writes` has the words for each start address, and `tables` the names of some of the addresses.
    """
    lines = [
        "/* Each run is a word count, an address and the words. A count of 0 ends the runs. */",
        *format_word_array(f"static const uint32_t {array_name}[]", list_write_runs(writes)),
    ]
    offset = 0
    for address, words in writes.items():
        offset += _RUN_HEADER_WORDS
        if address in tables:
            name = f"{prefix}_{tables[address]}_table".upper()
            lines.append(f"#define {name} (&{array_name}[{offset}])")
            lines.append(format_macro(f"{name}_words", len(words)))
        offset += len(words)
    return lines
