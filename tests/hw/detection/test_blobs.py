"""BlobFinder against the model, with a model of its SDRAM port."""

import numpy as np
import pytest

from striate_hw.detection.blobs import BlobFinder
from striate_model.detection.blobs import propose_blobs
from support.detection_jobs import run_job, run_simulation, store_image
from support.detection_ports import ReadPortModel

WIDTH = 64
HEIGHT = 32
SOURCE = 1000
QUEUE_DEPTH = 26
"""Small enough for a few proposals to stall the job."""
TIMEOUT_CYCLES = 10_000


def make_spotted_image(rng, level):
    """Return spots of several sizes and contrasts."""
    rows, columns = np.indices((HEIGHT >> level, WIDTH >> level))
    image = np.full(rows.shape, 128.0)
    for _ in range(1 + rows.size // 30):
        row, column = rng.uniform(1, np.array(rows.shape) - 2)
        squared_distances = (rows - row) ** 2 + (columns - column) ** 2
        image += rng.uniform(-300, 300) * np.exp(-squared_distances / rng.uniform(2, 8))
    return image.clip(0, 255).astype(np.uint8)


class BlobBench:
    def __init__(self, rng, read_probability):
        self.finder = BlobFinder(WIDTH, HEIGHT, QUEUE_DEPTH)
        self.memory = ReadPortModel(self.finder.read, rng, read_probability)
        self.proposals = []

    async def record_proposals(self, ctx):
        port = self.finder.o
        async for _, _, fires, word in ctx.tick().sample(port.valid & port.ready, port.payload):
            if fires:
                self.proposals.append(word)

    async def find_blobs(self, ctx, image, level):
        """Return the proposals that are in the queue or have left it when `busy` falls."""
        self.proposals.clear()
        store_image(self.memory.words, SOURCE, image)
        await run_job(ctx, self.finder, TIMEOUT_CYCLES, level=level, source=SOURCE)
        assert self.memory.is_idle
        while ctx.get(self.finder.o.valid):
            await ctx.tick()
        await ctx.delay(1e-7)  # so that `record_proposals` has seen the last cycle
        return self.proposals


def test_consecutive_jobs_equal_the_model():
    rng = np.random.default_rng(2)
    bench = BlobBench(rng, read_probability=0.1)

    async def check_levels(ctx):
        ctx.set(bench.finder.o.ready, 1)
        for level in (3, 2, 3):
            images = (make_spotted_image(rng, level) for _ in range(100))
            image = max(images, key=lambda image: len(propose_blobs(image, level)))
            expected = propose_blobs(image, level).tolist()
            assert expected
            assert await bench.find_blobs(ctx, image, level) == expected
        assert await bench.find_blobs(ctx, image, 0) == []

    run_simulation(bench.finder, check_levels, bench.memory.serve_port, bench.record_proposals)


def test_full_queue_stalls_the_job():
    rng = np.random.default_rng(3)
    bench = BlobBench(rng, read_probability=1)
    spots = rng.integers(0, 100, (4, 8)) + 155 * (np.indices((4, 8)).sum(0) % 2)
    image = np.kron(spots, np.ones((4, 4))).astype(np.uint8)
    expected = propose_blobs(image, 1).tolist()
    assert len(expected) > QUEUE_DEPTH + 2

    async def release_output(ctx):
        await ctx.tick().repeat(5000)
        assert ctx.get(bench.finder.busy)
        ctx.set(bench.finder.o.ready, 1)

    async def check_job(ctx):
        assert await bench.find_blobs(ctx, image, 1) == expected

    ports = (bench.memory.serve_port, bench.record_proposals, release_output)
    run_simulation(bench.finder, check_job, *ports)


def test_short_queue_is_rejected():
    with pytest.raises(ValueError, match="queue_depth must be more than 24, not 16"):
        BlobFinder(WIDTH, HEIGHT, 16)
