"""Multiplication by signed 4-bit weights in LUTs, with Booth recoding.

A weight is recoded as two radix-4 digits. Each partial product then needs one LUT per bit, and one
adder sums the two.
"""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from ..platform import SynthesisPlatform
from ..stream.pipeline import Pipeline
from .arithmetic import truncate_signed
from .multipliers import OPERAND, PRODUCT

_WEIGHT_WIDTH = 4
_LATENCY = 2

RECODED_WEIGHT = data.StructLayout(
    {"low_digit": 2, "high_is_zero": 1, "high_is_double": 1, "high_is_negative": 1}
)
"""A weight as `low_digit + 4 * high_digit`.

`low_digit` is the weight's two low bits, as a signed number. The other fields encode the high
digit, from -2 to 2. Unless `high_is_zero`, its magnitude is 2 if `high_is_double` and otherwise 1.
"""


def recode_weight(weight: Value) -> Value:
    """Return the signed number in the low four bits of `weight` as a RECODED_WEIGHT."""
    high_is_zero = weight[1:4].all() | ~weight[1:4].any()
    high_is_double = weight[1] == weight[2]
    high_is_negative = weight[3] & ~high_is_zero
    return Cat(weight[:2], high_is_zero, high_is_double, high_is_negative)


def _decode_weight(weight: data.View) -> Value:
    magnitude = Mux(weight.high_is_zero, 0, Mux(weight.high_is_double, 2, 1))
    high_digit = Mux(weight.high_is_negative, -magnitude, magnitude)
    return truncate_signed(high_digit.shift_left(2) + weight.low_digit.as_signed(), _WEIGHT_WIDTH)


def _multiply_digits(value: Value, weight: data.View) -> dict[str, Value]:
    """Return `value` times each digit of `weight`, with a carry for each.

    A product is negated by inverting it, so its carry must be added to complete the negation.
    """
    doubled = value.shift_left(1)
    low_is_odd, low_is_negative = weight.low_digit
    high_multiple = Mux(weight.high_is_double, doubled, value)
    signed_high_multiple = Mux(weight.high_is_negative, ~high_multiple, high_multiple)
    return {
        "low": Mux(low_is_negative, ~Mux(low_is_odd, value, doubled), Mux(low_is_odd, value, 0)),
        "high": Mux(weight.high_is_zero, 0, signed_high_multiple),
        "low_carry": low_is_negative,
        "high_carry": weight.high_is_negative,
    }


def _multiply_in_dsp_blocks(
    m: Module, platform: SynthesisPlatform, pairs: list[tuple[Value, data.View]]
) -> list[Value]:
    products = []
    for index, (value, weight) in enumerate(pairs):
        a = Signal(OPERAND, name=f"booth_value_{index}")
        b = Signal(OPERAND, name=f"booth_weight_{index}")
        product = Signal(PRODUCT, name=f"booth_product_{index}")
        m.d.comb += [a.eq(value), b.eq(_decode_weight(weight))]
        multiplier = platform.make_registered_multiplier(a, b, C(1), product, _LATENCY)
        m.submodules[f"booth_multiplier_{index}"] = multiplier
        products.append(truncate_signed(product, len(value) + _WEIGHT_WIDTH))
    return products


def multiply_recoded(
    m: Module, platform: object, pipeline: Pipeline, pairs: list[tuple[Value, data.View]]
) -> list[tuple[Value, Value]]:
    """Add two stages to `pipeline` that multiply each pair's signed value by its RECODED_WEIGHT.

    Returns `(product, negation_carry)` for each pair. The exact product is
    `product + 4 * negation_carry`; the caller's adder tree adds the carry. A `platform` that has
    spare multipliers uses them instead of LUTs.
    """
    if isinstance(platform, SynthesisPlatform) and platform.has_spare_multipliers:
        pipeline.skip_stages(_LATENCY)
        return [(product, C(0)) for product in _multiply_in_dsp_blocks(m, platform, pairs)]

    partial_products = pipeline.add_stage(
        booth_partial=[_multiply_digits(value, weight) for value, weight in pairs]
    )
    # The high product is shifted left by two, which leaves bit 0 free for the low product's carry.
    products, negation_carries = pipeline.add_stage(
        booth_product=[
            partial["low"] + Cat(partial["low_carry"], 0, partial["high"]).as_signed()
            for partial in partial_products
        ],
        negation_carry=[partial["high_carry"] for partial in partial_products],
    )
    return list(zip(products, negation_carries, strict=True))
