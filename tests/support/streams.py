"""Drives stream components in Amaranth's simulator, with input gaps and output stalls."""

import random

import pytest
from amaranth.sim import Simulator

SIZE = 32
_IDLE_CHECK_CYCLES = 20

with_backpressure = pytest.mark.parametrize(
    ("gaps", "stalls"),
    [(0, 0), (0.4, 0), (0, 0.7), (0.3, 0.3)],
    ids=["continuous", "gaps", "stalls", "mixed"],
)
"""Parametrises a test with the probabilities per cycle of an input gap and an output stall."""


async def send_items(ctx, port, items, gap_rate=0.0):
    generator = random.Random(1)
    for item in items:
        while generator.random() < gap_rate:
            await ctx.tick()
        ctx.set(port.payload, item)
        ctx.set(port.valid, 1)
        await ctx.tick().until(port.ready)
        ctx.set(port.valid, 0)


async def receive_items(ctx, port, count, stall_rate=0.0):
    """Return `count` items. Checks that a stalled item is stable, and that no extra one follows."""
    generator = random.Random(2)
    items = []
    stalled_payload = None
    while len(items) < count:
        ready = generator.random() >= stall_rate
        ctx.set(port.ready, ready)
        _, _, valid, payload = await ctx.tick().sample(port.valid, port.payload)
        assert stalled_payload is None or (valid and payload == stalled_payload)
        stalled_payload = payload if valid and not ready else None
        if valid and ready:
            items.append(payload)
    ctx.set(port.ready, 0)
    await ctx.tick().repeat(_IDLE_CHECK_CYCLES)
    assert not ctx.get(port.valid)
    return items


def run_testbenches(design, *testbenches, timeout_cycles=60_000, background=None):
    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    if background:
        simulator.add_testbench(background, background=True)
    for testbench in testbenches:
        simulator.add_testbench(testbench)
    # `advance` runs half a cycle, and returns whether a testbench is still running.
    timed_out = all(simulator.advance() for _ in range(2 * timeout_cycles))
    assert not timed_out, f"the testbenches did not finish within {timeout_cycles:,} cycles"


def run_stream(core, items, output_count, gap_rate=0.0, stall_rate=0.0):
    """Send `items` to `core.i`, and return `output_count` items from `core.o`."""
    outputs = []

    async def send_inputs(ctx):
        await send_items(ctx, core.i, items, gap_rate)

    async def receive_outputs(ctx):
        outputs.extend(await receive_items(ctx, core.o, output_count, stall_rate))

    run_testbenches(core, send_inputs, receive_outputs)
    return outputs
