"""The region finder's first stage, which converts level 0 to runs."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import POSITION_FRACTION
from striate_model.detection.gradients import MAGNITUDE_BITS

from ..memory.ram import add_ram
from ..stream.pipeline import Pipeline
from ..stream.ring_reader import add_ring_reader
from .ports import SAMPLE_LATENCY, SAMPLE_PORT
from .region_layouts import make_run_layout

FIFO_DEPTH = 512
"""Runs. It lets the scan continue at full speed through several rows of dense texture."""
_FIFO_MARGIN = SAMPLE_LATENCY + 8
"""More than the number of runs that can arrive after the FIFO's level stops the scan."""


class RunScanner(wiring.Component):
    """Thresholds level 0 in raster order, at one pixel per cycle while its FIFO has space.

    The latency from the request for the pixel after a run to that run is SAMPLE_LATENCY + 5 cycles.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels.
    fifo_depth : int
        A power of two, at least 32.

    Members
    -------
    start : In(1)
        A pulse starts a scan. The previous scan's runs must have left `o`.
    threshold : In(MAGNITUDE_BITS)
        The lowest magnitude of an edge pixel, sampled at `start`.
    pyramid : Out(SAMPLE_PORT)
    o : Out(stream.Signature(make_run_layout(width, height)))
    """

    def __init__(self, width: int, height: int, fifo_depth: int = FIFO_DEPTH) -> None:
        if fifo_depth < 32 or fifo_depth.bit_count() != 1:
            raise ValueError(f"fifo_depth must be a power of two, at least 32, not {fifo_depth}")
        self._width = width
        self._height = height
        self._fifo_depth = fifo_depth
        self._run_layout = make_run_layout(width, height)
        super().__init__(
            {
                "start": In(1),
                "threshold": In(MAGNITUDE_BITS),
                "pyramid": Out(SAMPLE_PORT),
                "o": Out(stream.Signature(self._run_layout)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        has_space = Signal()
        self._add_requests(m, has_space)
        is_run_complete, run = self._add_run_detector(m)

        write, read = add_ram(m, "runs", self._run_layout, self._fifo_depth)
        write_address = Signal(range(self._fifo_depth))
        level = Signal.like(write_address)
        m.d.comb += [
            write.en.eq(is_run_complete),
            write.addr.eq(write_address),
            write.data.eq(run),
        ]
        with m.If(is_run_complete):
            m.d.sync += write_address.eq(write_address + 1)
        read_address = add_ring_reader(m, read, write_address, self.o)
        m.d.sync += [
            level.eq(write_address - read_address),
            has_space.eq(level < self._fifo_depth - _FIFO_MARGIN),
        ]
        return m

    def _add_requests(self, m: Module, has_space: Value) -> None:
        """Request each pixel once, in cycles that follow one with `has_space`."""
        column = Signal(range(self._width))
        row = Signal(range(self._height))
        is_scanning = Signal()
        ends_row = column == self._width - 1
        ends_frame = self.pyramid.valid & ends_row & (row == self._height - 1)

        m.d.comb += [
            self.pyramid.request.x.eq(column << POSITION_FRACTION),
            self.pyramid.request.y.eq(row << POSITION_FRACTION),
        ]
        m.d.sync += self.pyramid.valid.eq(is_scanning & has_space)
        with m.If(self.pyramid.valid):
            m.d.sync += column.eq(column + 1)
            with m.If(ends_row):
                m.d.sync += [column.eq(0), row.eq(row + 1)]
        with m.If(ends_frame):
            m.d.sync += [is_scanning.eq(0), self.pyramid.valid.eq(0)]
        with m.If(self.start):
            m.d.sync += [is_scanning.eq(1), row.eq(0)]

    def _add_run_detector(self, m: Module) -> tuple[Value, data.View]:
        """Return a pulse for each run, and the run."""
        threshold = Signal(MAGNITUDE_BITS, reset_less=True, name="job_threshold")
        pipeline = Pipeline(m, self.pyramid.valid, "pixel")
        pipeline.skip_stages(SAMPLE_LATENCY)
        is_edge = pipeline.add_stage(is_edge=self.pyramid.sample.magnitude >= threshold)

        # Each square is the previous square plus an odd number.
        pixel_column = Signal(range(self._width))
        next_row = Signal(range(self._height + 1), reset_less=True)
        next_row_square = Signal(range(self._height**2 + 1), reset_less=True)
        square = Signal(range(self._width**2 + self._height**2), reset_less=True)
        previous_is_edge = Signal()
        ends_row = pixel_column == self._width - 1
        with m.If(pipeline.valid):
            m.d.sync += [
                previous_is_edge.eq(is_edge),
                pixel_column.eq(pixel_column + 1),
                square.eq(square + (pixel_column << 1 | 1)),
            ]
            with m.If(ends_row):
                m.d.sync += [
                    pixel_column.eq(0),
                    square.eq(next_row_square),
                    next_row.eq(next_row + 1),
                    next_row_square.eq(next_row_square + (next_row << 1 | 1)),
                ]
        with m.If(self.start):
            m.d.sync += [
                threshold.eq(self.threshold),
                square.eq(0),
                next_row.eq(1),
                next_row_square.eq(1),
            ]
        pixel = pipeline.add_stage(
            pixel={
                "column": pixel_column,
                "square": square,
                "is_edge": is_edge,
                "ends_row": ends_row,
                "starts_run": (pixel_column == 0) | (is_edge != previous_is_edge),
                "follows_run": (pixel_column != 0) & (is_edge != previous_is_edge),
            }
        )

        run = Signal(self._run_layout, reset_less=True)
        is_row_complete = Signal()
        m.d.sync += is_row_complete.eq(pipeline.valid & pixel["ends_row"])
        with m.If(pipeline.valid):
            m.d.sync += [
                run.last_column.eq(pixel["column"]),
                run.is_edge.eq(pixel["is_edge"]),
                run.ends_row.eq(pixel["ends_row"]),
                run.square_sum.eq(
                    Mux(pixel["starts_run"], pixel["square"], run.square_sum + pixel["square"])
                ),
            ]
        return is_row_complete | pipeline.valid & pixel["follows_run"], run
