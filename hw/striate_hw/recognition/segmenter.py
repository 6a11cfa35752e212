"""The segmenter. `striate_model.recognition.segmentation` explains the method."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.segmentation import (
    CLUTTER_SHIFT,
    MARGIN_CELLS,
    MIN_AREA,
    TOUCHING_SHIFT,
)
from striate_model.settings import Kind

from ..stream.pipeline import Pipeline
from .edge_summary import SUMMARY
from .plane_sweeper import Operation, PlaneSweeper
from .planes import make_extent_layout, make_plane_read_port, make_plane_write_port
from .region_statistics import make_bounds_layout


class Segmenter(wiring.Component):
    """Converts the edge detector's planes into the mask and the interior of one object.

    It fills holes and labels components with flood fills, which sweep until nothing changes. A
    sweep takes four cycles per row and covers only the rows of its component, so the latency
    depends on the frame: about 7,000 cycles for one object at 256x256, plus 100 for each small
    component. It uses no multipliers. `extent`, `summary` and `full_frame` must be constant from
    `start` until `done`.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    start : In(1)
        A pulse starts a frame whose levels and classes are in the PlaneStore.
    extent : In(make_extent_layout(size))
        The frame's dimensions.
    summary : In(SUMMARY)
        The edge detector's statistics.
    full_frame : In(1)
        Treat a frame whose border is not uniform as a photo.
    read : Out(make_plane_read_port(size))
        Reads the PlaneStore.
    write : Out(make_plane_write_port(size))
        Writes the PlaneStore. The result is in MASK_PLANE and INTERIOR_PLANE.
    done : Out(1)
        Pulses when the result is complete.
    kind : Out(2)
        The frame's Kind, valid from `done` until the next `start`.
    bounds : Out(make_bounds_layout(size))
        The mask's bounding box, valid from `done` until the next `start`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__(
            {
                "start": In(1),
                "extent": In(make_extent_layout(size)),
                "summary": In(SUMMARY),
                "full_frame": In(1),
                "read": Out(make_plane_read_port(size)),
                "write": Out(make_plane_write_port(size)),
                "done": Out(1),
                "kind": Out(2),
                "bounds": Out(make_bounds_layout(size)),
            }
        )

    def _score_component(self, m: Module, sweeper: PlaneSweeper) -> tuple[Value, Value, Value]:
        """Return a pulse, with the score of the last sweep's region and whether it is clutter."""
        bounds, extent = sweeper.bounds, self.extent
        pipeline = Pipeline(m, sweeper.done)
        touches, is_large = pipeline.add_stage(
            touches=[
                bounds.left < MARGIN_CELLS,
                bounds.top < MARGIN_CELLS,
                bounds.right + MARGIN_CELLS > extent.last_column,
                bounds.bottom + MARGIN_CELLS > extent.last_row,
            ],
            is_large=sweeper.area >= MIN_AREA,
        )
        side_count = pipeline.add_stage(side_count=sum(touches))
        is_clutter = (side_count >= 2) & ~self.summary.has_uniform_border
        score = Mux(
            is_clutter,
            sweeper.area,
            Mux(
                side_count.any(),
                sweeper.area << CLUTTER_SHIFT - TOUCHING_SHIFT,
                sweeper.area << CLUTTER_SHIFT,
            ),
        )
        score, is_clutter = pipeline.add_stage(score=Mux(is_large, score, 0), is_clutter=is_clutter)
        return pipeline.valid, score, is_clutter

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sweeper = sweeper = PlaneSweeper(self._size)
        wiring.connect(m, sweeper.read, wiring.flipped(self.read))
        wiring.connect(m, sweeper.write, wiring.flipped(self.write))
        m.d.comb += [
            sweeper.extent.eq(self.extent),
            sweeper.summary.eq(self.summary),
            sweeper.kind.eq(self.kind),
            self.bounds.eq(sweeper.bounds),
        ]
        command, bounds, last_row = sweeper.command, sweeper.bounds, self.extent.last_row
        is_scored, score, is_clutter = self._score_component(m, sweeper)
        best_score = Signal.like(score)
        is_launching = Signal()
        is_first_sweep = Signal()
        m.d.sync += [is_launching.eq(0), sweeper.start.eq(is_launching), self.done.eq(0)]

        def launch_sweep(
            state: str,
            operation: Operation,
            rows: tuple[Value | int, Value | int] = (0, last_row),
            **flags: Value | int,
        ) -> None:
            """Start `operation` on `rows` (the first and the last), and go to `state`."""
            m.d.sync += [command.eq(0), is_launching.eq(1), is_first_sweep.eq(0)]
            m.d.sync += [
                command.operation.eq(operation),
                command.first_row.eq(rows[0]),
                command.last_row.eq(rows[1]),
                *(command[name].eq(value) for name, value in flags.items()),
            ]
            m.next = state

        def launch_search(first_row: Value | int) -> None:
            """Start a flood fill of the first component at or below `first_row`."""
            launch_sweep("GROW", Operation.FLOOD, (first_row, last_row), add_seed=1, stop_early=1)

        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [best_score.eq(0), self.kind.eq(Kind.BLANK)]
                launch_sweep("BARRIER", Operation.BARRIER)
            with m.State("BARRIER"), m.If(sweeper.done):
                launch_sweep("FILL", Operation.FLOOD)
                m.d.sync += is_first_sweep.eq(1)
            with m.State("FILL"), m.If(sweeper.done):
                with m.If(sweeper.has_changed | is_first_sweep):
                    rows = (command.last_row, command.first_row)
                    launch_sweep("FILL", Operation.FLOOD, rows, is_backward=~command.is_backward)
                with m.Else():
                    launch_sweep("ERODE_COMPLEMENT", Operation.ERODE_COMPLEMENT)
            with m.State("ERODE_COMPLEMENT"), m.If(sweeper.done):
                launch_sweep("ERODE", Operation.ERODE)
            with m.State("ERODE"), m.If(sweeper.done):
                launch_sweep("CORE", Operation.CORE)
            with m.State("CORE"), m.If(sweeper.done):
                launch_search(0)
            with m.State("GROW"), m.If(sweeper.done):
                with m.If(sweeper.is_empty):
                    with m.If(self.full_frame & ~self.summary.has_uniform_border):
                        m.d.sync += self.kind.eq(Kind.PHOTO)
                    launch_sweep("MASK", Operation.MASK)
                with m.Elif(~sweeper.has_changed):
                    m.next = "SCORE"
                with m.Elif(command.is_backward):
                    launch_sweep("GROW", Operation.FLOOD, (bounds.top, last_row), stop_early=1)
                with m.Else():
                    launch_sweep(
                        "GROW", Operation.FLOOD, (bounds.bottom, bounds.top), is_backward=1
                    )
            with m.State("SCORE"), m.If(is_scored):
                is_best = score > best_score
                with m.If(is_best):
                    m.d.sync += [
                        best_score.eq(score),
                        sweeper.saved_bounds.eq(bounds),
                        self.kind.eq(Mux(is_clutter, Kind.PHOTO, Kind.FIGURE)),
                    ]
                launch_sweep("REMOVE", Operation.REMOVE, (bounds.top, bounds.bottom), save=is_best)
            with m.State("REMOVE"), m.If(sweeper.done):
                launch_search(command.first_row)
            with m.State("MASK"), m.If(sweeper.done):
                m.d.sync += self.done.eq(1)
                m.next = "IDLE"
        return m
