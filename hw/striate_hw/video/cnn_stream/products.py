"""A sum of products with constant weights, some in hardware multipliers and the rest in LUTs.

A weight for LUTs is recoded as radix-4 digits from -2 to 1, so that each bit of a partial product
is a function of four inputs. The most significant digit has three bits, and can also be 2.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth import C, Cat, Module, Mux, Value, signed
from amaranth.lib import data
from amaranth.utils import ceil_log2

from striate_model.video.cnn_stream import TAP_COUNT

from ...dsp.arithmetic import truncate_signed
from ...dsp.products import PRODUCT_LATENCY, add_products
from .layouts import make_pipeline

_DIGIT_WIDTH = 2


@dataclass(frozen=True)
class WeightFormat:
    """The nine weights of a kernel. The first `multiplier_count` are not recoded."""

    width: int
    """The width of a signed weight before recoding, an even number."""
    multiplier_count: int

    @property
    def layout(self) -> data.StructLayout:
        return data.StructLayout(
            {
                f"tap_{index}": signed(self.width + (index >= self.multiplier_count))
                for index in range(TAP_COUNT)
            }
        )

    @property
    def latency(self) -> int:
        """The number of levels of the adder tree, which does not depend on `multiplier_count`."""
        return int(ceil_log2(TAP_COUNT * self.width // _DIGIT_WIDTH + 1))

    def encode_weights(self, weights: Sequence[Value]) -> Value:
        """Return the signed `weights` in the format `layout`."""
        # The addition offsets each low digit by 2, and the XOR converts it to two's complement.
        offset = sum(2 << shift for shift in range(0, self.width - _DIGIT_WIDTH, _DIGIT_WIDTH))
        recoded = [(weight + offset ^ offset)[: self.width + 1] for weight in weights]
        return Cat(*weights[: self.multiplier_count], *recoded[self.multiplier_count :])


@dataclass(frozen=True)
class _Term:
    """An operand of the adder tree, equal to `(value + carry) << shift`."""

    value: Value
    bound: int
    """`value` is from `-bound` to `bound - 1`."""
    shift: int = 0
    carry: Value | None = None
    """Completes a negation by inversion. It is constant, so it needs no pipeline registers."""


def _list_partial_products(value: Value, recoded_weight: Value) -> list[_Term]:
    top_shift = len(recoded_weight) - _DIGIT_WIDTH - 1
    terms = []
    for shift in range(0, top_shift + 1, _DIGIT_WIDTH):
        digit = recoded_weight[shift : None if shift == top_shift else shift + _DIGIT_WIDTH]
        is_negative = digit[-1]
        multiple = Mux(digit[0], value, Mux(digit[1], value.shift_left(1), 0))
        product = (multiple ^ is_negative.replicate(len(multiple)))[: len(multiple)].as_signed()
        terms.append(_Term(product, 1 << len(value), shift, is_negative))
    return terms


def _add_terms(low: _Term, high: _Term) -> _Term:
    """Add two terms in one carry chain, whose carry input takes one of their carries."""
    distance = high.shift - low.shift
    carry_in, remaining_carry = high.carry, low.carry
    if carry_in is None and distance == 0:
        carry_in, remaining_carry = remaining_carry, None
    aligned_low = low.value.shift_right(distance)
    if carry_in is None:
        total = aligned_low + high.value
    else:
        extended_total = Cat(1, aligned_low).as_signed() + Cat(carry_in, high.value).as_signed()
        total = extended_total.shift_right(1)
    bound = low.bound + (high.bound << distance)
    value = truncate_signed(Cat(low.value[:distance], total), ceil_log2(bound) + 1)
    return _Term(value, bound, low.shift, remaining_carry)


def add_weighted_sum(
    m: Module,
    platform: object,
    valid: Value,
    values: Sequence[Value],
    weights: data.View,
    weight_format: WeightFormat,
) -> Value:
    """Return the exact sum of `values` times `weights`, after `weight_format.latency` cycles."""
    pairs = [(value, weights[f"tap_{index}"]) for index, value in enumerate(values)]
    multiplier_pairs = pairs[: weight_format.multiplier_count]
    terms = [
        term for pair in pairs[len(multiplier_pairs) :] for term in _list_partial_products(*pair)
    ]
    # These terms have no carry, so the tree has an adder for every carry.
    product_terms = [_Term(C(0, signed(1)), 1)]
    if multiplier_pairs:
        multiplier_pipeline = make_pipeline(m, valid, "multiplier")
        products = add_products(m, platform, multiplier_pipeline, "product", multiplier_pairs)
        product_terms = [_Term(product, (1 << len(product) - 2) + 1) for product in products]

    pipeline = make_pipeline(m, valid, "tree")
    while pipeline.latency < weight_format.latency:
        if pipeline.latency == PRODUCT_LATENCY:
            terms = product_terms + terms
        terms.sort(key=lambda term: term.shift)
        sums = [_add_terms(*pair) for pair in zip(terms[::2], terms[1::2], strict=False)]
        sums += terms[2 * len(sums) :]
        registers = pipeline.add_stage(sum=[term.value for term in sums])
        terms = [replace(term, value=value) for term, value in zip(sums, registers, strict=True)]
    (total,) = terms
    return total.value
