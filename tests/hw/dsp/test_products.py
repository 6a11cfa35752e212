"""Pipelined products, both inferred and in a platform's DSP blocks."""

import pytest
from amaranth import C, Module, Signal, signed

from striate_hw.dsp.products import PRODUCT_LATENCY, add_products
from striate_hw.platform import SynthesisPlatform
from striate_hw.stream.delay import add_delay
from striate_hw.stream.pipeline import Pipeline
from support.streams import run_testbenches


class DspPlatform(SynthesisPlatform):
    dsp_stage_count = 2

    @staticmethod
    def make_registered_multiplier(a, b, load_b, product, stages):
        m = Module()
        m.d.comb += product.eq(add_delay(m, a * b * load_b, stages, "product"))
        return m


@pytest.mark.parametrize("platform", [None, DspPlatform()], ids=["inferred", "instantiated"])
def test_products_have_the_same_value_and_latency(platform):
    m = Module()
    a = Signal(signed(18))
    b = Signal(17)
    pipeline = Pipeline(m, C(1))
    products = add_products(m, platform, pipeline, "product", [(a, b), (b, b)])
    assert pipeline.latency == PRODUCT_LATENCY

    async def check_products(ctx):
        for first, second in [(-(2**17), 2**17 - 1), (2**17 - 1, 3), (-1, 1)]:
            ctx.set(a, first)
            ctx.set(b, second)
            await ctx.tick()
            ctx.set(b, 0)
            await ctx.tick().repeat(PRODUCT_LATENCY - 1)
            assert [ctx.get(product) for product in products] == [first * second, second**2]

    run_testbenches(m, check_products)


def test_an_operand_that_is_too_wide_is_rejected():
    m = Module()
    with pytest.raises(ValueError, match=r"must fit signed\(18\), not unsigned\(18\)"):
        add_products(m, None, Pipeline(m, C(1)), "product", [(C(0, 18), C(1))])
