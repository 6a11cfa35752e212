"""WindowBuffer against padded arrays."""

import random

import numpy as np
import pytest
from amaranth import signed
from numpy.lib.stride_tricks import sliding_window_view

from striate_hw.video.window import WindowBuffer
from striate_model.errors import InputError
from support.streams import run_testbenches, with_backpressure

WIDTH = 9
HEIGHT = 8
FRAME_COUNT = 3


@with_backpressure
@pytest.mark.parametrize(("radius", "border_value"), [(1, -3), (2, None)])
def test_windows_equal_those_of_the_padded_frames(radius, border_value, gaps, stalls):
    buffer = WindowBuffer(signed(6), WIDTH, HEIGHT, radius, sideband_shape=5)
    generator = np.random.default_rng(radius)
    frames = generator.integers(-32, 32, (FRAME_COUNT, HEIGHT, WIDTH))
    sidebands = generator.integers(0, 32, frames.size).tolist()
    items = list(zip(frames.ravel().tolist(), sidebands, strict=True))
    outputs = []
    output_cycles = []

    async def transfer_frames(ctx):
        ctx.set(buffer.is_border_constant, border_value is not None)
        ctx.set(buffer.border_value, border_value or 0)
        traffic = random.Random(0)
        input_count = 0
        cycle = 0
        while len(outputs) < len(items):
            pixel, sideband = items[input_count % len(items)]
            is_offered = input_count < len(items) and traffic.random() >= gaps
            ctx.set(buffer.i.payload, {"pixel": pixel, "sideband": sideband})
            ctx.set(buffer.i.valid, is_offered)
            ctx.set(buffer.has_credit, traffic.random() >= stalls)
            _, _, is_ready, is_valid, output = await ctx.tick().sample(
                buffer.i.ready, buffer.o.valid, buffer.o.payload
            )
            input_count += is_offered and is_ready
            cycle += 1
            if is_valid:
                outputs.append(output)
                output_cycles.append(cycle)

    run_testbenches(buffer, transfer_frames, timeout_cycles=2000)
    side = 2 * radius + 1
    border = {"mode": "edge"} if border_value is None else {"constant_values": border_value}
    padded = np.pad(frames, ((0, 0), (radius, radius), (radius, radius)), **border)
    expected = sliding_window_view(padded, (side, side), (1, 2)).reshape(-1, side, side)
    actual = [[[row[x] for x in range(side)] for row in output.window] for output in outputs]
    assert actual == expected.tolist()
    assert [output.sideband for output in outputs] == sidebands
    if not gaps and not stalls:
        first_cycle = radius * WIDTH + buffer.latency + 1
        assert output_cycles == list(range(first_cycle, first_cycle + len(items)))


@pytest.mark.parametrize(
    ("width", "height", "radius", "message"),
    [(8, 8, 0, "radius must be at least 1"), (7, 8, 1, "at least 8"), (20, 9, 9, "at least 10")],
)
def test_invalid_parameters_are_rejected(width, height, radius, message):
    with pytest.raises(InputError, match=message):
        WindowBuffer(8, width, height, radius)
