"""Separable Gaussian blurs at several scales, which share one datapath."""

from collections.abc import Sequence

from amaranth import C, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.blobs import BLUR_FRACTION, KERNEL_FRACTION, KERNEL_RADIUS, KERNELS

from ..dsp.arithmetic import select_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .image_scanner import make_column_stream

BLUR_COUNT = len(KERNELS)
BLUR_BITS = 8 + BLUR_FRACTION
BLUR_STREAM = make_valid_only_stream(
    data.StructLayout({"value": BLUR_BITS, "scale": range(BLUR_COUNT), "is_first_column": 1})
)
"""The blurred `value` of each pixel in raster order, at each `scale` in increasing order."""


class GaussianBank(wiring.Component):
    """Blurs an image with each of the model's KERNELS, at one kernel per cycle.

    Each of the two passes uses `KERNEL_RADIUS + 1` multipliers. The latency from a column to its
    first blur is LATENCY cycles.

    Members
    -------
    i : In(make_column_stream(KERNEL_RADIUS))
        The payload must be constant for BLUR_COUNT cycles, of which only the first is `valid`.
    o : Out(BLUR_STREAM)
        The blurs of each full window, with BLUR_FRACTION fraction bits.
    """

    LATENCY = 11

    def __init__(self) -> None:
        super().__init__({"i": In(make_column_stream(KERNEL_RADIUS)), "o": Out(BLUR_STREAM)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        column = self.i.payload
        scale = Signal(range(BLUR_COUNT))
        pipeline = Pipeline(m, self.i.valid | scale.any(), omit_enables=True)
        with m.If(pipeline.valid):
            m.d.sync += scale.eq(Mux(scale == BLUR_COUNT - 1, 0, scale + 1))
        vertical_blur = _add_filter(
            pipeline, list(column.pixels), scale, KERNEL_FRACTION - BLUR_FRACTION
        )

        # The scales are interleaved, so the blurs of one scale are BLUR_COUNT entries apart.
        history_length = 2 * KERNEL_RADIUS * BLUR_COUNT + 1
        history = add_shift_register(m, pipeline.valid, vertical_blur, history_length, "history")
        pipeline.valid &= pipeline.align_from(0, column.is_window_full, "is_window_full")
        pipeline.skip_stages(1)
        history_latency = pipeline.latency
        history_scale = pipeline.align_from(0, scale)
        blur = _add_filter(pipeline, history[::BLUR_COUNT], history_scale, KERNEL_FRACTION)

        assert pipeline.latency == self.LATENCY
        output = self.o.payload
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            output.value.eq(blur),
            output.scale.eq(pipeline.align_from(history_latency, history_scale)),
            output.is_first_column.eq(pipeline.align_from(0, column.x == 0, "is_first_column")),
        ]
        return m


def _add_filter(pipeline: Pipeline, taps: Sequence[Value], scale: Value, shift: int) -> Value:
    """Return the inner product of `taps` and the symmetric `KERNELS[scale]`, rounded by `shift`."""
    pair_sums = [taps[index] + taps[-1 - index] for index in range(KERNEL_RADIUS)]
    operands, weights = pipeline.add_stage(
        operand=[*pair_sums, taps[KERNEL_RADIUS]],
        weight=[
            select_constant(KERNELS[:, index].tolist(), scale) for index in range(KERNEL_RADIUS + 1)
        ],
    )
    products = pipeline.add_stage(
        product=[operand * weight for operand, weight in zip(operands, weights, strict=True)]
    )
    (total,) = pipeline.add_adder_trees([[C(1 << shift - 1), *products]])
    return total[shift : shift + BLUR_BITS]
