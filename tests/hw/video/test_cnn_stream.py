"""The RTL of `cnn_stream` against its integer model."""

import subprocess
from importlib.resources import files

import numpy as np
import pytest
from amaranth import C, Module, ResetInserter, Signal, signed

from striate_hw.platform import SynthesisPlatform
from striate_hw.ports import FlatPorts
from striate_hw.verilog import to_exported_verilog
from striate_hw.video.catalogue import make_video_component
from striate_hw.video.cnn_stream.datapath import CnnStreamDatapath
from striate_hw.video.cnn_stream.layouts import VALUE, clamp_value
from striate_hw.video.cnn_stream.products import WeightFormat, add_weighted_sum
from striate_hw.video.datapath import SETTLING_CYCLES
from striate_model.video.cnn_stream import (
    A_NAMES,
    A_WEIGHT,
    B_NAMES,
    B_WEIGHT,
    ONE,
    TAP_COUNT,
    CnnStreamCore,
    make_weight_registers,
)
from striate_model.video.core import VideoSettings
from striate_sim.verilator import run_verilator
from support.streams import receive_items, run_testbenches, send_items
from support.video_bench import VideoBench, list_frame_beats, make_random_frames


def make_frames(core, frame_count):
    return np.array(make_random_frames(core, frame_count))


def override_settings(settings, **registers):
    return VideoSettings({**settings.registers, **registers})


async def apply_settings(ctx, datapath, settings):
    for name, fields in settings.registers.items():
        ctx.set(getattr(datapath, name), dict(fields))
    ctx.set(datapath.settings_changed, 1)
    await ctx.tick()
    ctx.set(datapath.settings_changed, 0)
    await ctx.tick().repeat(SETTLING_CYCLES - 1)


def check_datapath(core, jobs, gap_rate=0.0, stall_rate=0.0):
    """Run each (settings, frames) of `jobs` after the previous one's output has been checked."""
    datapath = CnnStreamDatapath(core)
    completed_jobs = Signal(8)

    async def send_inputs(ctx):
        for index, (settings, frames) in enumerate(jobs):
            while ctx.get(completed_jobs) < index:
                await ctx.tick()
            await apply_settings(ctx, datapath, settings)
            await send_items(ctx, datapath.i, frames.ravel().tolist(), gap_rate)

    async def check_outputs(ctx):
        for index, (settings, frames) in enumerate(jobs):
            pixels = await receive_items(ctx, datapath.o, frames.size, stall_rate)
            expected = [core.process_frame(frame, settings) for frame in frames]
            np.testing.assert_array_equal(np.reshape(pixels, frames.shape), expected)
            ctx.set(completed_jobs, index + 1)

    run_testbenches(datapath, send_inputs, check_outputs, timeout_cycles=5000)


@pytest.mark.parametrize(
    ("weight_field", "multiplier_count"),
    [*((A_WEIGHT, count) for count in range(TAP_COUNT + 1)), (B_WEIGHT, 0), (B_WEIGHT, 3)],
)
def test_weighted_sum_is_exact(weight_field, multiplier_count):
    weight_format = WeightFormat(weight_field.width, multiplier_count)
    m = Module()
    values = [Signal(VALUE, name=f"value_{index}") for index in range(TAP_COUNT)]
    weights = [
        Signal(signed(weight_field.width), name=f"weight_{index}") for index in range(TAP_COUNT)
    ]
    encoded_weights = Signal(weight_format.layout)
    m.d.comb += encoded_weights.eq(weight_format.encode_weights(weights))
    total = add_weighted_sum(m, None, C(1), values, encoded_weights, weight_format)
    limits = weight_field.minimum, weight_field.maximum
    generator = np.random.default_rng(multiplier_count)
    cases = [([value] * 9, [weight] * 9) for value in (-256, 255) for weight in (*limits, -1)]
    cases += [(generator.integers(-256, 256, 9), generator.integers(*limits, 9)) for _ in range(6)]

    async def check_sums(ctx):
        for case_values, case_weights in cases:
            for signal, number in zip(values + weights, [*case_values, *case_weights], strict=True):
                ctx.set(signal, int(number))
            await ctx.tick().repeat(weight_format.latency)
            assert ctx.get(total) == np.dot(case_values, case_weights)

    run_testbenches(m, check_sums)


def test_clamp_value_limits_every_state():
    m = Module()
    value = Signal(signed(11))
    clamped = Signal(VALUE)
    m.d.sync += clamped.eq(clamp_value(value))

    async def check_values(ctx):
        for number in range(-1024, 1024):
            ctx.set(value, number)
            await ctx.tick()
            assert ctx.get(clamped) == min(max(number, -ONE), ONE)

    run_testbenches(m, check_values)


