"""One Euler step of `cnn_stream`."""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.cnn_stream import A_FRACTION, REMAINDER_BITS, STATE_WIDTH

from ...dsp.arithmetic import saturate_signed, truncate_signed
from .correlator import Correlator
from .layouts import CELL, clamp_value, discard_remainder, make_link_signature, make_pipeline
from .products import WeightFormat
from .settings import SERIAL_SETTINGS, make_settings_layout


def _get_output(cell: data.View) -> Value:
    return clamp_value(discard_remainder(cell.state))


class IterationStage(wiring.Component):
    """Adds `step * (A*y + bias - x)` to each state x. The latency is one row and 14 cycles.

    The state is unchanged unless `index` is less than the setting `iteration_count`.

    Parameters
    ----------
    width : int
        Cells per row.
    weight_format : WeightFormat
    index : int
        The position in the chain, from 0. Ties round up if it is even, and down if it is odd.

    Members
    -------
    settings_input : In(SERIAL_SETTINGS)
        Loads the settings, and is the stage's only reset.
    settings_output : Out(SERIAL_SETTINGS)
        `settings_input`, one cycle later.
    i : In(make_link_signature(CELL))
    o : Out(make_link_signature(CELL))
    """

    def __init__(self, width: int, weight_format: WeightFormat, index: int) -> None:
        self._width = width
        self._weight_format = weight_format
        self._index = index
        super().__init__(
            {
                "settings_input": In(SERIAL_SETTINGS),
                "settings_output": Out(SERIAL_SETTINGS),
                "i": In(make_link_signature(CELL)),
                "o": Out(make_link_signature(CELL)),
            }
        )

    def _add_settings(self, m: Module) -> tuple[data.View, Value]:
        """Return this stage's copy of the settings, and the flag that is high while they load."""
        settings = Signal(make_settings_layout(self._weight_format), reset_less=True)
        is_loading = Signal(reset_less=True)
        serial_bit = Signal(reset_less=True)
        m.d.sync += [
            is_loading.eq(self.settings_input.valid),
            serial_bit.eq(self.settings_input.payload),
        ]
        with m.If(is_loading):
            m.d.sync += settings.eq(Cat(settings.as_value()[1:], serial_bit))
        m.d.comb += [
            self.settings_output.valid.eq(is_loading),
            self.settings_output.payload.eq(serial_bit),
        ]
        return settings, is_loading

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, is_loading = self._add_settings(m)
        is_active = Signal(reset_less=True)
        m.d.sync += is_active.eq(settings.iteration_count > self._index)

        correlator = Correlator(self._width, CELL, _get_output, self._weight_format)
        m.submodules.correlator = correlator
        wiring.connect(m, wiring.flipped(self.i), correlator.i)
        m.d.comb += [
            correlator.clear.eq(is_loading),
            correlator.weights.eq(settings.weights),
            correlator.boundary.eq(settings.boundary),
        ]

        pipeline = make_pipeline(m, correlator.o.valid)
        item = correlator.o.payload
        value = discard_remainder(item.cell.state)
        # An odd stage subtracts the least significant bit of the derivative.
        is_odd = self._index % 2
        difference = item.cell.bias + ~value if is_odd else item.cell.bias - value
        item, difference = pipeline.add_stage(item=item, difference=difference)
        derivative = correlator.total + Cat(C(-is_odd, A_FRACTION), difference).as_signed()

        # These two stages keep one bit below the state's least significant, for rounding.
        derivative = truncate_signed(derivative, len(correlator.total))
        derivative = derivative.shift_right(A_FRACTION - REMAINDER_BITS - 1)
        item, derivative = pipeline.add_stage(item=item, derivative=derivative)
        increment = Mux(is_active, derivative >> settings.step_shift, 0)
        item, increment = pipeline.add_stage(item=item, increment=increment)
        m.d.comb += self.o.early_valid.eq(pipeline.valid)

        rounded_state = (Cat(1, item.cell.state).as_signed() + increment).shift_right(1)
        item, state = pipeline.add_stage(item=item, state=rounded_state)
        item, state = pipeline.add_stage(item=item, state=saturate_signed(state, STATE_WIDTH))
        m.d.comb += [
            self.o.item.eq(item),
            self.o.item.cell.state.eq(state),
        ]
        return m
