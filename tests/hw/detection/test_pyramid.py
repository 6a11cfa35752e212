"""GradientPyramid against the model, with small banks so that there are several groups."""

from collections import deque

import numpy as np
import pytest

from striate_hw.detection.pyramid import GradientPyramid
from striate_model.detection import pyramid as model
from striate_model.detection.geometry import POSITION_FRACTION
from striate_model.detection.verification import POSITION_BITS
from support.detection_jobs import run_simulation

WIDTH = 24
HEIGHT = 16
BANK_DEPTH = 32
CLEAR_TIMEOUT_CYCLES = 100
PROBE_LATENCY = 3


def make_request(rng):
    """Return a request near the frame, or one that differs from it in a high bit."""
    x, y = (
        int(rng.integers(-2 << POSITION_FRACTION, size + 2 << POSITION_FRACTION))
        for size in (WIDTH, HEIGHT)
    )
    x, y = (
        position ^ -1 << int(rng.integers(POSITION_BITS)) if rng.random() < 0.05 else position
        for position in (x, y)
    )
    if rng.random() < 0.05:
        x = x % (1 << POSITION_BITS - 2) + (1 << POSITION_BITS - 2)
    return {"x": x, "y": y, "level": int(rng.integers(model.LEVEL_COUNT))}


async def clear_coverage(ctx, core, pyramid):
    pyramid.coverage[:] = False
    ctx.set(core.clear, 1)
    await ctx.tick()
    ctx.set(core.clear, 0)
    for _ in range(CLEAR_TIMEOUT_CYCLES):
        if not ctx.get(core.busy):
            return
        await ctx.tick()
    raise AssertionError(f"clear did not finish within {CLEAR_TIMEOUT_CYCLES} cycles")


async def write_codes(ctx, core, pyramid):
    ctx.set(core.codes.valid, 1)
    for address, code in enumerate(np.concatenate(pyramid.levels, axis=None).tolist()):
        ctx.set(core.codes.payload, {"address": address, "code": code})
        await ctx.tick()
    ctx.set(core.codes.valid, 0)


async def check_samples(ctx, core, pyramid, rng, cycle_count):
    """Send random requests to both ports. Some of port 0's are covers."""
    pending = deque([{}] * core.LATENCY)
    for cycle in range(cycle_count + core.LATENCY):
        for index, expected in pending.popleft().items():
            actual = ctx.get(core.ports[index].sample)
            for name in ("magnitude", "is_visible", "is_covered"):
                assert actual[name] == getattr(expected, name), name
            assert actual.direction == expected.direction or not expected.is_visible

        is_cover = rng.random() < 0.03
        requests = [make_request(rng) for _ in core.ports]
        valids = (rng.random(len(requests)) < 0.9) & (cycle < cycle_count)
        ctx.set(core.cover, is_cover)
        for port, request, is_valid in zip(core.ports, requests, valids, strict=True):
            ctx.set(port.valid, bool(is_valid))
            ctx.set(port.request, request)
        if is_cover and valids[0]:
            pyramid.cover_cells(np.array([requests[0]["x"]]), np.array([requests[0]["y"]]))
            valids[:] = False
        pending.append(
            {index: pyramid.sample_gradients(**requests[index]) for index in np.flatnonzero(valids)}
        )
        await ctx.tick()


async def check_probe(ctx, core, pyramid):
    assert 0 < pyramid.coverage.sum() < pyramid.coverage.size
    for (row, column), expected in np.ndenumerate(pyramid.coverage):
        ctx.set(core.probe, {"column": column, "row": row})
        await ctx.tick().repeat(PROBE_LATENCY)
        assert ctx.get(core.is_probe_covered) == expected


def test_samples_and_coverage_equal_the_model():
    rng = np.random.default_rng(0)
    core = GradientPyramid(WIDTH, HEIGHT, BANK_DEPTH)
    pyramid = model.GradientPyramid(rng.integers(0, 256, (HEIGHT, WIDTH), np.uint8))

    async def check_pyramid(ctx):
        await write_codes(ctx, core, pyramid)
        for cycle_count in (600, 300):
            await clear_coverage(ctx, core, pyramid)
            await check_samples(ctx, core, pyramid, rng, cycle_count)
            await check_probe(ctx, core, pyramid)

    run_simulation(core, check_pyramid)


@pytest.mark.parametrize(
    ("width", "height", "message"),
    [(20, 16, "width must be a multiple of 8"), (24, 248, "height .* to 240, not 248")],
)
def test_invalid_size_is_rejected(width, height, message):
    with pytest.raises(ValueError, match=message):
        GradientPyramid(width, height)
