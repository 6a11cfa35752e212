"""ImageLoader against the model, with models of its SDRAM ports."""

import numpy as np
import pytest

from striate_hw.detection.loader import ImageLoader
from striate_model.detection.gradients import CODE_BITS, MAGNITUDE_BITS, count_noisy_pixels
from striate_model.detection.pyramid import LEVEL_COUNT, GradientPyramid
from support.detection_jobs import run_job, run_simulation, store_image
from support.detection_ports import ReadPortModel

WIDTH = 32
HEIGHT = 16
ADDRESSES = (1000, 2000, 3000, 4000, 5000)
TIMEOUT_CYCLES = 10_000
MAX_OVERHEAD_CYCLES = 30


def make_textured_image(rng):
    """Return noise whose amplitude doubles every four columns."""
    return (rng.integers(0, 256, (HEIGHT, WIDTH)) >> 7 - np.arange(WIDTH) // 4).astype(np.uint8)


def make_binary_image(rng):
    return 255 * rng.integers(0, 2, (HEIGHT, WIDTH), np.uint8)


class LoaderBench:
    def __init__(self, rng, read_probability, write_probability):
        self.loader = ImageLoader(WIDTH, HEIGHT)
        self.memory = ReadPortModel(self.loader.read, rng, read_probability)
        self.codes = []
        self._rng = rng
        self._write_probability = write_probability

    async def serve_write_port(self, ctx):
        """Serve a WRITE_PORT that has no FIFO."""
        port = self.loader.write
        signals = (port.command.valid, port.command.payload, port.data.valid, port.data.payload)
        addresses = []
        is_ready = False
        async for _, _, has_command, command, has_word, word in ctx.tick().sample(*signals):
            if is_ready and addresses and has_word:
                self.memory.words[addresses.pop(0)] = word
            elif is_ready and not addresses and has_command:
                addresses += range(command.address, command.address + command.word_count)
            is_ready = self._rng.random() < self._write_probability
            ctx.set(port.command.ready, is_ready and not addresses)
            ctx.set(port.data.ready, is_ready and bool(addresses))
            ctx.set(port.is_idle, not addresses)

    async def record_codes(self, ctx):
        port = self.loader.codes
        async for _, _, is_valid, write in ctx.tick().sample(port.valid, port.payload):
            if is_valid:
                self.codes.append((write.address, write.code))

    async def check_frame(self, ctx, frame):
        """Load every level, and return the cycle count of level 0."""
        pyramid = GradientPyramid(frame)
        expected_words = {}
        self.codes.clear()
        self.memory.words.clear()
        store_image(self.memory.words, ADDRESSES[0], frame)
        cycle_counts = []
        for level in range(LEVEL_COUNT):
            source, destination = ADDRESSES[level : level + 2]
            store_image(expected_words, source, pyramid.images[level])
            settings = {"level": level, "source": source, "destination": destination}
            cycle_counts.append(await run_job(ctx, self.loader, TIMEOUT_CYCLES, **settings))
            assert self.memory.is_idle
            assert not ctx.get(self.loader.write.command.valid | self.loader.write.data.valid)
            assert list(ctx.get(self.loader.noise_counts)) == count_noisy_pixels(frame)
        assert self.memory.words == expected_words
        assert self.codes == list(enumerate(np.concatenate(pyramid.levels, axis=None).tolist()))
        return cycle_counts[0]

    def run_testbench(self, testbench):
        ports = (self.memory.serve_port, self.serve_write_port, self.record_codes)
        run_simulation(self.loader, testbench, *ports)


def test_consecutive_frames_equal_the_model_at_one_pixel_per_cycle():
    rng = np.random.default_rng(0)
    bench = LoaderBench(rng, read_probability=1, write_probability=1)

    async def check_frames(ctx):
        magnitudes = set()
        for frame in (make_textured_image(rng), make_binary_image(rng)):
            cycle_count = await bench.check_frame(ctx, frame)
            assert cycle_count <= (WIDTH + 2) * (HEIGHT + 1) + MAX_OVERHEAD_CYCLES
            magnitudes |= {code >> CODE_BITS - MAGNITUDE_BITS for _, code in bench.codes}
        assert len(magnitudes) == 1 << MAGNITUDE_BITS

    bench.run_testbench(check_frames)


@pytest.mark.parametrize(("read_probability", "write_probability"), [(0.2, 0.5), (1, 0.02)])
def test_slow_ports_lose_no_data(read_probability, write_probability):
    rng = np.random.default_rng(1)
    bench = LoaderBench(rng, read_probability, write_probability)

    async def check_frame(ctx):
        await bench.check_frame(ctx, make_textured_image(rng))

    bench.run_testbench(check_frame)


def test_width_without_whole_words_is_rejected():
    with pytest.raises(ValueError, match="width must be a multiple of 32 from 32 to 320, not 48"):
        ImageLoader(48, HEIGHT)
