"""The scheduler of a `low_area` build, which skips rows of tiles but not single tiles."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring

from striate_model.cnn.boundary import Edge

from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .layouts import Grid
from .tile_scheduler import make_fetch_request_layout, make_scheduler_members


class RowScheduler(wiring.Component):
    """Issues the fetch requests of one pass, for every tile in a range of tile rows.

    Unless `disable_skip` is set or the boundary is periodic, the range covers the rows that changed
    in the previous step, and one more on either side. Unlike TileScheduler it has no mask of tile
    columns, so its size does not depend on their number.

    The latency of a pass is one cycle per request, and one idle cycle before each tile row.

    Parameters
    ----------
    grid : Grid

    Members
    -------
    start, disable_skip, extent, edge, column_offset, o, done, changes
        As in TileScheduler, with the same rules for when the settings may change.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        super().__init__(make_scheduler_members(grid))

    def _select_rows(self, m: Module, is_periodic: Value) -> tuple[Value, Value]:
        """Return registers with the first and the last tile row of the next pass.

        A pass that reports no change leaves them as they are, so all passes of one step cover the
        same rows. The partial sums' addresses rely on that.
        """
        last_row = self._grid.get_last_tile_row(self.extent)
        change = self.changes.payload
        has_changed_row = Signal()
        first_changed_row = Signal.like(change.tile.row)
        last_changed_row = Signal.like(change.tile.row)
        first_pass_row = Signal.like(change.tile.row)
        last_pass_row = Signal.like(change.tile.row)

        with m.If(self.start):
            m.d.sync += has_changed_row.eq(0)
        with m.Elif(self.changes.valid & change.flags.anywhere):
            m.d.sync += [has_changed_row.eq(1), last_changed_row.eq(change.tile.row)]
            with m.If(~has_changed_row):
                m.d.sync += first_changed_row.eq(change.tile.row)

        with m.If(self.disable_skip | is_periodic):
            m.d.sync += [first_pass_row.eq(0), last_pass_row.eq(last_row)]
        with m.Else():
            m.d.sync += [
                first_pass_row.eq(first_changed_row - first_changed_row.any()),
                last_pass_row.eq(last_changed_row + (last_changed_row != last_row)),
            ]
        return first_pass_row, last_pass_row

    def _get_first_wrapped_column(self, m: Module) -> Value:
        """Return the first of the last tile columns that column 0 needs at a periodic boundary."""
        last_column = self._grid.get_last_tile_column(self.extent)
        if self._grid.radius == 1:
            return last_column
        offset_exceeds_last_tile = self._grid.get_last_lane(self.extent) + self.column_offset < 0
        column = last_column - (offset_exceeds_last_tile & last_column.any())
        return add_delay(m, column[: len(last_column)], 1, "first_wrapped_column")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_periodic = add_delay(m, self.edge == Edge.PERIODIC, 1, "is_periodic")
        first_pass_row, last_pass_row = self._select_rows(m, is_periodic)
        first_wrapped_column = self._get_first_wrapped_column(m)

        # `request.saves_rows` is low for the wrapped columns at the start of a row.
        request = Signal(make_fetch_request_layout(self._grid))
        tile = request.tile
        end_row = Signal.like(last_pass_row)
        is_updated_row = Signal()
        is_last_column = tile.column == self._grid.get_last_tile_column(self.extent)
        m.d.sync += self.done.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [
                    tile.row.eq(first_pass_row - 1),
                    end_row.eq(last_pass_row),
                    request.is_above_image.eq(~first_pass_row.any()),
                    request.saves_ghost_row.eq(is_periodic),
                    is_updated_row.eq(0),
                ]
                m.next = "START_ROW"
            with m.State("START_ROW"):
                wraps = is_periodic & ~request.saves_ghost_row
                m.d.sync += [
                    tile.column.eq(Mux(wraps, first_wrapped_column, 0)),
                    request.saves_rows.eq(~wraps),
                    request.is_updated.eq(~wraps & is_updated_row),
                ]
                m.next = "REQUEST"
            with m.State("REQUEST"):
                with m.If(~is_last_column):
                    m.d.sync += tile.column.eq(tile.column + 1)
                with m.Elif(~request.saves_rows):
                    m.d.sync += [
                        tile.column.eq(0),
                        request.saves_rows.eq(1),
                        request.is_updated.eq(is_updated_row),
                    ]
                with m.Elif(request.saves_ghost_row):
                    m.d.sync += request.saves_ghost_row.eq(0)
                    m.next = "START_ROW"
                with m.Elif(is_updated_row & (tile.row == end_row)):
                    m.d.sync += self.done.eq(1)
                    m.next = "IDLE"
                with m.Else():
                    m.d.sync += [
                        tile.row.eq(tile.row + 1),
                        request.is_above_image.eq(0),
                        is_updated_row.eq(1),
                    ]
                    m.next = "START_ROW"

        pipeline = Pipeline(m, fsm.ongoing("REQUEST"), "request")
        m.d.comb += self.o.payload.eq(pipeline.add_stage(request=request))
        m.d.comb += self.o.valid.eq(pipeline.valid)
        return m
