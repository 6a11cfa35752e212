"""The first stage of `cnn_stream`, which computes B*u + z and the initial state."""

from amaranth import C, Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.cnn_stream import (
    B_FRACTION,
    B_WEIGHT,
    BIAS_WIDTH,
    INITIAL_REMAINDER,
    INITIAL_VALUE,
    ONE,
    REMAINDER_BITS,
    TAP_COUNT,
    Z_VALUE,
)

from ...dsp.arithmetic import saturate_signed
from .correlator import Correlator
from .layouts import BOUNDARY, CELL, VALUE, make_link_signature, make_pipeline
from .products import WeightFormat

INITIAL_STATE = data.StructLayout({"value": signed(INITIAL_VALUE.width), "is_input": 1})


class BiasStage(wiring.Component):
    """Converts a stream of inputs u to cells. The latency is one row and 13 cycles.

    The settings must be constant from 3 cycles before a frame's first input to its last output.

    Parameters
    ----------
    width : int
        Cells per row.
    multiplier_count : int
        The number of the nine products that use hardware multipliers.

    Members
    -------
    clear : In(1)
        The only reset. It must be high for longer than the latency in cycles.
    weights : In(ArrayLayout(signed(16), 9))
        B, in row-major order.
    z : In(signed(18))
    initial_state : In(INITIAL_STATE)
    boundary : In(BOUNDARY)
    i : In(make_link_signature(VALUE))
    o : Out(make_link_signature(CELL))
    """

    def __init__(self, width: int, multiplier_count: int) -> None:
        self._width = width
        self._weight_format = WeightFormat(B_WEIGHT.width, multiplier_count)
        super().__init__(
            {
                "clear": In(1),
                "weights": In(data.ArrayLayout(signed(B_WEIGHT.width), TAP_COUNT)),
                "z": In(signed(Z_VALUE.width)),
                "initial_state": In(INITIAL_STATE),
                "boundary": In(BOUNDARY),
                "i": In(make_link_signature(VALUE)),
                "o": Out(make_link_signature(CELL)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        correlator = Correlator(self._width, VALUE, lambda value: value, self._weight_format)
        m.submodules.correlator = correlator
        encoded_weights = Signal(self._weight_format.layout, reset_less=True)
        scaled_z = Signal(signed(Z_VALUE.width + ONE.bit_length()), reset_less=True)
        offset = Signal.like(scaled_z)
        initial = self.initial_state
        rounds_to_even = initial.is_input | initial.value[0]
        m.d.sync += [
            encoded_weights.eq(self._weight_format.encode_weights(list(self.weights))),
            scaled_z.eq(self.z.shift_left(ONE.bit_length()) - self.z),
            offset.eq(scaled_z + rounds_to_even.replicate(B_FRACTION)),
        ]
        wiring.connect(m, wiring.flipped(self.i), correlator.i)
        m.d.comb += [
            correlator.clear.eq(self.clear),
            correlator.weights.eq(encoded_weights),
            correlator.boundary.eq(self.boundary),
        ]

        pipeline = make_pipeline(m, correlator.o.valid)
        item = pipeline.add_stage(item=correlator.o.payload)
        m.d.comb += self.o.early_valid.eq(pipeline.valid)
        item, total = pipeline.add_stage(item=item, total=correlator.total + offset)

        # An inexact sum has bit 0 set in its floor, or cleared in its ceiling (see `offset`).
        low_bits = total[: B_FRACTION + 1]
        is_odd = Mux(rounds_to_even, low_bits.all(), low_bits.any())
        rounded = Cat(is_odd, total[B_FRACTION + 1 :]).as_signed()
        item, bias, initial_value = pipeline.add_stage(
            item=item,
            bias=saturate_signed(rounded, BIAS_WIDTH),
            initial_value=Mux(initial.is_input, item.cell, initial.value),
        )
        m.d.comb += [
            self.o.item.cell.state.eq(Cat(C(INITIAL_REMAINDER, REMAINDER_BITS), initial_value)),
            self.o.item.cell.bias.eq(bias),
            self.o.item.row.eq(item.row),
            self.o.item.is_last_column.eq(item.is_last_column),
        ]
        return m
