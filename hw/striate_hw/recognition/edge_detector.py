"""The edge detector. `striate_model.recognition.edges` explains the method."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.recognition.edges import LEVEL_COUNT
from striate_model.recognition.frame import CELL_SIZE, CHROMA_BLOCK_SIZE

from ..memory.frame_store import FrameStore, make_quad_port
from ..memory.ram import add_ram
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .chroma_store import make_chroma_port
from .edge_summary import SHARPNESS_WIDTH, SUMMARY, THRESHOLDS, EdgeSummary
from .planes import get_word_width, make_extent_layout, make_plane_write_port

_CHANNELS = data.ArrayLayout(8, 3)
"""A cell's Y, Cb and Cr."""


class EdgeDetector(wiring.Component):
    """Computes each cell's sharpness level and luminance class, and the frame's statistics.

    It processes one cell per cycle, and can start while the frame is still being loaded. Every row
    is scanned at the full `size` and takes `size / 2 + 3` cycles. The latency of a loaded frame is
    about that times its number of cell rows plus one. It uses no multipliers, and two block RAMs.
    `extent` and `thresholds` must be constant from `start` until `is_done`.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    start : In(1)
        A pulse starts a frame. It must not be raised while a frame is in progress.
    extent : In(make_extent_layout(size))
        The frame's dimensions.
    thresholds : In(THRESHOLDS)
        The sharpness and contrast thresholds.
    loaded_block_rows : In(range(size // CHROMA_BLOCK_SIZE + 2))
        The number of groups of four lines that may be read. The scan waits for further ones.
    frame : Out(make_quad_port(size))
        Reads the luminance from a FrameStore.
    chroma : Out(make_chroma_port(size))
        Reads the ChromaStore.
    planes : Out(make_plane_write_port(size))
        Planes 0 and 1 receive each cell's level, and planes 2 and 3 its LumaClass, low bit first.
    summary : Out(SUMMARY)
        The frame's statistics.
    is_done : Out(1)
        High from when `planes` and `summary` are complete until the next `start`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._cell_count = size // CELL_SIZE
        super().__init__(
            {
                "start": In(1),
                "extent": In(make_extent_layout(size)),
                "thresholds": In(THRESHOLDS),
                "loaded_block_rows": In(range(size // CHROMA_BLOCK_SIZE + 2)),
                "frame": Out(make_quad_port(size)),
                "chroma": Out(make_chroma_port(size)),
                "planes": Out(make_plane_write_port(size)),
                "summary": Out(SUMMARY),
                "is_done": Out(1),
            }
        )

    def _scan_cells(self, m: Module) -> tuple[Pipeline, Value, Value]:
        """Read the cells in raster order, with one more column and row to flush the window."""
        column = Signal(range(self._cell_count + 1))
        row = Signal(range(self._cell_count + 1))
        is_past_last_row = Signal()
        is_row_loaded = Signal()
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += row.eq(0)
                m.next = "COMPARE"
            with m.State("COMPARE"):  # one cycle for is_row_loaded to follow the new row
                m.next = "WAIT"
            with m.State("WAIT"), m.If(is_row_loaded):
                m.next = "SCAN"
            with m.State("SCAN"):
                m.d.sync += column.eq(column + 1)
                with m.If(column[-1]):
                    m.d.sync += [column.eq(0), row.eq(row + 1)]
                    with m.If(is_past_last_row):
                        m.next = "IDLE"
                    with m.Else():
                        m.next = "COMPARE"
        m.d.sync += [
            is_past_last_row.eq(row > self.extent.last_row),
            is_row_loaded.eq(row[1:] < self.loaded_block_rows),
        ]

        pipeline = Pipeline(m, fsm.ongoing("SCAN"), "read")
        x, y = pipeline.add_stage(
            read_x=column[:-1], read_y=(row - is_past_last_row)[: len(row) - 1]
        )
        m.d.comb += [
            self.frame.read.eq(pipeline.valid),
            self.frame.x.eq(x << 1),
            self.frame.y.eq(y << 1),
            self.chroma.enable.eq(pipeline.valid),
            self.chroma.x.eq(x[1:]),
            self.chroma.y.eq(y[1:]),
        ]
        pipeline.skip_stages(FrameStore.QUAD_LATENCY)
        return pipeline, pipeline.align_from(0, column), pipeline.align_from(0, row)

    def _gather_column(
        self, m: Module, pipeline: Pipeline, column: Value, row: Value
    ) -> tuple[list[data.View], Value, Value]:
        """Return the cell that was read and the two above it, top first, and its position."""
        write, read = add_ram(m, "lines", data.ArrayLayout(_CHANNELS, 2), self._cell_count)
        m.d.comb += [read.en.eq(pipeline.valid), read.addr.eq(column)]
        row_sums, chroma, column, row = pipeline.add_stage(
            row_sum=[left.pixel + right.pixel for left, right in self.frame.cells],
            chroma=self.chroma.value,
            column=column,
            row=row,
        )
        luma = (row_sums[0] + row_sums[1] + 2)[2:10]
        newest, history, column, row = pipeline.add_stage(
            newest=Cat(luma, chroma), history=read.data, column=column, row=row
        )
        m.d.comb += [
            write.en.eq(pipeline.valid & ~column[-1]),
            write.addr.eq(column),
            write.data.eq(Cat(Mux(row.any(), history[1], newest), newest)),
        ]
        return [*history, _CHANNELS(newest)], column, row

    def elaborate(self, platform: object) -> Module:
        m = Module()
        extent = self.extent
        pipeline, column, row = self._scan_cells(m)
        (above, middle, below), column, row = self._gather_column(m, pipeline, column, row)

        # The window is centred one column left of, and one row above, the cell that was read.
        right, centre, left = add_shift_register(m, pipeline.valid, middle, 3, "middle_row")
        vertical_sums = Cat(top + bottom for top, bottom in zip(above, below, strict=True))
        vertical_taps = add_shift_register(m, pipeline.valid, vertical_sums, 2, "vertical_sums")
        vertical_sums = data.ArrayLayout(9, 3)(vertical_taps[1])
        pipeline = Pipeline(m, pipeline.valid & column.any() & row.any(), "cell")
        x, y, is_first, is_last = pipeline.add_stage(
            x=(column - 1)[: len(column) - 1],
            y=(row - 1)[: len(row) - 1],
            is_first_column=column == 1,
            is_last_column=column > extent.last_column,
        )
        position_latency = pipeline.latency
        is_inside = x <= extent.last_column
        is_border = is_first | is_last | ~y.any() | (y == extent.last_row)
        # At the frame's left and right edges, the centre replaces the missing neighbour.
        horizontal_sums = [
            Mux(is_first, value, left_value) + Mux(is_last, value, right_value)
            for left_value, value, right_value in zip(left, centre, right, strict=True)
        ]
        neighbour_sums, centre, is_inside, is_border = pipeline.add_stage(
            neighbour_sum=[horizontal_sums, list(vertical_sums)],
            centre=centre,
            is_inside=is_inside,
            is_border=is_border,
        )
        centre_latency = pipeline.latency
        differences = pipeline.add_stage(
            second_difference=[
                (value << 1) - total
                for sums in neighbour_sums
                for value, total in zip(centre, sums, strict=True)
            ]
        )
        magnitudes = pipeline.add_stage(magnitude=[abs(value)[:9] for value in differences])
        sharpness = pipeline.add_adder_trees([magnitudes], name="sharpness")[0][:SHARPNESS_WIDTH]
        luma = pipeline.align_from(centre_latency, centre[0], "luma")

        m.submodules.statistics = statistics = EdgeSummary(self._size)
        m.d.comb += [
            statistics.clear.eq(self.start),
            statistics.thresholds.eq(self.thresholds),
            statistics.i.valid.eq(pipeline.valid & pipeline.align_from(centre_latency, is_inside)),
            statistics.i.payload.luma.eq(luma),
            statistics.i.payload.sharpness.eq(sharpness),
            statistics.i.payload.is_border.eq(pipeline.align_from(centre_latency, is_border)),
            self.summary.eq(statistics.summary),
        ]

        exceeds, is_high, is_extreme = pipeline.add_stage(
            exceeds=[sharpness > self.thresholds.edge << level for level in range(LEVEL_COUNT)],
            is_high=luma[-1],
            is_extreme=Mux(luma[-1], ~luma, luma) <= self.thresholds.contrast,
        )
        # `exceeds` is a thermometer code, which the first two bits convert to binary.
        bits = (exceeds[0] ^ exceeds[1] ^ exceeds[2], exceeds[1], is_high == is_extreme, is_high)
        with m.If(pipeline.valid):
            for word, bit in zip(self.planes.words, bits, strict=True):
                m.d.sync += word.eq(Cat(word[1:], bit))
        pipeline.skip_stages(1)
        x = pipeline.align_from(position_latency, x)
        y = pipeline.align_from(position_latency, y)
        word_bits = exact_log2(get_word_width(self._size))
        m.d.comb += [
            self.planes.enable.eq(Mux(pipeline.valid & x[:word_bits].all(), -1, 0)),
            self.planes.address.eq(Cat(x[word_bits:], y)),
        ]
        is_last_cell = pipeline.valid & x.all() & (y == extent.last_row)
        with m.If(add_delay(m, is_last_cell, EdgeSummary.LATENCY, "is_last_cell")):
            m.d.sync += self.is_done.eq(1)
        with m.If(self.start):
            m.d.sync += self.is_done.eq(0)
        return m
