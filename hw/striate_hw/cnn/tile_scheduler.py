"""Selects the tiles that a pass fetches, and their order.

A tile's window has four rows of cells. Each fetch request reads the lower two; the upper two were
read for the tile above it. A pass therefore begins by prefetching the tile row above the image.

Before that, a pass with a periodic boundary saves row 0 as the ghost row. The last tile row needs
it as a neighbour, and by then the state RAM holds its updated value.
"""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.cnn.boundary import Edge
from striate_model.settings import get_size_bits

from ..memory.ram import add_lut_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .layouts import EXTENT, INSTRUCTION, Grid

_LOOKAHEAD_ROWS = 4
"""The number of row schedules before that of the first updated row. The last two of them save the
ghost row and prefetch the row above the first."""

CHANGE_FLAGS = data.StructLayout({"near_left": 1, "anywhere": 1, "near_right": 1})
"""Whether a state changed near a tile's left edge, anywhere in it, and near its right edge."""


def make_fetch_request_layout(grid: Grid) -> data.StructLayout:
    """Return the layout of a request to fetch the lower two rows of one tile's window.

    Members
    -------
    tile
        The tile's index.
    saves_ghost_row
        Fetch row 0 instead, and save it as the ghost row.
    is_above_image
        The tile is in the row above the image, whatever `tile.row` is.
    saves_rows
        Save the rows for the tile below. It is low if they are fetched only for tile column 0, as
        its left neighbour across a periodic boundary.
    is_updated
        Compute and write back this tile.
    neighbour_skipped
        Bit 0 is set if the tile on the left is not updated, and bit 1 for the tile on the right.
        That tile's rows may not have been fetched.
    """
    return data.StructLayout(
        {
            "tile": grid.tile_index_layout,
            "saves_ghost_row": 1,
            "is_above_image": 1,
            "saves_rows": 1,
            "is_updated": 1,
            "neighbour_skipped": 2,
        }
    )


def make_change_layout(grid: Grid) -> data.StructLayout:
    """Return the layout of the report on one updated `tile`, whose `flags` are CHANGE_FLAGS."""
    return data.StructLayout({"tile": grid.tile_index_layout, "flags": CHANGE_FLAGS})


def make_scheduler_members(grid: Grid) -> dict[str, wiring.Member]:
    """Return the members of a scheduler, which TileScheduler describes."""
    return {
        "start": In(1),
        "disable_skip": In(1),
        "extent": In(EXTENT),
        "edge": In(INSTRUCTION["edge"].shape),
        "column_offset": In(INSTRUCTION["across"].shape),
        "o": Out(make_valid_only_stream(make_fetch_request_layout(grid))),
        "done": Out(1),
        "changes": In(make_valid_only_stream(make_change_layout(grid))),
    }


