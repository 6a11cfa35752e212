"""Products in a pipeline, which use the registers of the platform's DSP blocks if it has them."""

from collections.abc import Sequence

from amaranth import C, Module, Signal, Value

from ..platform import SynthesisPlatform
from ..stream.pipeline import Pipeline
from .multipliers import OPERAND, PRODUCT

PRODUCT_LATENCY = 2


def add_products(
    m: Module,
    platform: object,
    pipeline: Pipeline,
    name: str,
    operands: Sequence[tuple[Value, Value]],
) -> list[Value]:
    """Add PRODUCT_LATENCY stages to a pipeline that never stalls, and return each pair's product.

    Each operand must fit OPERAND. A product is undefined while `pipeline.valid` is low.
    """
    for pair in operands:
        for operand in pair:
            if len(operand) + (not operand.shape().signed) > OPERAND.width:
                raise ValueError(f"operands of {name} must fit {OPERAND}, not {operand.shape()}")

    if not isinstance(platform, SynthesisPlatform) or platform.dsp_stage_count < PRODUCT_LATENCY:
        registers = pipeline.add_stage(**{f"{name}_operand": operands})
        return list(pipeline.add_stage(**{name: [a * b for a, b in registers]}))

    products = []
    for index, (a, b) in enumerate(operands):
        extended_a = Signal(OPERAND, name=f"{name}_{index}_a")
        extended_b = Signal(OPERAND, name=f"{name}_{index}_b")
        full_product = Signal(PRODUCT, name=f"{name}_{index}_full")
        product = Signal((a * b).shape(), name=f"{name}_{index}")
        m.submodules[f"{name}_{index}_multiplier"] = platform.make_registered_multiplier(
            extended_a, extended_b, C(1), full_product, PRODUCT_LATENCY
        )
        m.d.comb += [
            extended_a.eq(a),
            extended_b.eq(b),
            product.eq(full_product),
        ]
        products.append(product)
    pipeline.skip_stages(PRODUCT_LATENCY)
    return products