@pytest.mark.parametrize(
    ("width", "gap_rate", "stall_rate"), [(8, 0.6, 0), (11, 0, 0.7), (9, 0.3, 0.3)]
)
def test_frames_match_the_model_with_gaps_and_stalls(width, gap_rate, stall_rate):
    core = CnnStreamCore(width, 8, iterations=2, multipliers=8)
    check_datapath(core, [(core.example_settings, make_frames(core, 3))], gap_rate, stall_rate)


def test_each_change_of_settings_takes_effect():
    core = CnnStreamCore(8, 8, iterations=2, multipliers=7)
    example = core.example_settings
    generator = np.random.default_rng(1)
    saturating = override_settings(
        example,
        **make_weight_registers(A_NAMES, generator.integers(-2048, 2048, 9)),
        **make_weight_registers(B_NAMES, generator.integers(-16384, 16384, 9)),
        initial_state={"value": -4096, "is_input": 0},
        boundary={"value": -256, "is_zeroflux": 0},
        step={"shift": 0},
        iterations={"count": 63},
        output={"state_shift": 5},
    )
    all_settings = [
        core.default_settings,
        saturating,
        override_settings(example, boundary={"value": 77, "is_zeroflux": 1}, step={"shift": 3}),
        override_settings(example, iterations={"count": 1}, step={"shift": 1}),
        override_settings(example, iterations={"count": 0}),
        override_settings(example, initial_state={"value": 31, "is_input": 0}),
        override_settings(example, initial_state={"value": -30, "is_input": 0}),
    ]
    check_datapath(core, [(settings, make_frames(core, 1)) for settings in all_settings])


def test_reset_of_one_cycle_discards_a_partial_frame():
    core = CnnStreamCore(8, 8, iterations=2, multipliers=9)
    datapath = CnnStreamDatapath(core)
    reset = Signal()
    discarded_frame, frame = make_frames(core, 2)

    async def reset_and_check_frame(ctx):
        await apply_settings(ctx, datapath, core.example_settings)
        await send_items(ctx, datapath.i, discarded_frame.ravel().tolist()[:61])
        ctx.set(reset, 1)
        await ctx.tick()
        ctx.set(reset, 0)
        await apply_settings(ctx, datapath, core.example_settings)
        await send_items(ctx, datapath.i, frame.ravel().tolist())
        pixels = await receive_items(ctx, datapath.o, frame.size)
        assert pixels == core.process_frame(frame, core.example_settings).ravel().tolist()

    run_testbenches(ResetInserter(reset)(datapath), reset_and_check_frame, timeout_cycles=2000)


def test_core_detects_edges_after_reset_with_no_idle_cycle():
    core = CnnStreamCore(10, 8, iterations=3, multipliers=9)
    bench = VideoBench(make_video_component(core))
    frames = np.where(make_frames(core, 2) < 220, 0, 255)

    async def stream_frames(ctx):
        await ctx.tick().repeat(160)  # until the settings have been loaded
        bench.queue_beats(list_frame_beats(frames))
        await bench.wait_for_frames(ctx, len(frames))

    bench.run_scenario(stream_frames, timeout_cycles=1000)
    bench.check_output([core.process_frame(frame) for frame in frames])
    assert set(np.diff(bench.input_cycles)) == {1}
    # Flush rows are one cycle apart, so the latency is constant only until the input ends.
    pixel_count = frames.size - (core.iterations + 1) * core.width
    latencies = np.subtract(bench.output_cycles, bench.input_cycles)[:pixel_count]
    assert set(latencies) == {core.latency_cycles}


@pytest.mark.slow
def test_full_hd_frames_stream_at_one_pixel_per_cycle(tmp_path):
    core = CnnStreamCore(1920, 1080)
    top = FlatPorts(make_video_component(core))
    sources = {
        "striate.v": to_exported_verilog(top, "striate", SynthesisPlatform()),
        "video_rig.cpp": (files("support") / "video_rig.cpp").read_text(),
    }
    flags = ["--top-module", "striate", "-o", "video_rig", "-MAKEFLAGS", "OPT_FAST=-O1"]
    executable = run_verilator(sources, flags, tmp_path) / "video_rig"
    frames = make_frames(core, 2).astype(np.uint8)
    frames.tofile(tmp_path / "input.bin")
    expected = [core.process_frame(frame, core.example_settings) for frame in frames]

    def measure_frame_starts(stall_percent):
        writes = np.ravel(core.list_writes(core.example_settings))
        command = [executable, *map(str, [core.width, core.height, stall_percent, *writes])]
        result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True)
        pixels = np.fromfile(tmp_path / "output.bin", np.uint8)
        np.testing.assert_array_equal(pixels.reshape(frames.shape), expected)
        return [int(line) for line in result.stdout.split()]

    pixel_count = 1920 * 1080
    assert measure_frame_starts(0) == [core.latency_cycles, core.latency_cycles + pixel_count]
    # With backpressure, the core outputs a pixel in every cycle in which the sink is ready.
    first_start, second_start = measure_frame_starts(10)
    assert second_start - first_start == pytest.approx(pixel_count / 0.9, rel=1e-3)
