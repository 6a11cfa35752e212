"""The peaks of differences of Gaussians, over position and scale."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.blobs import MIN_RESPONSE, RESPONSE_BITS
from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH

from ..dsp.arithmetic import select_maximum
from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .gaussians import BLUR_BITS, BLUR_COUNT, BLUR_STREAM

OFFSETS = (0, 1, -1)
"""The offset from a peak to its parabola's vertex, in thirds of a step, for each offset code."""
_OFFSET_CODE = range(len(OFFSETS))
PEAK = data.StructLayout(
    {
        "response": RESPONSE_BITS,
        "column": range(HALF_WIDTH // 2),
        "row": range(HALF_HEIGHT // 2),
        "inner_scale": range(BLUR_COUNT - 3),
        "x_offset": _OFFSET_CODE,
        "y_offset": _OFFSET_CODE,
        "scale_offset": _OFFSET_CODE,
    }
)
"""`inner_scale` is the model's scale minus 1, and each offset is an index into OFFSETS."""

_RESPONSE_COUNT = BLUR_COUNT - 1
"""Responses per pixel, which is also the distance between horizontal neighbours in their stream."""
_CENTRE_TAP = _RESPONSE_COUNT + 1


class PeakFinder(wiring.Component):
    """Computes the model's `compute_responses` from its blurs, and then `find_peaks`.

    It accepts a blur in every cycle. The latency from a peak's last neighbour is LATENCY cycles.

    Parameters
    ----------
    max_width : int
        Pixels in the longest row.

    Members
    -------
    start : In(1)
        A pulse before each image.
    i : In(BLUR_STREAM)
    o : Out(make_valid_only_stream(PEAK))
        The peaks, in the order of row, column and scale.
    """

    LATENCY = 8

    def __init__(self, max_width: int) -> None:
        self._max_width = max_width
        super().__init__(
            {"start": In(1), "i": In(BLUR_STREAM), "o": Out(make_valid_only_stream(PEAK))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        blur = self.i.payload
        pipeline = Pipeline(m, self.i.valid & blur.scale.any())
        rows = self._add_response_columns(m, pipeline)
        maximum, rows = pipeline.add_stage(maximum=select_maximum(rows[0], rows[1]), row=rows)
        maximum, rows = pipeline.add_stage(maximum=select_maximum(maximum, rows[2]), row=rows)

        # Tap 0 is the neighbour to the right at the next scale.
        maxima, top, middle, bottom = (
            add_shift_register(m, pipeline.valid, value, 2 * _CENTRE_TAP + 1, name)
            for name, value in zip(
                ("maximum_tap", "top_tap", "middle_tap", "bottom_tap"),
                (maximum, *rows),
                strict=True,
            )
        )
        position = self._add_centre_position(m, pipeline)
        centre = middle[_CENTRE_TAP]
        left = middle[_CENTRE_TAP + _RESPONSE_COUNT]
        neighbours = {
            "x_offset": (left, middle[_CENTRE_TAP - _RESPONSE_COUNT]),
            "y_offset": (top[_CENTRE_TAP], bottom[_CENTRE_TAP]),
            "scale_offset": (middle[_CENTRE_TAP + 1], middle[_CENTRE_TAP - 1]),
        }
        conditions = [
            *(
                centre >= maxima[column * _RESPONSE_COUNT + scale]
                for column in range(3)
                for scale in range(3)
            ),
            centre > left,
            centre > top[_CENTRE_TAP],
            centre >= MIN_RESPONSE,
            *(~position[name][-1] & position[name].any() for name in ("column", "row")),
            ~position["inner_scale"][-1],
        ]

        # The model's `rise > 2 * fall` is `2 * after - before > centre`, and conversely.
        satisfied, limits, fields = pipeline.add_stage(
            satisfied=Cat(conditions),
            limit={
                name: [after.shift_left(1) - before, before.shift_left(1) - after]
                for name, (before, after) in neighbours.items()
            },
            peak={"response": centre, **position},
        )
        pipeline.valid &= satisfied.all()
        offsets = {
            name: Cat(limit > fields["response"] for limit in pair) for name, pair in limits.items()
        }
        fields = pipeline.add_stage(peak=fields | offsets)
        assert pipeline.latency == self.LATENCY
        m.d.comb += self.o.valid.eq(pipeline.valid)
        m.d.comb += [self.o.payload[name].eq(value) for name, value in fields.items()]
        return m

    def _add_response_columns(self, m: Module, pipeline: Pipeline) -> list[Value]:
        """Return the responses two rows above the input, one row above it, and at it."""
        blur = self.i.payload
        depth = self._max_width * _RESPONSE_COUNT
        write, read = add_ram(m, "lines", data.ArrayLayout(RESPONSE_BITS, 2), depth)
        previous_blur = Signal(BLUR_BITS, reset_less=True)
        next_address = Signal(range(depth), reset_less=True)
        with m.If(self.i.valid):
            m.d.sync += previous_blur.eq(blur.value)
            with m.If(blur.scale.any()):
                m.d.sync += next_address.eq(next_address + 1)
            with m.Elif(blur.is_first_column):
                m.d.sync += next_address.eq(0)

        difference, address = pipeline.add_stage(
            difference=blur.value - previous_blur, address=next_address
        )
        m.d.comb += [
            read.en.eq(pipeline.valid),
            read.addr.eq(address),
        ]
        size, address = pipeline.add_stage(size=abs(difference), address=address)
        response, stored, address = pipeline.add_stage(
            response=Mux(
                size[RESPONSE_BITS:].any(), (1 << RESPONSE_BITS) - 1, size[:RESPONSE_BITS]
            ),
            stored=read.data,
            address=address,
        )
        m.d.comb += [
            write.en.eq(pipeline.valid),
            write.addr.eq(address),
            write.data.eq(Cat(stored[1], response)),
        ]
        return [stored[0], stored[1], response]

    def _add_centre_position(self, m: Module, pipeline: Pipeline) -> dict[str, Value]:
        """Add the taps' stage to `pipeline`, and return the signed position of their centre."""
        scale = pipeline.align_from(0, self.i.payload.scale, "scale")
        is_first_column = pipeline.align_from(0, self.i.payload.is_first_column, "is_first_column")
        column = Signal(range(-1, self._max_width), reset_less=True)
        row = Signal(range(-2, HALF_HEIGHT // 2), reset_less=True)
        with m.If(self.start):
            m.d.sync += row.eq(-2)
        with m.Elif(pipeline.valid & (scale == 1)):
            with m.If(is_first_column):
                m.d.sync += [column.eq(-1), row.eq(row + 1)]
            with m.Else():
                m.d.sync += column.eq(column + 1)
        # Blur n completes response n - 1, the last neighbour of response n - 2.
        inner_scale = pipeline.add_stage(inner_scale=scale - 3)
        return {"column": column, "row": row, "inner_scale": inner_scale}
