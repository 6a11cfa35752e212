"""ReadMultiplexer, with clients that stall."""

import numpy as np
import pytest

from striate_hw.detection.port_multiplexers import ReadMultiplexer
from support.detection_jobs import run_simulation
from support.detection_ports import ReadPortModel

WORD_COUNT = 40
TIMEOUT_CYCLES = 1000
MAX_OVERHEAD_CYCLES = 4


@pytest.mark.parametrize(("word_probability", "ready_probability"), [(1, 1), (1, 0.4), (0.5, 0.5)])
def test_each_client_receives_its_own_words(word_probability, ready_probability):
    rng = np.random.default_rng(0)
    multiplexer = ReadMultiplexer()
    memory = ReadPortModel(multiplexer.shared, rng, word_probability)
    memory.words = dict(enumerate(rng.integers(0, 1 << 32, 3 * WORD_COUNT).tolist()))

    async def read_words(ctx, client, address):
        """Return the words, and the number of cycles from the command to the last one."""
        ctx.set(client.command.payload, {"address": address, "word_count": WORD_COUNT})
        ctx.set(client.command.valid, 1)
        assert ctx.get(client.command.ready)
        await ctx.tick()
        ctx.set(client.command.valid, 0)
        words = []
        for cycle_count in range(TIMEOUT_CYCLES):
            if len(words) == WORD_COUNT:
                ctx.set(client.data.ready, 0)
                return words, cycle_count
            ctx.set(client.data.ready, rng.random() < ready_probability)
            if ctx.get(client.data.valid & client.data.ready):
                words.append(ctx.get(client.data.payload))
            await ctx.tick()
        pytest.fail(f"only {len(words)} words arrived within {TIMEOUT_CYCLES} cycles")

    async def alternate_clients(ctx):
        for index in range(3):
            address = index * WORD_COUNT
            words, cycle_count = await read_words(ctx, multiplexer.clients[index % 2], address)
            assert words == [memory.words[address + offset] for offset in range(WORD_COUNT)]
            if word_probability == ready_probability == 1:
                assert cycle_count <= WORD_COUNT + MAX_OVERHEAD_CYCLES

    run_simulation(multiplexer, alternate_clients, memory.serve_port)
