"""Drives a video core in Amaranth's simulator."""

import random

import numpy as np
from amaranth import Fragment

from striate_hw.bus.axi_lite import OKAY
from striate_model.video.synchroniser import Beat, list_beats

from .streams import run_testbenches


def make_random_frames(core, count, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, *core.input_format.shape)))


def list_frame_beats(frames):
    return [beat for frame in frames for beat in list_beats(frame)]


def get_latency_range(core):
    """Return the possible latencies. In `gabor`, the first pixel may wait for its first pass."""
    pass_count = core.get_pass_count(core.orientations) if core.name == "gabor" else 1
    return range(core.latency_cycles - pass_count + 1, core.latency_cycles + 1)


class VideoBench:
    """A source, a sink and a bus master for `shell`. Each rate is a probability per cycle.

    `input_cycles` and `output_cycles` record the cycle of every transfer.
    """

    def __init__(self, shell, gap_rate=0.0, stall_rate=0.0):
        self.shell = shell
        self.gap_rate = gap_rate
        self.stall_rate = stall_rate
        self.cycle = 0
        self.input_cycles = []
        self.output_cycles = []
        self.output_beats = []
        self._queued_beats = []

    def queue_beats(self, beats):
        self._queued_beats += beats

    async def _drive_streams(self, ctx):
        """Send the queued beats, with noise in the gaps. Check that a stalled output is stable."""
        source = self.shell.s_axis
        sink = self.shell.m_axis
        generator = random.Random(1)
        is_offered = False
        stalled_beat = None
        while True:
            if not is_offered:
                index = len(self.input_cycles)
                is_offered = index < len(self._queued_beats) and generator.random() >= self.gap_rate
                noise = (generator.getrandbits(width) for width in (8, 1, 1))
                beat = self._queued_beats[index] if is_offered else noise
                for port, value in zip(
                    (source.tdata, source.tuser, source.tlast), beat, strict=True
                ):
                    ctx.set(port, value)
                ctx.set(source.tvalid, is_offered)
            is_ready = generator.random() >= self.stall_rate
            ctx.set(sink.tready, is_ready)
            _, _, is_accepted, is_valid, *output = await ctx.tick().sample(
                source.tready, sink.tvalid, sink.tdata, sink.tuser, sink.tlast
            )
            assert stalled_beat is None or (is_valid and output == stalled_beat)
            stalled_beat = output if is_valid and not is_ready else None
            if is_offered and is_accepted:
                self.input_cycles.append(self.cycle)
                is_offered = False
            if is_valid and is_ready:
                self.output_cycles.append(self.cycle)
                self.output_beats.append(Beat(*output))
            self.cycle += 1

    async def wait_for_inputs(self, ctx, beat_count=None):
        """Wait until `beat_count` beats have been accepted, by default all that are queued."""
        while len(self.input_cycles) < (beat_count or len(self._queued_beats)):
            await ctx.tick()

    async def wait_for_frames(self, ctx, frame_count):
        while len(self.output_beats) < frame_count * self.shell.core.output_format.pixel_count:
            await ctx.tick()

    async def write_word(self, ctx, address, word, strobe=0b1111, expected_response=OKAY):
        axi = self.shell.axi
        ctx.set(axi.awaddr, address)
        ctx.set(axi.wdata, word)
        ctx.set(axi.wstrb, strobe)
        (response,) = await self._run_transaction(ctx, ["aw", "w"], "b", axi.bresp)
        assert response == expected_response

    async def read_word(self, ctx, address, expected_response=OKAY):
        axi = self.shell.axi
        ctx.set(axi.araddr, address)
        response, word = await self._run_transaction(ctx, ["ar"], "r", axi.rresp, axi.rdata)
        assert response == expected_response
        return word

    async def _run_transaction(self, ctx, request_channels, response_channel, *results):
        axi = self.shell.axi
        for channel in request_channels:
            ctx.set(getattr(axi, f"{channel}valid"), 1)
            await ctx.tick().until(getattr(axi, f"{channel}ready"))
            ctx.set(getattr(axi, f"{channel}valid"), 0)
        ctx.set(getattr(axi, f"{response_channel}ready"), 1)
        return await ctx.tick().sample(*results).until(getattr(axi, f"{response_channel}valid"))

    async def read_register(self, ctx, register):
        return register.unpack_fields(await self.read_word(ctx, register.address))

    async def write_settings(self, ctx, settings):
        for address, word in self.shell.core.list_writes(settings):
            await self.write_word(ctx, address, word)

    def run_scenario(self, scenario, timeout_cycles=20_000, platform=None):
        """Simulate until the coroutine function `scenario` returns."""
        design = Fragment.get(self.shell, platform)
        run_testbenches(
            design, scenario, background=self._drive_streams, timeout_cycles=timeout_cycles
        )

    def check_output(self, expected_frames):
        assert self.output_beats == list_frame_beats(expected_frames)
