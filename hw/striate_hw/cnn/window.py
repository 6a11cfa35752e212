"""The cell array's second stage, which builds each tile's window from the fetched rows."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.settings import Build

from ..dsp.arithmetic import truncate_signed
from ..memory.ram import add_line_ram, add_lut_ram
from ..memory.tile_port import Rows, flatten_rows
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from . import cell_formats, input_transform
from .fetch import make_fetched_rows_signature
from .layouts import (
    EXTENT,
    INSTRUCTION,
    OUTPUT,
    PASS_MODE,
    Grid,
    assign_cells,
    split_rows,
    unpack_cells,
)

_WINDOW_ROWS = 4
_HALO_COLUMN_LATENCY = 2
"""The number of stages that add one column on each side of the rows."""


def make_window_signature(grid: Grid) -> wiring.Signature:
    """Return the signature of the window of a tile that is to be updated. It has no backpressure.

    Members
    -------
    valid : Out(1)
    tile : Out(grid.tile_index_layout)
    window : Out(OUTPUT).array(4, grid.tile_width + 2)
        The outputs of the cells that a 3x3 kernel reads for the tile, top row first.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "tile": Out(grid.tile_index_layout),
            "window": Out(OUTPUT).array(_WINDOW_ROWS, grid.tile_width + 2),
        }
    )


