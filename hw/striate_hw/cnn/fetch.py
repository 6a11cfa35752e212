"""The cell array's first stage, which reads two rows of cells for each fetch request."""

from enum import IntEnum

from amaranth import C, Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.cnn.operations import Memory
from striate_model.settings import Build, get_size_bits

from ..dsp.arithmetic import truncate_signed
from ..memory.ram import add_line_ram
from ..memory.tile_port import LANES, TILE_LATENCY, flatten_rows, read_narrow_tile
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from . import cell_formats
from .layouts import (
    CELL_WORD_WIDTH,
    EXTENT,
    INSTRUCTION,
    PASS_MODE,
    STATE_WIDTH,
    Grid,
    assign_cells,
    split_rows,
    unpack_cells,
)
from .plane_ports import READ_SIDE, make_plane_members
from .tile_scheduler import make_fetch_request_layout

_ADDRESS_LATENCY = 3
"""Cycles from a request to its reads: two for the row numbers, and one for the addresses."""


class RowSource(IntEnum):
    """The source of a window's row: a fetched row, the ghost row, or the fixed boundary value."""

    EVEN = 0
    ODD = 1
    GHOST = 2
    FIXED = 3


ROW_SOURCES = data.ArrayLayout(RowSource, 2)
"""The RowSource of a window's third row, and that of its fourth."""


def make_fetched_rows_signature(grid: Grid) -> wiring.Signature:
    """Return the signature of the result of one fetch request. It has no backpressure.

    Members
    -------
    valid : Out(1)
    request : Out(make_fetch_request_layout(grid))
    row_sources : Out(ROW_SOURCES)
    states : Out(STATE_WIDTH).array(grid.tile_cell_count)
        The source plane's cells as encoded states: the even row, then the odd row.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "request": Out(make_fetch_request_layout(grid)),
            "row_sources": Out(ROW_SOURCES),
            "states": Out(STATE_WIDTH).array(grid.tile_cell_count),
        }
    )


def make_tile_cells_signature(grid: Grid) -> wiring.Signature:
    """Return the signature of the cells of a tile that is to be updated. It has no backpressure.

    Members
    -------
    valid : Out(1)
    words : Out(CELL_WORD_WIDTH).array(grid.tile_cell_count)
        Each cell's encoded state before the pass, and the low bits of its bias.
    masked : Out(grid.tile_cell_count)
        The cells that keep their state in a STEPS pass, or get no kernel sum in a partial sum.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "words": Out(CELL_WORD_WIDTH).array(grid.tile_cell_count),
            "masked": Out(grid.tile_cell_count),
        }
    )


