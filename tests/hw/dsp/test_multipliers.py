import numpy as np
import pytest
from amaranth import C, Cat, Fragment, Module, Signal, Value, signed

from striate_boards.ecp5 import Ecp5
from striate_boards.ecp5_models import add_multiplier_model
from striate_hw.dsp import booth
from striate_hw.dsp.multipliers import MultiplierArray
from striate_hw.memory.tile_port import flatten_rows
from striate_hw.stream.pipeline import Pipeline
from striate_model.fixed import sign_extend
from support.streams import run_testbenches

OUTPUT_TRANSFORM = np.array([[2, 1, 1, 0], [0, 1, -1, -2]])


class ModelledEcp5(Ecp5):
    """Replaces each MULT18X18D by its behavioural model."""

    @staticmethod
    def make_registered_multiplier(*buses):
        cell, m = Ecp5.make_registered_multiplier(*buses), Module()
        pins = {name: Value.cast(value) for name, (value, _) in cell.ports.items()}
        add_multiplier_model(m, cell.parameters, pins)
        return m


@pytest.mark.parametrize("platform", [None, ModelledEcp5], ids=["portable", "ecp5"])
@pytest.mark.parametrize(("square", "constant"), [(0, -123_456), (1, 0)])
def test_sums_and_latencies_while_new_weights_are_shifted_in(platform, square, constant):
    array, random = MultiplierArray(1), np.random.default_rng(0)
    port, cycle_count = array.port, 16 * 5
    operands = random.integers(-(2**17), 2**17, (cycle_count, 4, 4))
    weight_inputs = 4 * random.integers(-(2**15), 2**15, cycle_count)
    operands[16], weight_inputs[:2] = -(2**17), -(2**17)
    actual = []

    async def run_bench(ctx):
        for signal, value in ((port.enable, 1), (port.square, square), (port.constant, constant)):
            ctx.set(signal, value)
        for cycle in range(cycle_count):
            for lane, operand in zip(port.operands[0], operands[cycle].flat, strict=True):
                ctx.set(lane, int(operand))
            ctx.set(Cat(port.shift[0], port.swap), 1 + 2 * (cycle % 16 == 0))
            ctx.set(port.weight, int(weight_inputs[cycle]))
            outputs = (port.last_row[0], port.last_column, flatten_rows(port.sums[0]))
            actual.append([[ctx.get(value) for value in output] for output in outputs])
            await ctx.tick()

    run_testbenches(Fragment.get(array, platform), run_bench)
    for cycle in range(16, cycle_count - max(array.LATENCIES)):
        weights = weight_inputs[cycle - cycle % 16 - 16 :][:16].reshape(4, 4).copy()
        weights[3, 3] = operands[cycle, 3, 3] if square else weight_inputs[cycle - 1]
        products = operands[cycle] * weights
        row, column, sums = (
            actual[cycle + latency][i] for i, latency in enumerate(array.LATENCIES)
        )
        assert (
            sums
            == sign_extend(
                (OUTPUT_TRANSFORM @ products @ OUTPUT_TRANSFORM.T).ravel() // 4 + constant, 32
            ).tolist()
        )
        if not constant:
            assert sign_extend(np.array(row), 32).tolist() == sign_extend(products[3], 32).tolist()
            assert row[3] == products[3, 3]
            assert column == [sign_extend(OUTPUT_TRANSFORM[0] @ products[:, 3] // 2, 32)]


def test_booth_products_are_exact_for_every_weight():
    m = Module()
    value = Signal(signed(5))
    weight = Signal(signed(4))
    recoded = Signal(booth.RECODED_WEIGHT)
    m.d.comb += recoded.eq(booth.recode_weight(weight))
    ((product, negation_carry),) = booth.multiply_recoded(
        m, None, Pipeline(m, C(1)), [(value, recoded)]
    )

    async def run_bench(ctx):
        for a in range(-16, 16):
            for b in range(-8, 8):
                ctx.set(value, a)
                ctx.set(weight, b)
                await ctx.tick().repeat(2)
                assert ctx.get(product) + 4 * ctx.get(negation_carry) == a * b

    run_testbenches(m, run_bench)
