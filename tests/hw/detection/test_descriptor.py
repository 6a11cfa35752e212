"""The describer against its integer model."""

from collections import deque

import numpy as np

from striate_hw.detection.descriptor import Describer
from striate_hw.detection.ports import SAMPLE_LATENCY
from striate_model.detection.descriptor import (
    DESCRIPTOR_SHAPE,
    MAX_VALUE,
    MIN_SUM,
    compute_harmonics,
    quantise_descriptors,
)
from striate_model.detection.gradients import DIRECTION_BITS, MAGNITUDE_BITS
from striate_model.detection.pyramid import Samples
from striate_model.detection.words import PROPOSAL, WEIGHTS, pack_words, unpack_words
from support.streams import run_testbenches

MAX_MAGNITUDE = (1 << MAGNITUDE_BITS) - 1
MAX_CYCLES_PER_PROPOSAL = 1050


class SyntheticPyramid:
    """Random samples, except that almost all are 0 near the origin, and constant for a large y."""

    def sample_gradients(self, x, y, level):
        noise = (x * 7919 + y * 104_729 + level * 31) ** 2 % 65_521
        is_faint = (y >= 0) & (y < 1500) & (x >= 0) & (x < 1500)
        is_constant = y > 14_000
        direction = np.where(is_constant, 2, noise % (1 << DIRECTION_BITS))
        magnitude = np.where(is_constant, MAX_MAGNITUDE, noise >> 8 & MAX_MAGNITUDE)
        magnitude = np.where(is_faint, (y == 768) & (x > 768) & (x < 860), magnitude)
        return Samples(direction, magnitude, True, False)


def test_descriptors_equal_the_model():
    core = Describer()
    pyramid = SyntheticPyramid()
    weight_column = np.linspace(0, WEIGHTS.fields[0].maximum, MAX_MAGNITUDE + 1).astype(np.int64)
    proposals = pack_words(PROPOSAL, x=[1023, 300, 24], y=[200, 511, 24], log_radius=[127, 70, 48])
    indices = [63, 0, 21]
    harmonics = compute_harmonics(pyramid, proposals, pack_words(WEIGHTS, descriptor=weight_column))
    expected = quantise_descriptors(harmonics)
    assert 0 < abs(harmonics[2]).sum() < MIN_SUM
    assert abs(harmonics[1]).max() > 2**14
    assert (expected.min(), expected.max()) == (-MAX_VALUE, MAX_VALUE)
    actual = {index: np.full(DESCRIPTOR_SHAPE, 99) for index in indices}
    log_radii = {}

    async def serve_ports(ctx):
        samples = deque([{}] * (SAMPLE_LATENCY - 1))
        await ctx.tick().until(core.start)
        while ctx.get(core.busy) or ctx.get(core.start):
            _, _, request, write = await ctx.tick().sample(
                core.pyramid.request, core.descriptor_write
            )
            sample = pyramid.sample_gradients(request.x, request.y, request.level)
            samples.append({"direction": int(sample.direction), "magnitude": int(sample.magnitude)})
            ctx.set(core.pyramid.sample, samples.popleft())
            if write.go:
                actual[write.index][write.harmonic, write.lane] = write.value.real, write.value.imag
                log_radii[write.index] = write.log_radius

    async def send_proposals(ctx):
        for magnitude, weight in enumerate(weight_column.tolist()):
            row = {"weights": {"descriptor": weight}, "magnitude": magnitude, "go": 1}
            ctx.set(core.weight_write, row)
            await ctx.tick()
        ctx.set(core.weight_write, {})
        for index, proposal, gap_cycles in zip(indices, proposals, [0, 13, 0], strict=True):
            ctx.set(core.proposal.as_value(), int(proposal))
            ctx.set(core.index, index)
            ctx.set(core.start, 1)
            await ctx.tick()
            for signal in (core.start, core.index, core.proposal.as_value()):
                ctx.set(signal, 0)
            cycle_count = 1
            while not ctx.get(core.ready):
                await ctx.tick()
                cycle_count += 1
            assert cycle_count <= MAX_CYCLES_PER_PROPOSAL
            for _ in range(gap_cycles):
                await ctx.tick()

    run_testbenches(core, serve_ports, send_proposals, timeout_cycles=4000)
    np.testing.assert_array_equal([actual[index] for index in indices], expected)
    expected_radii = unpack_words(PROPOSAL, proposals)["log_radius"]
    assert log_radii == dict(zip(indices, expected_radii, strict=True))
