"""The video input, with small frames and a model of its SDRAM ports."""

from collections import deque

import numpy as np
import pytest
from amaranth import Cat, ClockDomain, Module
from amaranth.sim import Simulator

from striate_hw.camera.capture import Capture
from striate_hw.camera.scaler import Scaler
from striate_model.camera import frame_buffer
from striate_model.camera.scaler import scale_frame
from striate_model.detection.geometry import halve_image

WIDTH = 40
HEIGHT = 10
BLANK_CYCLES = 4
END_TIMEOUT_CYCLES = 20
FIFO_DEPTH = 48
BLANK = 0
VSYNC = 1
HREF = 2


def make_lines(seed):
    return np.random.default_rng(seed).integers(0, 256, (HEIGHT, 2 * WIDTH), np.uint8)


class WritePortModel:
    """A WRITE_PORT that writes one word per cycle to `memory`, unless `is_stalled`."""

    def __init__(self, port, memory):
        self.port = port
        self.memory = memory
        self.words = deque()
        self.addresses = deque()
        self.is_stalled = False

    async def serve_port(self, ctx):
        port = self.port
        controls = Cat(port.command.ready, port.data.ready, port.is_idle)
        signals = (port.command.valid, port.command.payload, port.data.valid, port.data.payload)
        is_idle = has_space = False
        async for _, _, has_command, command, has_word, word in ctx.tick().sample(*signals):
            if self.addresses and self.words and not self.is_stalled:
                self.memory[self.addresses.popleft()] = self.words.popleft()
            if has_command and is_idle:
                assert command.word_count > 0
                self.addresses += range(command.address, command.address + command.word_count)
            if has_word and has_space:
                self.words.append(word)
            previous_state = (is_idle, has_space)
            is_idle = not self.addresses
            has_space = len(self.words) < FIFO_DEPTH
            if (is_idle, has_space) != previous_state:
                ctx.set(controls, is_idle | has_space << 1 | is_idle << 2)


