"""The look-ups that the verifier applies to a sample's direction and magnitude."""

from amaranth import Cat, Module, Value
from amaranth.lib import data

from striate_model.detection.gradients import DIRECTION_BITS
from striate_model.detection.words import POINT_DIRECTION_BITS
from striate_model.fixed import Ints

from ..dsp.arithmetic import select_constant
from ..memory.ram import add_lut_ram

_DIRECTION_COUNT = 1 << POINT_DIRECTION_BITS


def subtract_directions(sampled_direction: Value, expected_direction: Value) -> Value:
    """Return the difference modulo a turn, in the unit of `expected_direction`."""
    scaled_direction = sampled_direction.shift_left(POINT_DIRECTION_BITS - DIRECTION_BITS)
    return (scaled_direction - expected_direction)[:POINT_DIRECTION_BITS]


def ignore_polarity(difference: Value, enable: Value) -> Value:
    """While `enable` is high, add a half turn to a difference of more than a quarter turn."""
    return Cat(difference[:-1], difference[-1] & ~enable | difference[-2] & enable)


def look_up_error(table: Ints, difference: Value) -> Value:
    """Return the entry of `table` for the absolute value of a difference between directions."""
    entries = [int(table[min(i, _DIRECTION_COUNT - i)]) for i in range(_DIRECTION_COUNT)]
    if min(entries) >= 0:
        return select_constant(entries, difference)
    modulus = 2 << max(map(abs, entries)).bit_length()
    return select_constant([entry % modulus for entry in entries], difference).as_signed()


def add_weight_table(m: Module, name: str, write: data.View, field: str, magnitude: Value) -> Value:
    """Add a table for one `field` of a WEIGHT_WRITE, and return the weight of `magnitude`."""
    return add_lut_ram(m, name, write.go, write.magnitude, write.weights[field], magnitude)