class TileFetch(wiring.Component):
    """Reads the lower two rows of each requested tile's window, and encodes them as states.

    A BIAS pass, and the first step of a STEPS instruction, read the instruction's source: a state,
    grey or binary plane, or a constant. Later steps read the state. The window is centred
    `instruction.down` rows below its tile; with a periodic boundary, that offset must be less than
    the image's height. A row outside the image is read from the row that the boundary specifies.

    It accepts one request per cycle, and both outputs follow after `latency` cycles. CellArray
    states when the settings may change.

    Parameters
    ----------
    build : Build

    Members
    -------
    instruction : In(INSTRUCTION)
    mode : In(PASS_MODE)
    extent : In(EXTENT)
    is_first_step : In(1)
    i : In(make_valid_only_stream(make_fetch_request_layout(grid)))
    rows : Out(make_fetched_rows_signature(grid))
        The result of every request.
    cells : Out(make_tile_cells_signature(grid))
        The tile's own cells, for each request that has `is_updated` set.
    state, grey, binary : Out(read side of a tile port)
    """

    def __init__(self, build: Build) -> None:
        self._grid = grid = Grid.from_build(build)
        self._has_layers = build.sum_cells > 0
        self._has_block_ram_buffer = bool(build.low_area)
        # Selecting part of a RAM's tile takes a stage.
        self._has_lane_select_stage = grid.tile_width < LANES
        super().__init__(
            {
                "instruction": In(INSTRUCTION),
                "mode": In(PASS_MODE),
                "extent": In(EXTENT),
                "is_first_step": In(1),
                "i": In(make_valid_only_stream(make_fetch_request_layout(grid))),
                "rows": Out(make_fetched_rows_signature(grid)),
                "cells": Out(make_tile_cells_signature(grid)),
                **make_plane_members(build, READ_SIDE),
            }
        )

    @property
    def latency(self) -> int:
        """Cycles from `i.valid` to `rows.valid` and `cells.valid`. The last is the encoding."""
        return _ADDRESS_LATENCY + TILE_LATENCY + int(self._has_lane_select_stage) + 1

    def _locate_rows(
        self, m: Module, pipeline: Pipeline, request: data.View
    ) -> tuple[list[Value], data.View, data.View]:
        """Add two stages that apply the boundary condition to the numbers of the two rows.

        Returns the tile rows that contain the even row and the odd row to read, the ROW_SOURCES,
        and the delayed `request`.
        """
        row_width = get_size_bits(self._grid.size)
        last_row = self.extent.last_row[:row_width]
        height = add_delay(m, last_row + 1, 1, "height")
        is_periodic = self.mode.is_periodic

        top_row = Mux(request.is_above_image, -2, request.tile.row << 1) + self.instruction.down
        requested_rows, request = pipeline.add_stage(
            requested_row=[
                truncate_signed(Mux(request.saves_ghost_row, y, top_row + (y + 1)), row_width + 2)
                for y in range(2)
            ],
            request=request,
        )

        rows = []
        sources = []
        for row in requested_rows:
            is_above = row < 0
            is_outside = is_above | (row > last_row)
            wrapped = Mux(is_above, row - ~last_row, row + ~last_row)  # modulo the frame's size
            boundary_row = Mux(is_periodic, wrapped, Mux(is_above, 0, last_row))
            image_row = Mux(is_outside, boundary_row, row)[:row_width]
            rows.append(image_row)
            # With an odd height, the last row and row 0 are both even, and cannot be read
            # together. Row 0 therefore always comes from the ghost row.
            is_ghost = is_periodic & ~request.saves_ghost_row & ((row == 0) | (row == height))
            source = Mux(is_ghost, RowSource.GHOST, image_row[0])
            sources.append(Mux(self.mode.is_fixed & is_outside, RowSource.FIXED, source))
        (upper, lower), sources, request = pipeline.add_stage(
            image_row=rows, row_source=sources, request=request
        )

        even_row = Mux(sources[1] == RowSource.EVEN, lower, upper)
        odd_row = Mux(upper[0], upper, lower)
        return [even_row[1:], odd_row[1:]], ROW_SOURCES(Cat(sources)), request

    def _compute_addresses(
        self, m: Module, source_memory: Value, tile: data.View, tile_rows: list[Value]
    ) -> dict[str, list[Value]]:
        """Return the addresses of the even row and the odd row, for each plane port by name."""
        instruction = self.instruction
        state_base = C(0)
        if self._has_layers:
            reads_source_layer = self._reads_source & (source_memory == Memory.STATE)
            layer = Mux(reads_source_layer, instruction.source, instruction.state)
            state_base = add_delay(m, layer, 1, "state_base")
        # A mask applies to the tile's own cells, not to the rows of its window.
        binary_base = Mux(instruction.masked, instruction.second, instruction.source)
        binary_rows = [Mux(instruction.masked, tile.row, row) for row in tile_rows]

        def compute_row_addresses(base: Value, rows: list[Value]) -> list[Value]:
            return [self._grid.compute_address(base, tile.column, row) for row in rows]

        return {
            "state": compute_row_addresses(state_base, tile_rows),
            "grey": compute_row_addresses(instruction.source, tile_rows),
            "binary": compute_row_addresses(binary_base, binary_rows),
        }

    def _read_planes(
        self, m: Module, valid: Value, source_memory: Value, addresses: dict[str, list[Value]]
    ) -> list[list[Value]]:
        """Return the state words, grey codes and bits, TILE_LATENCY cycles after `valid`."""
        is_required = {
            "state": C(1),
            "grey": source_memory == Memory.GREY,
            "binary": (source_memory == Memory.BINARY) | self.instruction.masked,
        }
        planes = []
        for name, plane_addresses in addresses.items():
            port = getattr(self, name)
            enable = valid & is_required[name]
            rows = read_narrow_tile(m, port, enable, plane_addresses, self._grid.tile_width, name)
            planes.append(flatten_rows(rows))
        return planes

    def _encode_source(
        self,
        m: Module,
        source_memory: Value,
        words: list[Value],
        grey_codes: list[Value],
        bits: list[Value],
    ) -> list[Value]:
        """Return each cell of the plane that `source_memory` selects, as an encoded state."""
        constant = add_delay(m, self.instruction.source, 1, "source_constant")
        is_constant = add_delay(m, source_memory == Memory.NONE, 1, "source_is_constant")
        is_state = add_delay(m, source_memory == Memory.STATE, 1, "source_is_state")
        is_binary = add_delay(m, source_memory == Memory.BINARY, 1, "source_is_binary")
        return [
            Mux(
                is_state,
                word[:STATE_WIDTH],
                Mux(
                    is_constant, constant, cell_formats.encode_plane_cell(grey_code, bit, is_binary)
                ),
            )
            for word, grey_code, bit in zip(words, grey_codes, bits, strict=True)
        ]

    def _compute_mask(self, bits: list[Value], request: data.View) -> Value:
        """Return one bit per cell of the tile, which is set if the cell is masked.

        A mask plane masks its black cells in a STEPS pass, and its white cells in a BIAS pass.
        Cells whose neighbourhood extends into a skipped tile are masked too: they cannot change,
        and their window may be invalid.
        """
        instruction = self.instruction
        plane_mask = Cat(instruction.masked & (bit == self.mode.is_stepping) for bit in bits)
        edge_columns = Mux(instruction.wide, 0b11, 0b01)
        left, right = (Mux(is_skipped, edge_columns, 0) for is_skipped in request.neighbour_skipped)
        edge_mask = left | right[::-1].shift_left(self._grid.tile_width - len(right))
        return plane_mask | edge_mask.replicate(2)

    def _add_upper_row_buffer(
        self, m: Module, words: list[Value], next_column: Value | None
    ) -> list[Value]:
        """Return the words of the tile's own cells, from the `words` that accompany `rows`.

        For a centred window, the odd row is the tile's lower row, and its upper row is the even row
        that was fetched for the tile above. If the window is centred one row up, which a STEPS pass
        also allows, the two fetched rows are the tile's own. `next_column` is as in `add_line_ram`.
        """
        request = self.rows.request
        even_row, odd_row = split_rows(words)
        write_enable = (
            self.rows.valid & request.saves_rows & (self.rows.row_sources[1] != RowSource.GHOST)
        )
        saved_word = add_line_ram(
            m, "upper_row", write_enable, request.tile.column, Cat(even_row), next_column
        )
        saved_row = unpack_cells(saved_word, CELL_WORD_WIDTH)
        settings = self._grid.distribute_settings(
            m, "row_settings", is_offset=self.instruction.down[0]
        )
        upper_row = [
            Mux(settings[x].is_offset, even_row[x], saved_row[x]) for x in range(len(even_row))
        ]
        return upper_row + odd_row

    @property
    def _reads_source(self) -> Value:
        """The pass reads the instruction's source plane, instead of the state that it updates."""
        return self.is_first_step | ~self.mode.is_stepping

    def elaborate(self, platform: object) -> Module:
        m = Module()
        source_memory = Mux(self._reads_source, self.instruction.source_memory, Memory.STATE)
        source_memory = add_delay(m, source_memory, 1, "source_memory")
        pipeline = Pipeline(m, self.i.valid, omit_enables=True)

        tile_rows, row_sources, request = self._locate_rows(m, pipeline, self.i.payload)
        addresses, row_sources, request = pipeline.add_stage(
            address=self._compute_addresses(m, source_memory, request.tile, tile_rows),
            row_sources=row_sources,
            request=request,
        )

        words, grey_codes, bits = self._read_planes(m, pipeline.valid, source_memory, addresses)
        for _ in range(TILE_LATENCY):
            row_sources, request = pipeline.add_stage(row_sources=row_sources, request=request)
        if self._has_lane_select_stage:
            words, grey_codes, bits, row_sources, request = pipeline.add_stage(
                word=words, grey_code=grey_codes, bit=bits, row_sources=row_sources, request=request
            )

        # RowScheduler's idle cycle before each tile row separates a write from the next read.
        next_column = request.tile.column if self._has_block_ram_buffer else None
        states, words, masked, row_sources, request = pipeline.add_stage(
            source_state=self._encode_source(m, source_memory, words, grey_codes, bits),
            word=words,
            masked=self._compute_mask(bits, request),
            row_sources=row_sources,
            request=request,
        )
        assert pipeline.latency == self.latency
        m.d.comb += [
            self.rows.valid.eq(pipeline.valid),
            self.rows.request.eq(request),
            self.rows.row_sources.eq(row_sources),
            self.cells.valid.eq(pipeline.valid & request.is_updated),
            self.cells.masked.eq(masked),
        ]
        assign_cells(m, self.rows.states, states)

        # A STEPS pass starts from the source plane. A BIAS pass writes each state back unchanged.
        words = [
            Cat(Mux(self.mode.is_stepping, state, word[:STATE_WIDTH]), word[STATE_WIDTH:])
            for state, word in zip(states, words, strict=True)
        ]
        assign_cells(m, self.cells.words, self._add_upper_row_buffer(m, words, next_column))
        return m
