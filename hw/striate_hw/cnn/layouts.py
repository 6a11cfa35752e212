"""The data layouts and the tile geometry that the CNN's components share."""

from collections.abc import Iterable
from dataclasses import dataclass

from amaranth import Cat, Module, Shape, ShapeLike, Signal, Value, signed
from amaranth.lib import data

from striate_model import registers
from striate_model.cnn import formats, instructions
from striate_model.settings import Build, get_size_bits

from ..bus.register_file import make_register_layout
from ..dsp.multipliers import SUM
from ..memory.tile_port import LANES, Rows
from ..stream.delay import add_delay

EXTENT = make_register_layout(registers.EXTENT)
"""The image's `last_column` and `last_row`, in cells."""
MARGINS = make_register_layout(registers.MARGINS)
"""The frame's `top`, `bottom`, `left` and `right` margins, in units of MARGIN_UNIT cells."""
COUNT_WIDTH = registers.COUNT.fields[0].width
"""The width of a count of black cells."""

PROGRAM_WORD_WIDTH = 32
_INSTRUCTION_WORDS = instructions.INSTRUCTION + instructions.EXTENSION
INSTRUCTION = data.FlexibleLayout(
    PROGRAM_WORD_WIDTH * len(_INSTRUCTION_WORDS),
    {
        field.name: data.Field(
            Shape(field.width, field.signed), PROGRAM_WORD_WIDTH * index + offset
        )
        for index, word in enumerate(_INSTRUCTION_WORDS)
        for field, offset in word.get_field_offsets().items()
    },
)
"""A long instruction. `striate_model.cnn.instructions` defines the fields."""
KERNEL = data.StructLayout({"word": SUM, "shift": 1})
"""A kernel, one word per cycle. While `shift` is high, `word` is shifted into the weights, and is
replaced by the next. The last word is the kernel's constant, and remains in `word`."""
PASS_MODE = data.StructLayout({"is_stepping": 1, "is_fixed": 1, "is_periodic": 1})
"""Flags decoded from the instruction, one cycle after it: its opcode is STEPS, not BIAS; its
boundary is Edge.FIXED; its boundary is Edge.PERIODIC."""

OUTPUT = signed(formats.OUTPUT_WIDTH)
"""A cell's output, which is the value that a kernel's weight multiplies."""
STATE_WIDTH = formats.VALUE_WIDTH + 1
"""The width of an encoded state: a signed value, and above it the coarse flag."""
CELL_WORD_WIDTH = registers.RESULT_WIDTH
"""The width of a cell's word in the state RAM: its encoded state, and above it the low bias."""
LOW_BIAS_WIDTH = CELL_WORD_WIDTH - STATE_WIDTH
"""The number of low bits of a cell's bias that are stored in its word in the state RAM."""
HIGH_BIAS_WIDTH = formats.BIAS_WIDTH - LOW_BIAS_WIDTH
"""The number of remaining bits of a cell's bias, which are stored in the bias RAM."""


def assign_cells(m: Module, signals: Iterable[Value], values: Iterable[Value]) -> None:
    """Drive each of `signals`, such as the elements of an array port, with one of `values`."""
    m.d.comb += [signal.eq(value) for signal, value in zip(signals, values, strict=True)]


def unpack_cells(word: Value, shape: ShapeLike) -> list[Value]:
    """Split `word` into consecutive values of `shape`, least significant first."""
    shape = Shape.cast(shape)
    cells = [word.word_select(index, shape.width) for index in range(len(word) // shape.width)]
    return [cell.as_signed() if shape.signed else cell for cell in cells]


def split_rows(cells: list[Value], row_count: int = 2) -> Rows:
    """Split `cells`, which are in raster order, into `row_count` rows of equal length."""
    width = len(cells) // row_count
    return [cells[start : start + width] for start in range(0, len(cells), width)]


@dataclass(frozen=True)
class Grid:
    """A frame of `size` x `size` cells, divided into tiles of 2 rows by `tile_width` columns.

    A list or a mask with one item per cell of a tile is in raster order, upper row first. `radius`
    is that of the largest neighbourhood.
    """

    size: int
    tile_width: int
    radius: int = 1

    @classmethod
    def from_build(cls, build: Build) -> Grid:
        return cls(build.size, build.lanes // 2, build.radius)

    @property
    def tile_cell_count(self) -> int:
        return 2 * self.tile_width

    @property
    def tile_column_count(self) -> int:
        return self.size // self.tile_width

    @property
    def lane_bits(self) -> int:
        """The number of low bits of a cell's column that select a lane within its tile."""
        return self.tile_width.bit_length() - 1

    @property
    def tile_index_layout(self) -> data.StructLayout:
        """A tile's `column` and `row`, in tiles. As a number, it is its offset in a plane."""
        return data.StructLayout(
            {"column": range(self.tile_column_count), "row": get_size_bits(self.size) - 1}
        )

    def get_last_lane(self, extent: data.View) -> Value:
        """Return the lane of the image's last column within its tile."""
        return extent.last_column[: self.lane_bits]

    def get_last_tile_column(self, extent: data.View) -> Value:
        return extent.last_column[self.lane_bits : get_size_bits(self.size)]

    def get_last_tile_row(self, extent: data.View) -> Value:
        return extent.last_row[1 : get_size_bits(self.size)]

    def compute_address(self, base: Value, column: Value, row: Value) -> Value:
        """Return the address of a tile of the plane at `base`, counted in this grid's tiles.

        `base` counts tiles of LANES columns, as an instruction's fields do.
        """
        return base * (LANES // self.tile_width) + Cat(column, row)

    def compute_state_address(self, instruction: data.View, tile: data.View) -> Value:
        """Return the address of `tile` in the state and bias RAMs, for the instruction's layer."""
        address = self.compute_address(instruction.state, tile.column, tile.row)
        return address[: self.tile_index_layout.size]

    def compute_image_mask(self, tile: data.View, extent: data.View) -> Value:
        """Return one bit per cell of `tile`, which is set if the cell is inside the image."""
        last_lane = self.get_last_lane(extent)
        has_all_lanes = tile.column != self.get_last_tile_column(extent)
        upper_row = Cat(has_all_lanes | (lane <= last_lane) for lane in range(self.tile_width))
        has_lower_row = (tile.row != self.get_last_tile_row(extent)) | extent.last_row[0]
        return Cat(upper_row, upper_row & has_lower_row.replicate(self.tile_width))

    def distribute_settings(self, m: Module, name: str, /, **settings: Value) -> list[data.View]:
        """Return a registered copy of `settings` for each cell of a tile, as a struct.

        Each 2x2 block of cells shares one register, `name_qN`. The registers form a chain, which
        keeps the wires short, so a change takes `tile_width // 2` cycles to reach the last block.
        """
        layout = data.StructLayout({field: value.shape() for field, value in settings.items()})
        copy = Signal(layout, name=name)
        m.d.comb += [copy[field].eq(value) for field, value in settings.items()]
        row = []
        for _ in range(self.tile_width // 2):
            copy = add_delay(m, copy, 1)
            row += [copy, copy]
        return row + row
