"""The image moments of the pixels that a pass selects."""

from amaranth import Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.settings import get_size_bits

from ...dsp.arithmetic import make_partial_products, select_constant
from ...memory.tile_port import LANE_BITS, LANES
from ...stream.buffers import make_valid_only_stream
from ...stream.pipeline import Pipeline
from .scanner import PIXEL_WIDTH, make_selection_layout

_LUT_INPUT_COUNT = 4


def make_moments_layout(size: int) -> data.StructLayout:
    """Return the layout of the moments of a set of pixels. All are unsigned integers.

    - `count`: the number of pixels;
    - `x_sum`, `y_sum`: the sums of their coordinates;
    - `square_sum`: the sum of x**2 + y**2;
    - `pixel_sum`: the sum of their values.
    """
    size_bits = get_size_bits(size)
    return data.StructLayout(
        {
            "count": 2 * size_bits + 1,
            "x_sum": 3 * size_bits,
            "y_sum": 3 * size_bits,
            "square_sum": 4 * size_bits,
            "pixel_sum": 2 * size_bits + PIXEL_WIDTH,
        }
    )


def _make_lane_power_terms(selected: Value, power: int) -> list[Value]:
    """Return terms whose sum is that of `lane**power` over the `selected` lanes.

    Each term is a lookup table of four lanes, so it needs one LUT per bit.
    """
    terms = []
    for first_lane in range(0, LANES, _LUT_INPUT_COUNT):
        sums = [
            sum(
                (first_lane + bit) ** power for bit in range(_LUT_INPUT_COUNT) if pattern >> bit & 1
            )
            for pattern in range(1 << _LUT_INPUT_COUNT)
        ]
        terms.append(select_constant(sums, selected[first_lane : first_lane + _LUT_INPUT_COUNT]))
    return terms


def _make_shifted_products(value: Value, factor: Value, shift: int) -> list[Value]:
    """Return terms whose sum is `(value * factor) << shift`."""
    return [term.shift_left(shift) for term in make_partial_products(value, factor)]


class MomentAccumulator(wiring.Component):
    """Accumulates the moments of the selected pixels.

    It processes one strip per cycle, and uses no multipliers. The latency from `i` to `moments` is
    9 cycles at 256x256.

    Parameters
    ----------
    size : int
        The frame's width and height.

    Members
    -------
    clear : In(1)
        Sets `moments` to zero.
    i : In(make_valid_only_stream(make_selection_layout(size)))
        The output of a FrameScanner.
    moments : Out(make_moments_layout(size))
        The sums since `clear`.
    done : Out(1)
        A pulse when `moments` includes the strip that has `last` set.
    """

    def __init__(self, size: int) -> None:
        super().__init__(
            {
                "clear": In(1),
                "i": In(make_valid_only_stream(make_selection_layout(size))),
                "moments": Out(make_moments_layout(size)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        selection = self.i.payload
        selected = selection.selected
        strip = selection.address.strip
        y = selection.address.y
        pipeline = Pipeline(m, self.i.valid)

        # As x = LANES * strip + lane, the moments of a strip follow from the sums of 1, lane and
        # lane**2. `origin_square` is x**2 + y**2 at lane 0. The trees only delay `strip` and `y`.
        origin_square, count, lane_sum, lane_square_sum, pixel_sum, strip, y = (
            pipeline.add_adder_trees(
                [
                    make_partial_products(y, y)
                    + _make_shifted_products(strip, strip, 2 * LANE_BITS),
                    *(_make_lane_power_terms(selected, power) for power in range(3)),
                    [
                        Mux(selected[lane], cell.pixel, 0)
                        for lane, cell in enumerate(selection.cells)
                    ],
                    [strip],
                    [y],
                ],
                name="lane_sum",
            )
        )
        origin_square = origin_square[: 2 * len(y) + 1]
        count = count[: LANE_BITS + 1]
        terms_by_field = {
            "count": [count],
            "x_sum": [*_make_shifted_products(count, strip, LANE_BITS), lane_sum],
            "y_sum": make_partial_products(y, count),
            "square_sum": [
                *make_partial_products(origin_square, count),
                *_make_shifted_products(lane_sum, strip, LANE_BITS + 1),
                lane_square_sum,
            ],
            "pixel_sum": [pixel_sum],
        }
        strip_moments = pipeline.add_adder_trees(list(terms_by_field.values()), name="strip_moment")

        with m.If(self.clear):
            m.d.sync += self.moments.eq(0)
        with m.Elif(pipeline.valid):
            for field, strip_moment in zip(terms_by_field, strip_moments, strict=True):
                m.d.sync += self.moments[field].eq(self.moments[field] + strip_moment)
        is_last = pipeline.align_from(0, selection.last, "is_last")
        m.d.sync += self.done.eq(pipeline.valid & is_last)
        return m
