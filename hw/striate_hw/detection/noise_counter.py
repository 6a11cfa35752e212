"""The statistics from which an image's noise is estimated."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH
from striate_model.detection.gradients import NOISE_THRESHOLDS

from ..dsp.arithmetic import select_constant
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .image_scanner import make_column_stream

NOISE_COUNTS = data.ArrayLayout(range(HALF_WIDTH * HALF_HEIGHT + 1), len(NOISE_THRESHOLDS))


class NoiseCounter(wiring.Component):
    """Computes the model's `count_noisy_pixels` at one pixel per cycle.

    The latency is LATENCY cycles.

    Members
    -------
    clear : In(1)
        Sets the counts to 0.
    i : In(make_column_stream(1))
    counts : Out(NOISE_COUNTS)
        For each of NOISE_THRESHOLDS, the number of full windows whose response reaches it.
    """

    LATENCY = 8

    def __init__(self) -> None:
        super().__init__(
            {"clear": In(1), "i": In(make_column_stream(1)), "counts": Out(NOISE_COUNTS)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline = Pipeline(m, self.i.valid)
        top, middle, bottom = self.i.payload.pixels
        outer_sum, middle = pipeline.add_stage(outer_sum=top + bottom, middle=middle)
        curvature = pipeline.add_stage(curvature=outer_sum - middle.shift_left(1))
        right, centre, left = add_shift_register(m, pipeline.valid, curvature, 3)
        pipeline.valid &= pipeline.align_from(0, self.i.payload.is_window_full, "is_window_full")
        pipeline.skip_stages(1)
        outer_sum, centre = pipeline.add_stage(outer_sum=left + right, centre=centre)
        response = pipeline.add_stage(response=outer_sum - centre.shift_left(1))
        size = pipeline.add_stage(size=abs(response))

        # A truth table of the low bits is smaller than a carry chain.
        low_width = max(NOISE_THRESHOLDS).bit_length()
        is_reached = pipeline.add_stage(
            is_reached=Cat(
                size[low_width:].any()
                | select_constant(
                    [int(value >= threshold) for value in range(1 << low_width)], size[:low_width]
                )
                for threshold in NOISE_THRESHOLDS
            )
        )
        assert pipeline.latency + 1 == self.LATENCY
        for index, output in enumerate(self.counts):
            count = Signal.like(output, reset_less=True, name=f"count_{index}")
            with m.If(self.clear):
                m.d.sync += count.eq(0)
            with m.Elif(pipeline.valid & is_reached[index]):
                m.d.sync += count.eq(count + 1)
            m.d.comb += output.eq(count)
        return m