class CaptureBench:
    """Records each pulse in `events`: "dropped", or a buffer's index and contents at that time."""

    def __init__(self):
        self.capture = Capture(WIDTH, HEIGHT, END_TIMEOUT_CYCLES)
        self.sensor_domain = ClockDomain("sensor")
        self.memory = {}
        self.frame_port = WritePortModel(self.capture.frame_port, self.memory)
        self.scaled_port = WritePortModel(self.capture.scaled_port, self.memory)
        self.half_port = WritePortModel(self.capture.half_port, self.memory)
        self.ports = (self.frame_port, self.scaled_port, self.half_port)
        self.events = []

    async def send_samples(self, ctx, samples):
        sensor = self.capture.sensor
        pins = Cat(sensor.vsync, sensor.href, sensor.data)
        for sample in samples:
            ctx.set(pins, sample)
            await ctx.tick("sensor")

    async def send_lines(self, ctx, lines):
        for line in lines:
            samples = [HREF | int(byte) << 2 for byte in line]
            await self.send_samples(ctx, samples + [BLANK] * BLANK_CYCLES)

    async def send_frame(self, ctx, lines):
        await self.send_samples(ctx, [VSYNC] * 3 + [BLANK] * 3)
        await self.send_lines(ctx, lines)
        await self.send_samples(ctx, [BLANK] * 16)

    def read_bytes(self, buffer_index, offset, byte_count):
        start = (
            frame_buffer.FIRST_BUFFER_ADDRESS + buffer_index * frame_buffer.BUFFER_BYTES + offset
        )
        words = [self.memory.get(start // 4 + index, 0) for index in range(byte_count // 4)]
        return np.array(words, "<u4").tobytes()

    async def record_events(self, ctx):
        capture = self.capture
        pixel_count = WIDTH * HEIGHT
        regions = (
            (frame_buffer.FRAME_OFFSET, 2 * pixel_count),
            (frame_buffer.LUMA_OFFSET, pixel_count * 4 // 25),
            (frame_buffer.CHROMA_OFFSET, pixel_count // 50),
            (frame_buffer.HALF_OFFSET, pixel_count // 4),
        )
        signals = (capture.frame_done, capture.frame_dropped, capture.buffer_index)
        async for _, _, is_done, is_dropped, index in ctx.tick().sample(*signals):
            if is_done:
                self.events.append(
                    (index, *(self.read_bytes(index, *region) for region in regions))
                )
            if is_dropped:
                self.events.append("dropped")

    def run_testbench(self, testbench):
        async def enable_and_run(ctx):
            ctx.set(self.capture.enable, 1)
            await testbench(ctx)

        m = Module()
        m.domains.sensor = self.sensor_domain
        m.submodules.capture = self.capture
        simulator = Simulator(m)
        simulator.add_clock(1e-6)
        simulator.add_clock(2.1e-6, domain="sensor")
        for port in self.ports:
            simulator.add_process(port.serve_port)
        simulator.add_process(self.record_events)
        simulator.add_testbench(enable_and_run)
        simulator.run()
        for port in self.ports:
            assert (len(port.words), len(port.addresses)) == (0, 0)
        return self.events


def make_done_event(buffer_index, lines):
    scaled = scale_frame(np.vstack([lines, lines]))  # The model needs at least 20 lines.
    luma, chroma = (np.split(image, 2)[0] for image in (scaled.luma, scaled.chroma))
    images = (lines, luma, chroma, halve_image(lines[:, ::2]))
    return (buffer_index, *(image.tobytes() for image in images))


def test_frames_equal_the_model_and_fill_the_buffers_that_are_not_reserved():
    reserved_masks = (0b0000, 0b0100, 0b0000, 0b1111, 0b0000)
    frames = [make_lines(seed) for seed in range(len(reserved_masks))]
    frames[1][:] = 255
    bench = CaptureBench()

    async def send_frames(ctx):
        for mask, lines in zip(reserved_masks, frames, strict=True):
            ctx.set(bench.capture.reserved_buffers, mask)
            await bench.send_frame(ctx, lines)

    expected = list(map(make_done_event, (0, 1, 3, 0, 0), frames, strict=True))
    assert bench.run_testbench(send_frames) == expected


def test_malformed_frames_are_dropped_and_keep_the_buffer():
    lines = make_lines(0)
    other = list(make_lines(1))
    malformed_frames = {
        "short line": [*other[:2], other[2][:-1], other[3]],
        "long line": [other[0], [*other[1], 7], other[2]],
        "HREF glitch": [other[0][:1], other[1]],
        "short last line": [*other[:-1], other[-1][:-3]],
        "long last line": [*other[:-1], [*other[-1], 7]],
        "extra line": [*other, other[0]],
        "missing line": other[:-1],
    }
    bench = CaptureBench()

    async def send_frames(ctx):
        for malformed_lines in malformed_frames.values():
            await bench.send_frame(ctx, malformed_lines)
        await bench.send_frame(ctx, lines)

    assert bench.run_testbench(send_frames) == [
        *["dropped"] * len(malformed_frames),
        make_done_event(0, lines),
    ]


def test_capture_recovers_from_interruptions_in_mid_line():
    lines = make_lines(0)
    other = make_lines(1)
    bench = CaptureBench()

    async def send_partial_frame(ctx):
        await bench.send_frame(ctx, other[:2])
        await bench.send_samples(ctx, [HREF] * 23)

    async def send_frames(ctx):
        await bench.send_lines(ctx, other[:3])  # no VSYNC yet
        await send_partial_frame(ctx)
        ctx.set(bench.capture.enable, 0)
        await bench.send_frame(ctx, other[:1])
        ctx.set(bench.capture.enable, 1)
        await bench.send_lines(ctx, other[:3])
        assert bench.events == []

        await send_partial_frame(ctx)
        ctx.set(bench.sensor_domain.rst, 1)
        await bench.send_samples(ctx, [BLANK] * 5)
        ctx.set(bench.sensor_domain.rst, 0)
        await send_partial_frame(ctx)
        await bench.send_samples(ctx, [VSYNC])  # with no blanking on either side
        await bench.send_lines(ctx, lines)
        await bench.send_samples(ctx, [BLANK] * 16)

    assert bench.run_testbench(send_frames) == ["dropped", "dropped", make_done_event(0, lines)]


@pytest.mark.parametrize(
    "port_name", ["frame_port", "half_port", pytest.param("scaled_port", marks=pytest.mark.slow)]
)
def test_stall_delays_frame_done_and_overflow_drops_the_frame(port_name):
    frames = [make_lines(seed) for seed in range(3)]
    bench = CaptureBench()
    port = getattr(bench, port_name)

    async def send_frames(ctx):
        await bench.send_frame(ctx, frames[0][:-1])
        port.is_stalled = True
        await bench.send_lines(ctx, frames[0][-1:])
        await bench.send_samples(ctx, [BLANK] * 50)
        assert bench.events == []
        port.is_stalled = False
        await bench.send_samples(ctx, [BLANK] * 16)

        port.is_stalled = True
        await bench.send_frame(ctx, frames[1])
        assert bench.events[1:] == ["dropped"]
        port.is_stalled = False
        await bench.send_frame(ctx, frames[2])

    assert bench.run_testbench(send_frames) == [
        make_done_event(0, frames[0]),
        "dropped",
        make_done_event(1, frames[2]),
    ]


def test_stall_into_the_next_frame_drops_both_frames():
    lines = make_lines(0)
    bench = CaptureBench()

    async def send_frames(ctx):
        await bench.send_frame(ctx, lines[:-1])
        bench.frame_port.is_stalled = True
        await bench.send_lines(ctx, lines[-1:])
        await bench.send_frame(ctx, lines[:1])
        bench.frame_port.is_stalled = False
        await bench.send_frame(ctx, lines[::-1])

    assert bench.run_testbench(send_frames) == [
        "dropped",
        "dropped",
        make_done_event(0, lines[::-1]),
    ]


def test_scaler_takes_one_byte_per_cycle_and_rounds_every_remainder():
    width = 100
    # Each block has one more increment than the last, on a level at which the sums are largest.
    increment_counts = np.arange(50).reshape(5, 1, 10, 1)
    increments = np.arange(50).reshape(1, 10, 1, 5) < increment_counts
    lines = np.random.default_rng(0).integers(0, 256, (50, 2 * width), np.uint8)
    lines[:, 1::4] = 254 + increments.reshape(50, 50)
    scaler = Scaler(width)
    outputs = ([], [])

    async def send_bytes(ctx):
        ctx.set(scaler.i.valid, 1)
        for byte in [*lines.ravel().tolist(), *[0] * 40]:
            ctx.set(scaler.i.payload, byte)
            _, _, valid, value, is_chroma = await ctx.tick().sample(
                scaler.o.valid, scaler.o.payload.value, scaler.is_chroma
            )
            if valid:
                outputs[is_chroma].append(value)

    simulator = Simulator(scaler)
    simulator.add_clock(1e-6)
    simulator.add_testbench(send_bytes)
    simulator.run()
    expected = scale_frame(lines)
    assert outputs == (expected.luma.ravel().tolist(), expected.chroma.ravel().tolist())


@pytest.mark.parametrize(
    ("size", "message"), [((30, 20), "width .* 30"), ((40, 490), "height .* 490")]
)
def test_invalid_size_is_rejected(size, message):
    with pytest.raises(ValueError, match=message):
        Capture(*size)
