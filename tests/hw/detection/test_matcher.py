"""The matcher against its integer model."""

import random
from collections import deque

import numpy as np

from striate_hw.detection.matcher import AnchorMatcher
from striate_model.detection.descriptor import DESCRIPTOR_SHAPE, HARMONIC_COUNT, MAX_VALUE
from striate_model.detection.matcher import (
    MATCHES_PER_DESCRIPTOR,
    MAX_CORRELATION,
    match_descriptors,
    pack_anchors,
    select_pairs,
)
from striate_model.detection.words import ANCHOR_HEADER, MATCH, PROPOSAL, pack_words, unpack_words
from support.streams import run_testbenches

SOURCE = 0x12345
COMMAND_WORDS = 64
LOG_RADII = np.array([60, 70, 61, 127, 48, 80])
MAX_OVERHEAD_CYCLES = 310


async def write_descriptors(ctx, core, descriptors):
    for index, harmonic, lane in np.ndindex(descriptors.shape[:-1]):
        real, imag = descriptors[index, harmonic, lane].tolist()
        write = {"index": index, "harmonic": harmonic, "lane": lane, "go": 1}
        write |= {"log_radius": int(LOG_RADII[index]), "value": {"real": real, "imag": imag}}
        ctx.set(core.descriptor_write, write)
        await ctx.tick()
    ctx.set(core.descriptor_write, {})


async def run_job(ctx, core, anchor_words, descriptor_count, gap_rate):
    """Serve the job's SDRAM port until `busy` falls, and return the cycle count."""
    generator = random.Random(1)
    memory = core.memory
    settings = [core.source, core.anchor_count, core.descriptor_count, core.start]
    values = [SOURCE, len(anchor_words), descriptor_count, 1]
    for signal, value in zip(settings, values, strict=True):
        ctx.set(signal, value)
    await ctx.tick()
    for signal in settings:
        ctx.set(signal, 0)

    addresses = deque()
    cycle_count = 0
    while ctx.get(core.busy):
        accepts_command = generator.random() >= gap_rate
        has_word = bool(addresses) and generator.random() >= gap_rate
        ctx.set(memory.command.ready, accepts_command)
        ctx.set(memory.data.valid, has_word)
        word = anchor_words.flat[addresses[0] - SOURCE] if has_word else generator.getrandbits(32)
        ctx.set(memory.data.payload, int(word))
        _, _, has_command, command, accepts_word = await ctx.tick().sample(
            memory.command.valid, memory.command.payload, memory.data.ready
        )
        if has_word and accepts_word:
            addresses.popleft()
        if has_command and accepts_command:
            assert 1 <= command.word_count <= COMMAND_WORDS
            addresses.extend(range(command.address, command.address + command.word_count))
        cycle_count += 1
    assert not addresses
    assert not ctx.get(memory.command.valid | memory.data.ready)
    return cycle_count


async def read_matches(ctx, core, descriptor_count):
    matches = np.zeros((descriptor_count, MATCHES_PER_DESCRIPTOR), np.int64)
    for descriptor, rank in np.ndindex(matches.shape):
        ctx.set(core.match_descriptor, descriptor)
        ctx.set(core.match_rank, rank)
        await ctx.tick().repeat(core.MATCH_LATENCY)
        matches[descriptor, rank] = ctx.get(core.match.as_value())
    return matches


def test_matches_equal_the_model_in_consecutive_jobs():
    generator = np.random.default_rng(0)
    core = AnchorMatcher(COMMAND_WORDS)
    proposals = pack_words(PROPOSAL, log_radius=LOG_RADII)
    descriptors = generator.integers(-MAX_VALUE, MAX_VALUE + 1, (len(LOG_RADII), *DESCRIPTOR_SHAPE))
    descriptors[0] = MAX_VALUE
    descriptors[4] = 0
    anchors = generator.integers(-MAX_VALUE, MAX_VALUE + 1, (9, *DESCRIPTOR_SHAPE))
    anchors[1:4] = np.reshape([[1, 1], [-1, -1], [1, -1]], (3, 1, 1, 2)) * MAX_VALUE
    anchors[7] = anchors[5]
    headers = pack_words(
        ANCHOR_HEADER,
        min_log_radius=[0, 0, 0, 48, 100, 0, 61, 0, 60],
        max_log_radius=[127, 127, 127, 80, 90, 127, 79, 127, 60],
    )

    async def check_job(ctx, selection, descriptor_count, gap_rate):
        """Check the matches; return them, and the number of cycles that no pair occupies."""
        job_proposals = proposals[:descriptor_count]
        words = pack_anchors(headers[selection], anchors[selection])
        cycle_count = await run_job(ctx, core, words, descriptor_count, gap_rate)
        expected = match_descriptors(
            job_proposals, descriptors[:descriptor_count], headers[selection], anchors[selection]
        )
        np.testing.assert_array_equal(await read_matches(ctx, core, descriptor_count), expected)
        pair_count = select_pairs(job_proposals, headers[selection]).sum()
        return expected, cycle_count - HARMONIC_COUNT * pair_count

    async def run_jobs(ctx):
        await write_descriptors(ctx, core, descriptors)
        matches, overhead_cycles = await check_job(ctx, [0, 1, 2, 3, 5, 7, 6], len(LOG_RADII), 0)
        assert unpack_words(MATCH, matches)["correlation"].max() == MAX_CORRELATION
        assert overhead_cycles <= MAX_OVERHEAD_CYCLES
        await check_job(ctx, [8, 4, 6, 2, 0, 4], 5, 0.4)
        # Both banks are loaded while the table is cleared, so one descriptor's pairs are adjacent.
        await check_job(ctx, [0, 1], 1, 0)

    run_testbenches(core, run_jobs, timeout_cycles=4000)
