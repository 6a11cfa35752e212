"""The shell's frame synchronisation and registers, around a trivial datapath."""

import random
from dataclasses import dataclass

import pytest
from amaranth import Fragment, Module, Signal
from amaranth.hdl import _ir, _nir
from amaranth.lib import wiring

from striate_hw.bus.axi_lite import SLVERR
from striate_hw.stream.buffers import add_output_fifo, fires
from striate_hw.stream.pipeline import Pipeline
from striate_hw.video.datapath import make_datapath_members
from striate_hw.video.shell import VideoShell
from striate_model.bitfields import Field
from striate_model.video import registers
from striate_model.video.core import SHELL_LATENCY, VideoCore, VideoSettings
from striate_model.video.synchroniser import Beat, list_beats, synchronise_frames
from support.streams import with_backpressure
from support.video_bench import VideoBench, list_frame_beats, make_random_frames
from support.video_faults import FRAME_FAULTS

TABLE = registers.Table("terms", registers.TABLE_ADDRESS, 5, Field("value", 6, "", signed=True))
PIPELINE_CYCLES = 6


@dataclass(frozen=True)
class OffsetCore(VideoCore):
    """Adds a register and every entry of a table to each pixel, modulo 256."""

    name = "offset"
    identifier = b"TEST"
    output_format = VideoCore.input_format
    setting_registers = registers.make_setting_registers(offset=(Field("value", 16, ""),))
    tables = (TABLE,)
    default_settings = VideoSettings({"offset": {"value": 7}}, {"terms": (1, -2, 4, 8, -16)})
    example_settings = VideoSettings({"offset": {"value": 99}}, {"terms": (3, 5, -7, 11, 13)})
    latency_cycles = SHELL_LATENCY + PIPELINE_CYCLES + 2

    def _compute_output(self, frame, settings):
        return (frame + settings.registers["offset"]["value"] + sum(settings.tables["terms"])) % 256


class OffsetDatapath(wiring.Component):
    """Uses the settings in its last stage, so that an early change corrupts a frame's end."""

    def __init__(self, core):
        super().__init__(make_datapath_members(core))

    def elaborate(self, platform):
        m = Module()
        total = Signal(8)
        with m.If(self.settings_changed):
            m.d.sync += total.eq(self.offset.value)
        with m.If(self.terms.valid):
            m.d.sync += total.eq(total + self.terms.payload.data)
        pipeline = Pipeline(m, fires(self.i))
        pipeline.skip_stages(PIPELINE_CYCLES)
        pixel = pipeline.align_from(0, self.i.payload, "pixel") + total
        m.d.comb += self.i.ready.eq(add_output_fifo(m, pipeline, pixel, fires(self.i), self.o))
        return m


CORE = OffsetCore(width=9, height=8)
(OFFSET,) = CORE.setting_registers


def make_bench(gap_rate=0.0, stall_rate=0.0):
    return VideoBench(VideoShell(CORE, OffsetDatapath(CORE)), gap_rate, stall_rate)


def check_recovery(bench, beats):
    """Check the output frames and every counter against the model."""
    expected = synchronise_frames(beats, CORE.input_format)
    frame_count = len(expected.frames)
    counts = {}

    async def send_beats(ctx):
        bench.queue_beats(beats)
        await bench.wait_for_frames(ctx, frame_count)
        for counter in registers.COUNTERS:
            counts[counter.name] = (await bench.read_register(ctx, counter))["count"]

    bench.run_scenario(send_beats)
    bench.check_output(map(CORE.process_frame, expected.frames))
    frame_counts = {"input_frames": frame_count, "output_frames": frame_count}
    assert counts == expected.error_counts | frame_counts


@pytest.mark.parametrize(("gaps", "stalls"), [(0, 0), (0.3, 0.3)])
def test_every_fault_is_repaired_and_counted(gaps, stalls):
    damaged_frame, intact_frame = make_random_frames(CORE, 2)
    beats = list_beats(damaged_frame)[20:]  # a start in mid-frame
    for index, inject_fault in enumerate(FRAME_FAULTS.values()):
        beats += inject_fault(list_beats(damaged_frame), CORE.width)
        beats += list_beats(intact_frame) if index % 2 == bool(gaps) else []
    check_recovery(make_bench(gaps, stalls), beats + list_beats(intact_frame))


@pytest.mark.parametrize(("gaps", "stalls"), [(0.4, 0), (0, 0.5)])
def test_random_flags_give_well_formed_frames(gaps, stalls):
    generator = random.Random(gaps + 2 * stalls)
    beats = [
        Beat(generator.randrange(256), generator.random() < 0.02, generator.random() < 0.15)
        for _ in range(300)
    ]
    check_recovery(make_bench(gaps, stalls), beats + list_frame_beats(make_random_frames(CORE, 1)))


