"""Generates docs/registers.md. Run this module to print the page."""

from collections.abc import Iterable, Sequence

from .bitfields import Word
from .cnn.instructions import EXTENSION, INSTRUCTION, KERNEL_WORDS
from .registers import ADDRESS_WIDTH, MEMORY_REGIONS, REGISTERS, MemoryRegion, is_mapped
from .settings import CONFIGS

_WRITABLE_WHILE_BUSY = ", ".join(
    f"`{register.name}`" for register in REGISTERS if register.is_writable_while_busy
)

JOB_STEPS = """\
To run a job:

1. Write the image to the `frame` region, and write `job`.
2. Write 1 to `start`.
3. Wait for the interrupt, and clear it in `irq_status`.
4. Read the results.
"""

ACCESS_RULES = f"""\
These accesses return SLVERR and have no effect:

- an access to an unmapped address, or to a subsystem that the build omits;
- a write to a read-only address, or a read from a write-only address;
- a partial-word write to any memory region except `frame`;
- while the bus is locked, an access to any memory region, or a write to any register except
  {_WRITABLE_WHILE_BUSY}.

The bus is locked while a job runs, and while `video.enable` is set, except during a `video.hold`.
"""

_INTRODUCTION = f"""\
# Register map

<!-- Generated from sw/striate_model/registers.py by `make docs`. -->

The SoC is one AXI4-Lite slave with 32-bit data and {ADDRESS_WIDTH} address bits, and it has a
level-sensitive interrupt, `irq`. Registers reset to zero, so load the settings and tables before
the first job. `striate_host.firmware` is the reference driver.

{JOB_STEPS}
In a `robust` build (the configurations `full` and `pathway`), also write `frame_format`, and set
`job.stage` to `decision`; see `striate_host.recogniser`. The registers from `frame_format` onwards
exist only in a `robust` build. The figure core's registers, `figure_contrast` to `figure_reach` and
`found` to `found_reach`, exist only in the other builds.

{ACCESS_RULES}"""

_REGIONS_INTRODUCTION = """\
## Memory regions

The exported register map lists these under the key `windows`, and the C header as `*_WINDOW`.
The table shows each region's size in words, in the configurations `full` and `paper`.
"""

_RESULTS = """\
## Job output in `result`

N is the side length of the log-polar map. It equals the frame's, except in a `robust` build, where
it is 64 and the output of `figure` is the 40x40 crop in the top left corner.
`striate_model.pathway.outputs` computes each stage's scale factor.

| stage | words, in row-major order | format |
| --- | --- | --- |
| figure, logpolar | N x N | unsigned |
| log, weighted | N x N | signed; `weighted` does not include each ring's right shift |
| spectrum | from word N (N/2 + 2): for each pair of columns up to N/2, N rows of 2 words | \
a 14-bit mantissa, then a 4-bit left shift |
| inverse | rows 0 to N/2; the other rows follow by point symmetry | signed |
| template | rows 0 to N/2, or all N rows if `job.alone` is set | unsigned |
| signature | N^2 / 128, or 128 in a `robust` build | unsigned |
"""

_PROGRAMS = f"""\
## Programs

To run a program, write `program`, `extent` and the input planes, and start a job with `job.parts`
set to 1 or 2. `striate run PROGRAM --list` prints the assembly of a real program.

An instruction addresses a plane by the index of its first tile. Tiles are numbered in row-major
order, as in the `binary` region, for every type of plane. Several small planes can therefore be
packed into one full-size plane.

A kernel is {KERNEL_WORDS} signed words. The first 16 are the Winograd transform G w G' of the
3x3 weights w, in row-major order, where G has the rows (1, 0, 0), (1, 1, 1), (1, -1, 1) and
(0, 0, 1). The last word is a constant that is added to the correlation. It has 14 more fraction
bits than w.

| opcode | operation |
| --- | --- |
| `halt`, `fail` | Ends the program. `fail` also sets `ending.failed`. |
| `bias` | Correlates the source with the kernel, and stores the result as the bias of the next \
`steps`. The kernel must be scaled so that the result is within -8 to 8. |
| `steps` | Executes up to `value` Euler steps, and stops after a step that changes no cell. |
| `logic` | Applies a Boolean function to two binary planes, and updates the register `count`. |
| `branch` | Jumps to `address` on the condition that `function` selects. |
| `set` | Loads `value` into a loop counter. |
| `loop` | Decrements a loop counter, and jumps to `address` unless the result is zero. |

A step that needs several kernels is a sequence of `long` instructions, called passes, with `more`
set in all but the last. The sequence counts as one instruction, and is repeated up to `value`
times. Its `bias` passes accumulate partial sums, with kernels scaled so that the sums are within
-8 to 8. One `steps` pass per layer then adds that layer's partial sums and updates its state.

The magnitudes of `down` and `across` must be less than `build_passes.radius`. With a periodic
boundary, the magnitude of `down` must also be less than the array's height. If `to_sums` is 0,
`down` must be 0 or -1.

An instruction is four words, or seven if `long` is set. A description that starts with an opcode
applies only to that opcode.
"""


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |"


def format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    separator = ["---"] * len(headings)
    return "".join(f"{_format_row(row)}\n" for row in (headings, separator, *rows))


def make_field_rows(word: Word, word_cells: list[str]) -> list[list[str]]:
    """Return a table row per field. The first starts with `word_cells`, and the rest are blank."""
    rows: list[list[str]] = []
    for field, offset in word.get_field_offsets().items():
        bits = f"{offset + field.width - 1}:{offset}" if field.width > 1 else str(offset)
        description = f"signed; {field.doc}" if field.signed else field.doc
        leading_cells = [""] * len(word_cells) if rows else word_cells
        rows.append([*leading_cells, bits, f"`{field.name}`", description])
    return rows


def _make_region_row(region: MemoryRegion) -> list[str]:
    sizes = [
        f"{region.get_word_count(build):,}" if is_mapped(region, build) else ""
        for build in (CONFIGS["full"], CONFIGS["paper"])
    ]
    return [f"0x{region.address:06X}", f"`{region.name}`", region.access.value, *sizes, region.doc]


def _format_register_table() -> str:
    rows = []
    for register in REGISTERS:
        cells = [f"0x{register.address:02X}", f"`{register.name}`", register.access.value]
        rows += make_field_rows(register, cells)
    return format_table(("address", "register", "access", "bits", "field", "description"), rows)


def _format_region_table() -> str:
    headings = ("address", "region", "access", "`full`", "`paper`", "contents")
    return format_table(headings, map(_make_region_row, MEMORY_REGIONS))


def _format_instruction_table() -> str:
    rows = [row for word in INSTRUCTION + EXTENSION for row in make_field_rows(word, [word.name])]
    return format_table(("word", "bits", "field", "description"), rows)


def format_manual() -> str:
    """Return the page as Markdown."""
    sections = (
        _INTRODUCTION,
        "## Registers\n",
        _format_register_table(),
        _REGIONS_INTRODUCTION,
        _format_region_table(),
        _RESULTS,
        _PROGRAMS,
        _format_instruction_table(),
    )
    return "\n".join(sections)


if __name__ == "__main__":
    print(format_manual(), end="")
