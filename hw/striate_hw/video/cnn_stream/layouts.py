"""The layouts and the ports that connect the stages of `cnn_stream`."""

from amaranth import Cat, Module, Mux, ShapeLike, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from striate_model.video.cnn_stream import BIAS_WIDTH, REMAINDER_BITS, STATE_WIDTH, VALUE_WIDTH

from ...stream.pipeline import Pipeline

VALUE = signed(VALUE_WIDTH)
"""An input u or an output y."""
CELL = data.StructLayout({"state": signed(STATE_WIDTH), "bias": signed(BIAS_WIDTH)})
BOUNDARY = data.StructLayout({"value": VALUE, "is_zeroflux": 1})
ROW_FLAGS = data.StructLayout({"is_in_frame": 1, "is_first": 1, "is_last": 1})
"""A row that is not in a frame only flushes the line buffers. Its cells are undefined."""
LINK_LEAD_CYCLES = 2
"""The cycles by which a link's `early_valid` precedes its item: the latency of a line buffer."""


def make_item_layout(cell_shape: ShapeLike) -> data.StructLayout:
    """Return the layout of a cell with its position in the frame."""
    return data.StructLayout({"cell": cell_shape, "row": ROW_FLAGS, "is_last_column": 1})


def make_link_signature(cell_shape: ShapeLike) -> wiring.Signature:
    """Return a port with no backpressure, whose `item` is valid LINK_LEAD_CYCLES after the flag."""
    return wiring.Signature({"early_valid": Out(1), "item": Out(make_item_layout(cell_shape))})


def make_pipeline(m: Module, valid: Value, name: str = "") -> Pipeline:
    """Return a pipeline with no reset and no enables, which would be the chain's slowest nets."""
    return Pipeline(m, valid, name, omit_enables=True, reset_less=True)


def discard_remainder(state: Value) -> Value:
    """Return the signed `state` as a cell value."""
    return state.shift_right(REMAINDER_BITS)


def clamp_value(value: Value) -> Value:
    """Clamp the signed `value` to the range -255 to 255, without a carry chain."""
    sign = value[-1]
    low_bits = value[1 : VALUE_WIDTH - 1]
    high_bits = value[VALUE_WIDTH - 1 :]
    is_in_range = high_bits.all() | ~high_bits.any()
    # The range of VALUE also includes -256, which differs from -255 only in bit 0.
    is_odd = value[0] | ~is_in_range | sign & ~low_bits.any()
    clamped_bits = Mux(is_in_range, low_bits, (~sign).replicate(len(low_bits)))
    return Cat(is_odd, clamped_bits, sign).as_signed()
