"""Line buffers for a square sliding window that wraps around each row."""

from amaranth import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..memory.ram import add_ram
from .buffers import make_valid_only_stream
from .pipeline import Pipeline


class SlidingWindowBuffer(wiring.Component):
    """Converts rows of pixels to the columns of a window, in one or more passes over each row.

    A row produces `pass_count * size + 2 * radius` columns, at up to one per cycle, with a latency
    of 4 cycles. The consumer shifts them into its window. Each pass starts with the window centred
    on x = `radius`, and wraps around the end of the row.

    Parameters
    ----------
    shape : ShapeLike
        The shape of a pixel.
    size : int
        Pixels per row, a power of two.
    radius : int
        The window has `2 * radius + 1` rows and columns.
    replicate : bool
        If true, the input has `row_count` rows, and its first and last are repeated beyond the
        image. If false, the input has `2 * radius` more rows.
    max_pass_count : int

    Members
    -------
    i : In(stream.Signature(shape))
        Pixels in raster order.
    o : Out(make_valid_only_stream(...))
        A `column`, top pixel first, and its `tag`:

        - `window_valid`: with this column the window is full, and centred on `centre_x`;
        - `starts_pass`: this is the first such column of a pass;
        - `is_first_pass`, `is_last_pass`: of the row's passes.
    row_count, pass_count : In
        The number of output rows, and of passes over each. Change them only while `idle`.
    pass_enable : In(1)
        The next pass waits until this is high.
    pass_started : Out(1)
        A pulse when a pass starts.
    next_pass_is_last : Out(1)
        The pass that waits for `pass_enable` is the last of its row.
    idle : Out(1)
        No row of a frame has been completed.
    """

    def __init__(
        self, shape: ShapeLike, size: int, radius: int, replicate: bool, max_pass_count: int = 1
    ) -> None:
        self._size = size
        self._radius = radius
        self._replicate = replicate
        self._column_layout = data.ArrayLayout(shape, 2 * radius + 1)
        self._tag_layout = data.StructLayout(
            {
                "centre_x": range(size),
                "window_valid": 1,
                "starts_pass": 1,
                "is_first_pass": 1,
                "is_last_pass": 1,
            }
        )
        output = data.StructLayout({"column": self._column_layout, "tag": self._tag_layout})
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "o": Out(make_valid_only_stream(output)),
                "row_count": In(range(size + 1)),
                "pass_count": In(range(max_pass_count + 1), init=1),
                "pass_enable": In(1),
                "pass_started": Out(1),
                "next_pass_is_last": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        span = 2 * self._radius
        fill_row_count = self._radius if self._replicate else span
        row = Signal(range(self._size + span))
        x = Signal(range(self._size))
        wrap_count = Signal.like(self.pass_count, init=0)  # of x, within this row
        is_output_row = Signal()
        is_first_pass = Signal()
        is_last_pass = Signal()
        input_exhausted = Signal()

        is_loading = wrap_count == 0
        starts_pass = is_output_row & (x == span)
        needs_input = is_loading & ~input_exhausted
        is_enabled = ~starts_pass | self.pass_enable
        advance = is_enabled & (~needs_input | self.i.valid)
        m.d.comb += [
            self.i.ready.eq(needs_input & is_enabled),
            self.pass_started.eq(advance & starts_pass),
        ]

        # These settle many cycles before they are used, so they are registered to keep them off
        # the handshake's path.
        is_last_wrap = Signal()
        is_last_row = Signal()
        m.d.sync += [
            self.next_pass_is_last.eq(wrap_count + 1 == self.pass_count),
            is_last_wrap.eq(wrap_count == self.pass_count),
            is_last_row.eq(row == self.row_count + (fill_row_count - 1)),
            self.idle.eq(row == 0),
        ]

        ends_row = Mux(is_output_row, is_last_wrap & ~is_loading & (x == span - 1), x.all())
        with m.If(advance):
            m.d.sync += x.eq(x + 1)
            with m.If(starts_pass):
                m.d.sync += [
                    is_first_pass.eq(is_loading),
                    is_last_pass.eq(self.next_pass_is_last),
                ]
            with m.If(ends_row):
                m.d.sync += [
                    x.eq(0),
                    wrap_count.eq(0),
                    row.eq(row + 1),
                    is_output_row.eq(row >= fill_row_count - 1),
                ]
                if self._replicate:
                    m.d.sync += input_exhausted.eq(row + 1 >= self.row_count)
                with m.If(is_last_row):
                    m.d.sync += [
                        row.eq(0),
                        is_output_row.eq(0),
                        input_exhausted.eq(0),
                    ]
            with m.Elif(x.all()):
                m.d.sync += wrap_count.eq(wrap_count + 1)

        tag = Signal(self._tag_layout)
        m.d.comb += [
            tag.centre_x.eq(x - self._radius),
            tag.window_valid.eq(is_output_row & (~is_loading | (x >= span))),
            tag.starts_pass.eq(starts_pass),
            tag.is_first_pass.eq(Mux(starts_pass, is_loading, is_first_pass)),
            tag.is_last_pass.eq(Mux(starts_pass, self.next_pass_is_last, is_last_pass)),
        ]
        request = {
            "x": x,
            "pixel": self.i.payload,
            "tag": tag,
            "is_loading": is_loading,
            "input_exhausted": input_exhausted,
            "is_top_row": row == 0,
        }
        self._add_column_buffer(m, Pipeline(m, advance), request)
        return m

    def _add_column_buffer(self, m: Module, pipeline: Pipeline, request: dict[str, Value]) -> None:
        """Read each column. While a row is loading, shift its pixel in and write it back."""
        write, read = add_ram(m, "columns", self._column_layout, self._size)
        request = pipeline.add_stage(request=request)
        stored, request = pipeline.read_ram(read, request["x"], "stored_column", request=request)

        pixel = request["pixel"]
        shifted = Cat(*list(stored)[1:], Mux(request["input_exhausted"], stored[-1], pixel))
        if self._replicate:
            shifted = Mux(request["is_top_row"], pixel.replicate(len(stored)), shifted)
        column, x, tag, is_loading = pipeline.add_stage(
            column=Mux(request["is_loading"], shifted, stored),
            x=request["x"],
            tag=request["tag"],
            is_loading=request["is_loading"],
        )
        m.d.comb += [
            write.en.eq(pipeline.valid & is_loading),
            write.addr.eq(x),
            write.data.eq(column),
            self.o.valid.eq(pipeline.valid),
            self.o.payload.column.eq(column),
            self.o.payload.tag.eq(tag),
        ]


def add_shift_register(
    m: Module, enable: Value, value: Value, length: int, name: str = "tap"
) -> list[Value]:
    """Return the last `length` values that `value` had while `enable` was high, newest first."""
    taps = [
        Signal(value.shape(), reset_less=True, name=f"{name}_{index}") for index in range(length)
    ]
    with m.If(enable):
        m.d.sync += [tap.eq(source) for tap, source in zip(taps, [value, *taps], strict=False)]
    return taps