@with_backpressure
def test_settings_written_in_mid_frame_apply_to_the_next_frame(gaps, stalls):
    bench = make_bench(gaps, stalls)
    frames = make_random_frames(CORE, 3)

    async def write_during_first_frame(ctx):
        bench.queue_beats(list_frame_beats(frames))
        await bench.wait_for_inputs(ctx, 5)
        await bench.write_word(ctx, OFFSET.address, 8)
        await bench.write_word(ctx, TABLE.address + 16, -15 % 2**32)
        assert await bench.read_register(ctx, registers.STATUS) == {"pending": 1}
        await bench.wait_for_frames(ctx, 3)
        assert await bench.read_register(ctx, registers.STATUS) == {"pending": 0}

    bench.run_scenario(write_during_first_frame)
    offsets = (0, 2, 2)
    bench.check_output(
        (CORE.process_frame(frame) + offset) % 256
        for frame, offset in zip(frames, offsets, strict=True)
    )


def test_hold_defers_settings_across_frame_boundaries():
    bench = make_bench()
    frames = make_random_frames(CORE, 3)
    *writes, release = CORE.list_writes(CORE.example_settings)

    async def write_while_streaming(ctx):
        bench.queue_beats(list_frame_beats(frames[:2]))
        for write in writes:
            await bench.write_word(ctx, *write)
        await bench.wait_for_frames(ctx, 2)
        await bench.write_word(ctx, *release)
        bench.queue_beats(list_beats(frames[2]))
        await bench.wait_for_frames(ctx, 3)

    bench.run_scenario(write_while_streaming)
    last_output = CORE.process_frame(frames[2], CORE.example_settings)
    bench.check_output([*map(CORE.process_frame, frames[:2]), last_output])


def test_continuous_writes_neither_block_nor_split_a_frame():
    bench = make_bench()
    frames = make_random_frames(CORE, 4)

    async def write_continuously(ctx):
        bench.queue_beats(list_frame_beats(frames))
        while len(bench.output_beats) < len(frames) * CORE.output_format.pixel_count:
            await bench.write_word(ctx, OFFSET.address, bench.cycle)

    bench.run_scenario(write_continuously, timeout_cycles=1000)
    first_pixels = [beat.tdata for beat in bench.output_beats if beat.tuser]
    offsets = [pixel - frame[0, 0] for pixel, frame in zip(first_pixels, frames, strict=True)]
    assert len({offset % 256 for offset in offsets}) == len(frames)
    bench.check_output(
        (frame + offset) % 256 for frame, offset in zip(frames, offsets, strict=True)
    )


def test_registers_read_back_and_invalid_accesses_change_nothing():
    bench = make_bench()
    table_end = TABLE.address + 4 * TABLE.length

    async def read_table(ctx):
        words = [
            await bench.read_word(ctx, address) for address in range(TABLE.address, table_end, 4)
        ]
        return tuple(word - (word >> 31 << 32) for word in words)

    async def access_registers(ctx):
        for address in (0x3C, OFFSET.address + 4, OFFSET.address + 0x100, table_end, 0xFFFC):
            await bench.write_word(ctx, address, 1, expected_response=SLVERR)
            assert await bench.read_word(ctx, address, expected_response=SLVERR) == 0
        await bench.write_word(ctx, registers.ID.address, 1, expected_response=SLVERR)
        await bench.write_word(ctx, TABLE.address, 9, 0b0111, expected_response=SLVERR)
        for register in CORE.registers:
            assert await bench.read_register(ctx, register) == CORE.reset_values[register.name]
        assert await read_table(ctx) == CORE.default_settings.tables["terms"]

        await bench.write_settings(ctx, CORE.example_settings)
        await bench.write_word(ctx, OFFSET.address, 0x1234, strobe=0b0010)
        assert await bench.read_word(ctx, OFFSET.address) == 0x1200 + 99
        assert await read_table(ctx) == CORE.example_settings.tables["terms"]

    bench.run_scenario(access_registers)


def test_every_output_is_driven_by_registers_only():
    shell = make_bench().shell
    ports = [signal for _, _, signal in shell.signature.flatten(shell)]
    netlist = _ir.build_netlist(Fragment.get(shell, None), ports)
    pending_nets = [net for value in netlist.top.ports_o.values() for net in value]
    assert len(pending_nets) > 40
    while pending_nets:
        net = pending_nets.pop()
        if not net.is_const:
            cell = netlist.cells[net.cell]
            assert not isinstance(cell, _nir.Top)
            pending_nets += [] if isinstance(cell, _nir.FlipFlop) else cell.input_nets()
