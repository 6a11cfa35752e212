"""A row buffer that outputs a sliding window's pixels one per cycle, for a serial filter."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ..dsp.arithmetic import select_constant
from ..memory.ram import add_ram
from .buffers import fires, make_valid_only_stream
from .pipeline import Pipeline


class TapScanner(wiring.Component):
    """For each output position in raster order, reads the pixel at each tap of a window.

    It scans one position at a time, in `pass_count * len(offsets)` consecutive cycles, and then
    waits for `release`. The latency from `release` to the next position's first pixel is 6 cycles,
    unless that position starts a row: the scanner then first loads the rows that it needs. Columns
    wrap.

    Parameters
    ----------
    shape : ShapeLike
        The shape of a pixel.
    size : int
        Pixels per row, a power of two.
    offsets : Sequence[tuple[int, int]]
        The x and y of each tap, relative to the position. The radius is the largest magnitude of y.
    replicate : bool
        If true, the input has `row_count` rows, and its first and last are repeated beyond the
        image. If false, the input has `2 * radius` more rows.
    max_pass_count : int

    Members
    -------
    i : In(stream.Signature(shape))
        Pixels in raster order.
    o : Out(make_valid_only_stream(...))
        A `pixel`, and the index of its `tap` in `offsets`.
    release : In(1)
        Pulse it once for each position, after that position's last pixel.
    row_count, pass_count : In
        The number of output rows, and of passes over each position's taps. Both must be at least 1.
        Change them only between frames.
    """

    def __init__(
        self,
        shape: ShapeLike,
        size: int,
        offsets: Sequence[tuple[int, int]],
        replicate: bool,
        max_pass_count: int = 1,
    ) -> None:
        self._size = size
        self._offsets = offsets
        self._replicate = replicate
        self._radius = max(abs(y) for _, y in offsets)
        self._row_address_width = ceil_log2(2 * self._radius + 1)
        output = data.StructLayout({"pixel": shape, "tap": range(len(offsets))})
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "o": Out(make_valid_only_stream(output)),
                "release": In(1),
                "row_count": In(range(size + 1)),
                "pass_count": In(range(max_pass_count + 1), init=1),
            }
        )

    def _read_taps(
        self, m: Module, read: ReadPort, valid: Value, tap: Value, x: Value, y: Value
    ) -> None:
        """Output the pixel at `tap` of the position (`x`, `y`)."""
        radius = self._radius
        pipeline = Pipeline(m, valid)
        column_offset, window_row, tap = pipeline.add_stage(
            column_offset=select_constant([dx % self._size for dx, _ in self._offsets], tap),
            window_row=select_constant([dy + radius for _, dy in self._offsets], tap),
            tap=tap,
        )
        # `x` and `y` are constant until `release`.
        column, row, tap = pipeline.add_stage(
            column=(x + column_offset)[: len(x)],
            row=y + window_row - (radius if self._replicate else 0),
            tap=tap,
        )
        if self._replicate:
            row = Mux(row < 0, 0, Mux(row >= self.row_count, self.row_count - 1, row))
        address, tap = pipeline.add_stage(
            address=Cat(column, row[: self._row_address_width]), tap=tap
        )
        pixel, tap = pipeline.read_ram(read, address, "pixel", tap=tap)
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.pixel.eq(pixel),
            self.o.payload.tap.eq(tap),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        x = Signal(range(self._size))  # of the input while loading, and otherwise of the output
        y = Signal(range(self._size))
        loaded_row_count = Signal(range(self._size + 2 * self._radius + 1))
        tap = Signal(range(len(self._offsets)))
        pass_index = Signal.like(self.pass_count, init=0)

        depth = self._size << self._row_address_width
        write, read = add_ram(m, "rows", self.i.payload.shape(), depth)
        m.d.comb += [
            write.en.eq(fires(self.i)),
            write.addr.eq(Cat(x, loaded_row_count)),
            write.data.eq(self.i.payload),
        ]

        if self._replicate:
            has_rows = (loaded_row_count > y + self._radius) | (loaded_row_count == self.row_count)
        else:
            has_rows = loaded_row_count > y + 2 * self._radius
        with m.FSM() as fsm:
            with m.State("LOAD_ROW"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += x.eq(x + 1)
                    with m.If(x.all()):
                        m.d.sync += loaded_row_count.eq(loaded_row_count + 1)
                        m.next = "CHECK_ROWS"
            with m.State("CHECK_ROWS"):
                with m.If(has_rows):
                    m.next = "SCAN"
                with m.Else():
                    m.next = "LOAD_ROW"
            with m.State("SCAN"):
                m.d.sync += tap.eq(tap + 1)
                with m.If(tap == len(self._offsets) - 1):
                    m.d.sync += [tap.eq(0), pass_index.eq(pass_index + 1)]
                    with m.If(pass_index + 1 == self.pass_count):
                        m.d.sync += pass_index.eq(0)
                        m.next = "WAIT_FOR_RELEASE"
            with m.State("WAIT_FOR_RELEASE"), m.If(self.release):
                m.d.sync += x.eq(x + 1)
                with m.If(~x.all()):
                    m.next = "SCAN"
                with m.Elif(y + 1 == self.row_count):
                    m.d.sync += [y.eq(0), loaded_row_count.eq(0)]
                    m.next = "LOAD_ROW"
                with m.Else():
                    m.d.sync += y.eq(y + 1)
                    m.next = "CHECK_ROWS"

        self._read_taps(m, read, fsm.ongoing("SCAN"), tap, x, y)
        return m
