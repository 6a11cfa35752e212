"""The 5x5 Laplacian of Gaussian (LoG) filter."""

from amaranth import Module, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.pathway.log_filter import LOG_WIDTH, ROUNDED_BITS, TAP_CLASSES, WEIGHT_WIDTH
from striate_model.pathway.sampler import SAMPLE_WIDTH
from striate_model.settings import get_size_bits

from ..dsp.arithmetic import round_shift, saturate_signed
from ..stream.buffers import LineBuffer
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import SlidingWindowBuffer, add_shift_register

_RADIUS = 2
_OUTPUT_LINE_COUNT = 4


class LogFilter(wiring.Component):
    """Filters a `size` x `size` map with a 5x5 kernel that has the symmetries of a square.

    The first and last rows are replicated, and columns wrap. The taps that share a weight are
    averaged first, so the filter uses six multipliers.

    A row takes `size + 4` cycles. The latency from the last input of row y + 2 to the first output
    of row y is 23 cycles.

    Parameters
    ----------
    size : int
        The map's width and height.

    Members
    -------
    i : In(stream.Signature(SAMPLE_WIDTH))
        Samples in raster order, unsigned 8.9.
    weights : In(data.ArrayLayout(signed(WEIGHT_WIDTH), 6))
        The result of `striate_model.pathway.log_filter.log_weights`. Change it only between frames.
    o : Out(stream.Signature(signed(LOG_WIDTH)))
        The filtered map in raster order, signed 12.6 and saturated.
    """

    def __init__(self, size: int = 256) -> None:
        self._size = 1 << get_size_bits(size)
        super().__init__(
            {
                "i": In(stream.Signature(SAMPLE_WIDTH)),
                "weights": In(data.ArrayLayout(signed(WEIGHT_WIDTH), len(TAP_CLASSES))),
                "o": Out(stream.Signature(signed(LOG_WIDTH))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window_buffer = window_buffer = SlidingWindowBuffer(
            SAMPLE_WIDTH, self._size, _RADIUS, replicate=True
        )
        m.submodules.output_buffer = output_buffer = LineBuffer(
            signed(LOG_WIDTH), self._size, _OUTPUT_LINE_COUNT
        )
        wiring.connect(m, wiring.flipped(self.i), window_buffer.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        m.d.comb += [
            window_buffer.row_count.eq(self._size),
            window_buffer.pass_enable.eq(output_buffer.has_credit),
            output_buffer.reserve.eq(window_buffer.pass_started),
        ]

        # The kernel is even in y, so window[y] holds the sum of rows -y and +y.
        columns = window_buffer.o
        column = columns.payload.column
        tag = columns.payload.tag
        folded_column = [column[2], column[1] + column[3], column[0] + column[4]]
        window = [
            add_shift_register(m, columns.valid, value, 2 * _RADIUS + 1, name=f"window_{y}")
            for y, value in enumerate(folded_column)
        ]
        pipeline = Pipeline(m, columns.valid & tag.window_valid)
        pipeline.skip_stages(1)  # the shift registers

        class_sums = pipeline.add_adder_trees(
            [[window[y][x + _RADIUS] for x, y in taps if y >= 0] for taps in TAP_CLASSES],
            name="class_sum",
        )
        means, weights = pipeline.add_stage(
            class_mean=[
                class_sum[exact_log2(len(taps)) :][:SAMPLE_WIDTH]
                for class_sum, taps in zip(class_sums, TAP_CLASSES, strict=True)
            ],
            weight=list(self.weights),
        )
        products = pipeline.add_stage(
            product=[mean * weight for mean, weight in zip(means, weights, strict=True)]
        )
        (response,) = pipeline.add_adder_trees([products], name="response")
        rounded = pipeline.add_stage(rounded=round_shift(response, ROUNDED_BITS))
        saturated = pipeline.add_stage(saturated=saturate_signed(rounded, LOG_WIDTH))
        m.d.comb += [
            output_buffer.i.valid.eq(pipeline.valid),
            output_buffer.i.payload.index.eq(pipeline.align_from(0, tag.centre_x, "centre_x")),
            output_buffer.i.payload.value.eq(saturated),
        ]
        return m
