"""PolarConverter against the model's `compute_vector`."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from striate_hw.detection.polar import LOG_LENGTH_BITS, PolarConverter
from striate_model.detection.geometry import ANGLE_BITS, compute_vector


@pytest.mark.parametrize("angle_step_bits", [0, 5])
def test_vectors_equal_the_model_for_every_angle_and_length(angle_step_bits):
    rng = np.random.default_rng(0)
    log_lengths = rng.permutation(1 << LOG_LENGTH_BITS)
    angles = rng.permutation(1 << ANGLE_BITS)
    converter = PolarConverter(angle_step_bits)
    vectors = []

    async def send_inputs(ctx):
        ctx.set(converter.i.valid, 1)
        for log_length, angle in zip(log_lengths.tolist(), angles.tolist(), strict=True):
            ctx.set(converter.i.payload, {"log_length": log_length, "angle": angle})
            *_, is_valid, vector = await ctx.tick().sample(converter.o.valid, converter.o.payload)
            vectors.append((vector.x, vector.y) if is_valid else None)

    simulator = Simulator(converter)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send_inputs)
    simulator.run()
    x, y = compute_vector(log_lengths, angles >> angle_step_bits << angle_step_bits)
    expected = [None] * converter.LATENCY + list(zip(x, y, strict=True))
    assert vectors == expected[: len(vectors)]