class WindowBuilder(wiring.Component):
    """Converts fetched states to outputs, and surrounds each tile with its neighbouring cells.

    The columns on either side come from the previous and the next request, so the requests of one
    tile row must arrive in consecutive cycles. The upper two rows come from a line buffer. Cells
    outside the image get the value that the boundary condition specifies. The window is centred
    `instruction.across` columns to the right of its tile, at most `build.radius - 1` either way.

    It accepts one request per cycle, and the window follows after `latency` cycles. CellArray
    states when the settings may change.

    Parameters
    ----------
    build : Build

    Members
    -------
    instruction : In(INSTRUCTION)
    mode : In(PASS_MODE)
    extent : In(EXTENT)
    i : In(make_fetched_rows_signature(grid))
    o : Out(make_window_signature(grid))
        One window for each request that has `is_updated` set.
    """

    def __init__(self, build: Build) -> None:
        self._grid = grid = Grid.from_build(build)
        self._has_input_transform = bool(build.functions)
        self._has_column_offset = grid.radius > 1
        self._has_block_ram_buffer = bool(build.low_area)
        super().__init__(
            {
                "instruction": In(INSTRUCTION),
                "mode": In(PASS_MODE),
                "extent": In(EXTENT),
                "i": In(make_fetched_rows_signature(grid)),
                "o": Out(make_window_signature(grid)),
            }
        )

    @property
    def latency(self) -> int:
        """Cycles from `i.valid` to `o.valid`."""
        transform_latency = input_transform.LATENCY if self._has_input_transform else 0
        row_select_latency = 1
        halo_latency = _HALO_COLUMN_LATENCY * self._grid.radius
        return transform_latency + row_select_latency + halo_latency + int(self._has_column_offset)

    def _compute_outputs(self, m: Module, pipeline: Pipeline) -> tuple[Rows, data.View, data.View]:
        """Return the outputs of the even and the odd row, with their row sources and request."""
        row_sources = self.i.row_sources
        request = self.i.request
        if self._has_input_transform:
            sideband = Pipeline(m, pipeline.valid, "sideband")
            outputs = input_transform.add_input_transform(
                m, pipeline, self._grid, self.i.states, self.instruction
            )
            for _ in range(input_transform.LATENCY):
                row_sources, request = sideband.add_stage(row_sources=row_sources, request=request)
        else:
            outputs = [cell_formats.compute_output(state) for state in self.i.states]
        return split_rows(outputs), row_sources, request

    def _select_rows(
        self,
        m: Module,
        pipeline: Pipeline,
        rows: Rows,
        row_sources: data.View,
        request: data.View,
        boundary: Value,
    ) -> tuple[Rows, data.View]:
        """Add a stage that selects the window's lower two rows, given the even and the odd row."""
        even_row, odd_row = rows
        write_enable = pipeline.valid & request.saves_ghost_row
        ghost_word = add_lut_ram(m, "ghost_row", write_enable, request.tile.column, Cat(even_row))
        ghost_row = unpack_cells(ghost_word, OUTPUT)
        # Each column's candidates are in the order of RowSource.
        columns = [
            Array([even, odd, ghost, boundary])
            for even, odd, ghost in zip(even_row, odd_row, ghost_row, strict=True)
        ]
        rows, request = pipeline.add_stage(
            selected=[
                [truncate_signed(column[source], OUTPUT.width) for column in columns]
                for source in row_sources
            ],
            request=request,
        )
        return rows, request

    def _add_halo_columns(
        self, m: Module, pipeline: Pipeline, rows: Rows, request: data.View, boundary: Value
    ) -> tuple[Rows, data.View]:
        """Add two stages that extend `rows` by one column on each side.

        A new cell comes from the previous or the next request or, outside the image, from the
        boundary condition. `boundary` is the output of a fixed boundary's cells.
        """
        grid = self._grid
        is_fixed = self.mode.is_fixed
        is_periodic = self.mode.is_periodic
        added_count = len(rows[0]) - grid.tile_width  # by previous calls, on both sides together
        name = f"halo_{added_count // 2}"
        is_first_column = request.tile.column == 0
        is_last_column = request.tile.column == grid.get_last_tile_column(self.extent)
        last_lane = grid.get_last_lane(self.extent)

        # Capture the cell at each end of the image's row that the boundary condition repeats.
        right_index = add_delay(
            m, last_lane + Mux(is_periodic, 0, added_count), 1, f"{name}_right_index"
        )
        row_ends = []
        for y, row in enumerate(rows):
            left_end = Signal(OUTPUT, reset_less=True, name=f"{name}_left_end_{y}")
            right_end = Signal(OUTPUT, reset_less=True, name=f"{name}_right_end_{y}")
            with m.If(pipeline.valid & is_first_column):
                m.d.sync += left_end.eq(Mux(is_periodic, row[added_count], row[0]))
            with m.If(pipeline.valid & is_last_column):
                m.d.sync += right_end.eq(Array(row)[right_index])
            row_ends.append((left_end, right_end))

        # After this stage, `rows` belong to the next request.
        current_rows, request, is_first_column, right_edge_mask = pipeline.add_stage(
            current=rows,
            request=request,
            is_first_column=is_first_column,
            right_edge_mask=Cat(
                is_last_column & (last_lane == lane) for lane in range(grid.tile_width)
            ),
        )
        previous_cells = Pipeline(m, pipeline.valid, name).add_stage(
            **{f"{name}_previous": [row[grid.tile_width - 1] for row in current_rows]}
        )

        extended_rows = []
        for y, (left_end, right_end) in enumerate(row_ends):
            left_boundary = Mux(is_fixed, boundary, Mux(is_periodic, right_end, left_end))
            right_boundary = Mux(is_fixed, boundary, Mux(is_periodic, left_end, right_end))
            right_cells = [*current_rows[y][added_count + 1 :], rows[y][added_count]]
            extended_rows.append(
                [
                    Mux(is_first_column, left_boundary, previous_cells[y]),
                    *current_rows[y][: added_count + 1],
                    *(
                        Mux(is_edge, right_boundary, value)
                        for is_edge, value in zip(right_edge_mask, right_cells, strict=True)
                    ),
                ]
            )
        rows, request = pipeline.add_stage(extended=extended_rows, request=request)
        return rows, request

    def _apply_column_offset(
        self, m: Module, pipeline: Pipeline, rows: Rows, request: data.View
    ) -> tuple[Rows, data.View]:
        """Add a stage that selects the window's columns, from `rows` with a halo of the radius."""
        radius = self._grid.radius
        offset_count = 2 * radius - 1
        offset = (self.instruction.across + radius - 1)[: offset_count.bit_length()]
        offset = add_delay(m, offset, 1, "column_offset")
        rows, request = pipeline.add_stage(
            shifted=[
                [
                    truncate_signed(Array(row[x : x + offset_count])[offset], OUTPUT.width)
                    for x in range(self._grid.tile_width + 2)
                ]
                for row in rows
            ],
            request=request,
        )
        return rows, request

    def elaborate(self, platform: object) -> Module:
        m = Module()
        boundary = add_delay(
            m, cell_formats.compute_output(self.instruction.boundary), 1, "boundary"
        )
        pipeline = Pipeline(m, self.i.valid, omit_enables=True)

        rows, row_sources, request = self._compute_outputs(m, pipeline)
        rows, request = self._select_rows(m, pipeline, rows, row_sources, request, boundary)
        for _ in range(self._grid.radius):
            rows, request = self._add_halo_columns(m, pipeline, rows, request, boundary)
        if self._has_column_offset:
            rows, request = self._apply_column_offset(m, pipeline, rows, request)
        assert pipeline.latency == self.latency

        # This window's lower rows replace its upper rows, for the tile below.
        lower_cells = flatten_rows(rows)
        write_enable = pipeline.valid & request.saves_rows
        next_column = None
        if self._has_block_ram_buffer:
            # RowScheduler's idle cycle before each tile row separates a write from the next read.
            next_column = add_delay(m, self.i.request.tile.column, self.latency - 1, "column")
        upper_word = add_line_ram(
            m, "line_buffer", write_enable, request.tile.column, Cat(lower_cells), next_column
        )
        upper_cells = unpack_cells(upper_word, OUTPUT)
        assign_cells(m, flatten_rows(self.o.window), upper_cells + lower_cells)
        m.d.comb += [
            self.o.valid.eq(pipeline.valid & request.is_updated),
            self.o.tile.eq(request.tile),
        ]
        return m
