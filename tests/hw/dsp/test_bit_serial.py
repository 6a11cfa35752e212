from math import isqrt

import numpy as np
import pytest

from striate_hw.dsp.bit_serial import SerialDivider, SerialMultiplier, SerialSquareRoot
from support.streams import run_testbenches

A_WIDTH = 21
B_WIDTH = 9
FRACTION_BITS = 5
MAX_A = 2**A_WIDTH - 1
MAX_B = 2**B_WIDTH - 1
OPERAND_PAIRS = [
    (0, 1),
    (MAX_A, 1),
    (MAX_A, MAX_B),
    (1, MAX_B),
    *np.random.default_rng(0).integers(1, [MAX_A + 1, MAX_B + 1], (30, 2)).tolist(),
]


@pytest.mark.parametrize(
    ("make_unit", "compute_expected"),
    [
        (lambda: SerialMultiplier(A_WIDTH, B_WIDTH), lambda a, b: a * b),
        (lambda: SerialDivider(A_WIDTH, B_WIDTH), lambda a, b: a // b),
        (
            lambda: SerialSquareRoot(A_WIDTH, FRACTION_BITS),
            lambda a, b: isqrt(a << 2 * FRACTION_BITS),
        ),
    ],
    ids=["multiplier", "divider", "square_root"],
)
def test_result_is_exact_after_the_stated_latency(make_unit, compute_expected):
    unit = make_unit()

    async def check_operations(ctx):
        for a, b in OPERAND_PAIRS:
            ctx.set(unit.a, a)
            ctx.set(unit.b, b)
            ctx.set(unit.start, 1)
            await ctx.tick()
            ctx.set(unit.start, 0)
            await ctx.tick().repeat(unit.latency - 1)
            assert ctx.get(unit.busy)
            await ctx.tick()
            assert not ctx.get(unit.busy)
            assert ctx.get(unit.result) == compute_expected(a, b)

    run_testbenches(unit, check_operations)
