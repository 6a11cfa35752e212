"""Each video core against its integer model."""

import numpy as np
import pytest

from striate_hw.video.catalogue import make_video_component
from striate_model.video.core import VideoSettings
from striate_model.video.gabor import GaborCore
from striate_model.video.log_filter import LogFilterCore
from striate_model.video.log_polar import LogPolarCore, make_log_polar_settings
from striate_model.video.synchroniser import list_beats, synchronise_frames
from support.video_bench import VideoBench, get_latency_range, list_frame_beats, make_random_frames

STARTUP_CYCLES = 180
"""Covers the transfer of the default settings after reset."""


def make_random_settings(core, seed, shift=0):
    """Return settings that are uniform over each field's range, divided by 2**`shift` if signed."""
    generator = np.random.default_rng(seed)

    def draw_value(field):
        value = int(generator.integers(field.minimum, field.maximum, endpoint=True))
        return value >> shift if field.signed else value

    return VideoSettings(
        {
            register.name: {field.name: draw_value(field) for field in register.fields}
            for register in core.setting_registers
        },
        {
            table.name: [draw_value(table.field) for _ in range(table.length)]
            for table in core.tables
        },
    )


def check_settings_sequence(core, settings_sequence, gap_rate, stall_rate):
    """Send a frame per item, and write the next item in the middle of that frame."""
    bench = VideoBench(make_video_component(core), gap_rate, stall_rate)
    frames = make_random_frames(core, len(settings_sequence) + 1)

    async def send_frames(ctx):
        for frame, next_settings in zip(frames, [*settings_sequence, None], strict=True):
            beats = list_beats(frame)
            bench.queue_beats(beats[: len(beats) // 2])
            await bench.wait_for_inputs(ctx)
            if next_settings:
                await bench.write_settings(ctx, next_settings)
            bench.queue_beats(beats[len(beats) // 2 :])
        await bench.wait_for_frames(ctx, len(frames))

    bench.run_scenario(send_frames)
    bench.check_output(map(core.process_frame, frames, [None, *settings_sequence], strict=True))


@pytest.mark.parametrize(
    "core",
    [
        LogFilterCore(width=11, height=8),
        GaborCore(width=8, height=9, orientations=3),
        LogPolarCore(width=13, height=9, map_size=32),
    ],
    ids=lambda core: core.name,
)
def test_defaults_have_the_stated_timing_and_recover_from_a_lost_pixel(core):
    bench = VideoBench(make_video_component(core))
    beats = list_frame_beats(make_random_frames(core, 2))
    del beats[core.input_format.pixel_count - 3]

    async def send_frames(ctx):
        await ctx.tick().repeat(STARTUP_CYCLES)
        bench.queue_beats(beats)
        await bench.wait_for_frames(ctx, 2)

    bench.run_scenario(send_frames)
    bench.check_output(map(core.process_frame, synchronise_frames(beats, core.input_format).frames))
    first_cycle, second_cycle = bench.output_cycles[:: core.output_format.pixel_count]
    assert first_cycle - bench.input_cycles[0] in get_latency_range(core)
    assert second_cycle - first_cycle == core.cycles_per_frame


@pytest.mark.parametrize(
    ("gaps", "stalls"), [(0.3, 0.6), pytest.param(0.4, 0, marks=pytest.mark.slow)]
)
def test_log_filter_applies_any_weights(gaps, stalls):
    core = LogFilterCore(width=8, height=9)
    random_settings = [make_random_settings(core, seed, shift) for seed, shift in enumerate((0, 4))]
    check_settings_sequence(core, [core.example_settings, *random_settings], gaps, stalls)


@pytest.mark.parametrize(
    ("orientations", "lanes", "counts"),
    [
        (2, 1, [1]),
        pytest.param(1, 1, [63, 0], marks=pytest.mark.slow),
        pytest.param(4, 2, [3, 63], marks=pytest.mark.slow),
        pytest.param(3, 3, [2, 0], marks=pytest.mark.slow),
    ],
)
def test_gabor_applies_any_weights_and_orientation_count(orientations, lanes, counts):
    """The first table saturates some outputs. The second has the full range of weights."""
    core = GaborCore(width=8, height=8, orientations=orientations, lanes=lanes)
    settings_sequence = [
        VideoSettings(
            {"orientations": {"count": count}}, make_random_settings(core, 0, shift).tables
        )
        for count, shift in zip(counts, (2, 0), strict=False)
    ]
    check_settings_sequence(core, settings_sequence, gap_rate=0.3, stall_rate=0.6)


def test_log_polar_samples_around_any_centre():
    core = LogPolarCore(width=9, height=11, map_size=32)
    settings = make_log_polar_settings(8.6, 0.3, 1023.99)
    check_settings_sequence(core, [settings], gap_rate=0.3, stall_rate=0.2)
