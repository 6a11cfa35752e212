"""The datapath of the video core `log_filter`."""

from amaranth import C, Module, Mux
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from striate_model.pathway.log_filter import RADIUS, TAP_CLASSES
from striate_model.video.core import MAX_PIXEL, PIXEL_WIDTH
from striate_model.video.log_filter import (
    MEAN_FRACTION,
    RESPONSE_FRACTION,
    WEIGHT_NAMES,
    LogFilterCore,
)

from ..dsp.products import add_products
from ..stream.buffers import add_output_fifo
from .datapath import make_datapath_members
from .window import add_window_pipeline


class LogFilterDatapath(wiring.Component):
    """Filters one pixel per cycle with a symmetric 5x5 kernel, in six multipliers.

    No sum can overflow. `LogFilterCore.latency_cycles` gives the latency, with that of the shell.

    Parameters
    ----------
    core : LogFilterCore

    Members
    -------
    i, o, settings_changed, output, weight_00, weight_10, weight_11, weight_20, weight_21, weight_22
        See `make_datapath_members`.
    """

    def __init__(self, core: LogFilterCore) -> None:
        self._core = core
        super().__init__(make_datapath_members(core))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        buffer, pipeline = add_window_pipeline(m, self.i, self._core.input_format, RADIUS)
        window = buffer.o.payload.window
        class_sums = pipeline.add_adder_trees(
            [[window[RADIUS + y][RADIUS + x] for x, y in taps] for taps in TAP_CLASSES],
            name="class_sum",
        )
        operands = [
            (class_sum.shift_left(MEAN_FRACTION - exact_log2(len(taps))), getattr(self, name).value)
            for class_sum, taps, name in zip(class_sums, TAP_CLASSES, WEIGHT_NAMES, strict=True)
        ]
        products = add_products(m, platform, pipeline, "product", operands)
        # The multipliers are far from the adders, so their outputs are registered again.
        products = pipeline.add_stage(product=products)
        rounding_term = C(1 << RESPONSE_FRACTION - 1)
        (total,) = pipeline.add_adder_trees([[*products, rounding_term]], name="total")

        response = total.shift_right(RESPONSE_FRACTION)
        is_negated = self.output.absolute & (response[-1])
        # Negation is an inversion here, and an increment in the next stage.
        response, carry = pipeline.add_stage(
            response=Mux(is_negated, ~response, response), carry=is_negated
        )
        level = pipeline.add_stage(level=response + self.output.offset + carry)
        clamped = Mux(level[-1], 0, Mux(level[PIXEL_WIDTH:].any(), MAX_PIXEL, level[:PIXEL_WIDTH]))
        pixel = pipeline.add_stage(pixel=clamped)
        has_credit = add_output_fifo(m, pipeline, pixel, buffer.reserve, self.o)
        m.d.comb += buffer.has_credit.eq(has_credit)
        return m