def _has_min_ones(bits: Value, min_count: int) -> Value:
    """Return whether at least `min_count` of `bits` are set, using no carry chain."""

    def count_unary(part: Value) -> list[Value]:
        """Return a thermometer code, whose item n is set if at least n bits of `part` are."""
        if len(part) == 1:
            return [C(1), part, *[C(0)] * (min_count - 1)]
        low = count_unary(part[: len(part) // 2])
        high = count_unary(part[len(part) // 2 :])
        return [Cat(low[i] & high[n - i] for i in range(n + 1)).any() for n in range(min_count + 1)]

    return count_unary(bits)[-1]


def _encode_one_hot(one_hot: Value, width: int) -> Value:
    """Return the index of the set bit of `one_hot`, in `width` bits."""
    return Cat(
        Cat(bit for index, bit in enumerate(one_hot) if index >> position & 1).any()
        for position in range(width)
    )


class TileScheduler(wiring.Component):
    """Issues the fetch requests of one pass, and skips the tiles whose states cannot change.

    Unless `disable_skip` is set, a pass updates only the tiles near which a state changed in the
    previous pass: the inputs of any other tile are the same as they were then. "Near" is within
    twice the radius, so the cells next to a skipped neighbour cannot change either.

    Requests are issued one per cycle, with no gap within a tile row. The latency of a pass depends
    on the data: one cycle per request, and one per scheduled row that has none. Keep the settings
    constant from two cycles before `start` until `done`, except that `disable_skip` may fall with
    `start`.

    Parameters
    ----------
    grid : Grid

    Members
    -------
    start : In(1)
        Pulse to begin a pass.
    disable_skip : In(1)
        Update every tile of the image.
    extent : In(EXTENT)
    edge : In(2)
        The boundary condition, an Edge.
    column_offset : In(signed)
        The instruction's `across` field.
    o : Out(make_valid_only_stream(make_fetch_request_layout(grid)))
    done : Out(1)
        Pulses with the last request or after it.
    changes : In(make_valid_only_stream(make_change_layout(grid)))
        One report for every tile that a STEPS pass updates, in the order of the requests.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        # With a periodic boundary, tile column 0 needs cells of up to this many last tile columns.
        self._wrap_column_count = 2 if grid.radius > 1 else 1
        self._row_schedule_layout = data.StructLayout(
            {
                "row": grid.tile_index_layout["row"].shape,
                # The tile columns to fetch, lowest bit first: the wrapped ones, then all in order.
                "pending_columns": self._wrap_column_count + grid.tile_column_count,
                "updated_columns": grid.tile_column_count,
                "saves_ghost_row": 1,
                "is_above_image": 1,
                "done": 1,
            }
        )
        super().__init__(make_scheduler_members(grid))

    def _add_change_map(self, m: Module, read_row: Value) -> tuple[Value, Value, Value]:
        """Record `changes` in a RAM that has one mask of tile columns per tile row.

        Returns the mask of the tile columns that are near a change in `read_row`, and the first and
        last tile rows that changed. A skipped row needs no write: its mask is already zero.
        """
        tile = self.changes.payload.tile
        flags = self.changes.payload.flags
        report_row = Signal.like(tile.row)
        report_mask = Signal(self._grid.tile_column_count)
        report_valid = Signal()
        is_first_report = Signal()
        has_changed_row = Signal()
        first_changed_row = Signal.like(tile.row)
        last_changed_row = Signal.like(tile.row)

        m.d.sync += report_valid.eq(self.changes.valid)
        with m.If(self.start):
            m.d.sync += [is_first_report.eq(1), has_changed_row.eq(0)]
        with m.If(self.changes.valid):
            previous_mask = Mux(is_first_report | (tile.row != report_row), 0, report_mask)
            m.d.sync += [
                # The three flags mark the tile's left neighbour, itself and its right neighbour.
                report_mask.eq(previous_mask | (flags.as_value() << tile.column)[1:]),
                report_row.eq(tile.row),
                is_first_report.eq(0),
            ]
        with m.If(self.changes.valid & flags.anywhere):
            m.d.sync += [
                has_changed_row.eq(1),
                first_changed_row.eq(Mux(has_changed_row, first_changed_row, tile.row)),
                last_changed_row.eq(tile.row),
            ]
        mask = add_lut_ram(m, "change_map", report_valid, report_row, report_mask, read_row)
        return mask, first_changed_row, last_changed_row

    def _add_row_planner(self, m: Module, advance: Value, last_column_mask: Value) -> data.View:
        """Return a register with the next row's schedule, which is replaced on `advance`.

        `last_column_mask` is the image's last tile column, one-hot.
        """
        grid = self._grid
        column_count = grid.tile_column_count
        last_column = grid.get_last_tile_column(self.extent)
        last_row = grid.get_last_tile_row(self.extent)
        row_width = len(last_row)
        is_periodic = add_delay(m, self.edge == Edge.PERIODIC, 1, "is_periodic")

        # The change map is read _LOOKAHEAD_ROWS rows ahead of the row that is being scheduled.
        lookahead_row = Signal(get_size_bits(grid.size) + 1)
        change_mask, top, bottom = self._add_change_map(m, lookahead_row[:row_width])

        # A pass covers the rows that changed, and one more on either side.
        covers_all_rows = self.disable_skip | is_periodic
        offset_exceeds_last_tile = grid.get_last_lane(self.extent) + self.column_offset < 0
        setup = Pipeline(m, C(1), "setup")
        all_columns, wraps_two_columns, first_pass_row, last_pass_row = setup.add_stage(
            all_columns=Cat(column <= last_column for column in range(column_count)),
            wraps_two_columns=offset_exceeds_last_tile & last_column.any(),
            first_pass_row=Mux(covers_all_rows | ~top.any(), 0, top - 1)[:row_width],
            last_pass_row=Mux(covers_all_rows | (bottom == last_row), last_row, bottom + 1)[
                :row_width
            ],
        )

        # These registers form a pipeline that moves by one row on each `advance`: the change masks
        # of three adjacent rows, then the columns to update in the next row, and in this row.
        change_masks = [Signal(column_count, name=f"change_mask_{index}") for index in range(3)]
        next_row_columns = Signal(column_count)
        row_columns = Signal(column_count)
        end_row = Signal.like(last_row)
        schedule = Signal(self._row_schedule_layout)
        # Thermometer codes of the rows since `start`, and since `lookahead_row` reached `end_row`.
        rows_since_start = Signal(_LOOKAHEAD_ROWS + 1)
        rows_since_end = Signal(_LOOKAHEAD_ROWS + 1)
        reached_ghost_row, reached_prefetch_row, reached_first_row = rows_since_start[-3:]

        near_change = change_masks[0] | change_masks[1] | change_masks[2]
        change_wraps = is_periodic & (near_change[0] | (near_change & last_column_mask).any())
        wrapped_change = Mux(change_wraps, last_column_mask | last_column_mask >> 1 | 1, 0)
        affected_columns = (near_change | wrapped_change) & all_columns
        # Changes are not tracked from the last row to the first, so both are always updated.
        is_wrap_row = is_periodic & (
            reached_ghost_row & ~reached_prefetch_row | rows_since_end[1] & ~rows_since_end[2]
        )
        planned_columns = Mux(self.disable_skip | is_wrap_row, all_columns, affected_columns)

        # A tile is fetched if it is updated, or if the tile below it is.
        updated_columns = Mux(reached_first_row, row_columns, 0)
        ghost_columns = Mux(reached_ghost_row & is_periodic, all_columns, 0)
        fetched_columns = Mux(
            reached_prefetch_row, updated_columns | next_row_columns, ghost_columns
        )
        fetches_last_column = is_periodic & reached_prefetch_row & fetched_columns[0]
        wrapped_columns = [fetches_last_column & wraps_two_columns, fetches_last_column]

        with m.If(self.start):
            m.d.sync += [
                lookahead_row.eq(first_pass_row),
                end_row.eq(last_pass_row),
                rows_since_start.eq(1),
                Cat(*change_masks, rows_since_end).eq(0),
            ]
        with m.Elif(advance):
            is_at_end = rows_since_start[0] & (lookahead_row == end_row)
            next_change_mask = Mux(rows_since_end[0], 0, change_mask)
            m.d.sync += [
                lookahead_row.eq(lookahead_row + 1),
                rows_since_start.eq(rows_since_start << 1 | rows_since_start[0]),
                rows_since_end.eq(rows_since_end << 1 | rows_since_end[0] | is_at_end),
                Cat(change_masks).eq(Cat(*change_masks[1:], next_change_mask)),
                next_row_columns.eq(Mux(rows_since_end[2], 0, planned_columns)),
                row_columns.eq(next_row_columns),
                schedule.row.eq(lookahead_row - _LOOKAHEAD_ROWS),
                schedule.saves_ghost_row.eq(~reached_prefetch_row),
                schedule.is_above_image.eq(lookahead_row == _LOOKAHEAD_ROWS - 1),
                schedule.pending_columns.eq(
                    Cat(wrapped_columns[-self._wrap_column_count :], fetched_columns)
                ),
                schedule.updated_columns.eq(updated_columns),
                schedule.done.eq(rows_since_end[-1]),
            ]
            with m.If(rows_since_end[-1]):
                m.d.sync += [
                    rows_since_start.eq(0),
                    rows_since_end.eq(0),
                    schedule.pending_columns.eq(0),
                ]
        return schedule

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grid = self._grid
        wrap_count = self._wrap_column_count
        last_column = grid.get_last_tile_column(self.extent)
        last_column_mask = add_delay(
            m, (1 << last_column)[: grid.tile_column_count], 1, "last_column_mask"
        )

        # Each cycle clears the lowest pending column. `advance` is high if at most one is pending.
        current_row = Signal(self._row_schedule_layout)
        advance = Signal(init=1)
        next_row = self._add_row_planner(m, advance, last_column_mask)
        pending = current_row.pending_columns
        next_pending = pending & pending - 1
        with m.If(advance):
            m.d.sync += [
                current_row.eq(next_row),
                advance.eq(~_has_min_ones(next_row.pending_columns, 2)),
            ]
        with m.Else():
            m.d.sync += [pending.eq(next_pending), advance.eq(~_has_min_ones(pending, 3))]
        m.d.comb += self.done.eq(add_delay(m, current_row.done, 1, "done"))

        pipeline = Pipeline(m, pending.any(), "request")
        selected, schedule = pipeline.add_stage(
            selected_column=pending & ~next_pending, current_row=current_row
        )
        column_mask = selected[wrap_count:]  # zero for a wrapped column
        column = _encode_one_hot(column_mask, len(last_column))
        for index in range(wrap_count):
            distance = wrap_count - 1 - index
            wrapped_column = add_delay(m, last_column - distance, 1, f"wrapped_column_{index}")
            column = Mux(selected[index], wrapped_column, column)

        # At the image's left and right edges, the neighbour is the boundary, which is not skipped.
        updated = schedule.updated_columns
        request = Signal(make_fetch_request_layout(grid))
        m.d.comb += [
            request.tile.column.eq(column),
            request.tile.row.eq(schedule.row),
            request.saves_ghost_row.eq(schedule.saves_ghost_row),
            request.is_above_image.eq(schedule.is_above_image),
            request.saves_rows.eq(column_mask.any()),
            request.is_updated.eq((column_mask & updated).any()),
            request.neighbour_skipped[0].eq((column_mask & ~(updated << 1 | 1)).any()),
            request.neighbour_skipped[1].eq(
                (column_mask & ~(updated >> 1 | last_column_mask)).any()
            ),
        ]
        request = pipeline.add_stage(request=request)
        m.d.comb += [self.o.payload.eq(request), self.o.valid.eq(pipeline.valid)]
        return m
