"""Vectors for the video cores: the reset defaults, lost pixels, and changed settings."""

import math
from dataclasses import replace

import numpy as np

from striate_model.fixed import Ints
from striate_model.video import registers as regs
from striate_model.video.core import MIN_SIDE, FrameFormat, VideoCore, VideoSettings
from striate_model.video.synchroniser import Beat, list_beats, synchronise_frames

from ..stimuli import Random
from .script import DEFAULT_TIMEOUT_CYCLES, Script

MAX_COMPLETE_FRAME_PIXELS = 128 * 128
"""Above this size, a filter's vectors have only the first lines of each frame."""
_CHECKED_LINE_COUNT = 3
_BLOCK_SIZE = 4


def _make_frame(random: Random, frame_format: FrameFormat) -> Ints:
    """Return blocks of random levels with noise, which have both edges and smooth regions."""
    level_count = 1 << frame_format.pixel_width
    y, x = np.indices(frame_format.shape) // _BLOCK_SIZE
    levels = random.integers(level_count, size=(y.max() + 1, x.max() + 1))
    noise = random.integers(-8, 9, frame_format.shape)
    return np.asarray((levels[y, x] + noise).clip(0, level_count - 1))


def _make_damaged_beats(random: Random, frame_format: FrameFormat) -> list[Beat]:
    """Return a line whose `tuser` pixel is lost, and then a frame that loses a pixel of line 1."""
    width = frame_format.width
    beats = list_beats(_make_frame(random, frame_format))
    del beats[width + width // 2]
    return beats[1:width] + beats


def _load_settings(script: Script, core: VideoCore, settings: VideoSettings) -> None:
    script.write_word(regs.CONTROL.address, regs.CONTROL.pack_fields(hold=1), regs.CONTROL.name)
    register_names = {register.address: register.name for register in core.setting_registers}
    for address, word in core.list_writes(settings):
        script.write_word(address, word, register_names.get(address, ""))
    script.write_word(regs.CONTROL.address, regs.CONTROL.pack_fields(hold=0), regs.CONTROL.name)
    for register in core.setting_registers:
        script.expect_register(register, **settings.registers[register.name])


def _add_frames(
    script: Script, core: VideoCore, beats: list[Beat], settings: VideoSettings, is_partial: bool
) -> dict[str, int]:
    """Send `beats`, check the output, and return the model's error counts for them."""
    synchronised = synchronise_frames(beats, core.input_format)
    line_count = _CHECKED_LINE_COUNT if is_partial else core.output_format.height
    for frame in synchronised.frames:
        expected = core.process_frame(frame, settings)[:line_count]
        script.queue_video_beats("m_axis", list_beats(expected))
    script.queue_video_beats("s_axis", beats)
    script.drain_streams(DEFAULT_TIMEOUT_CYCLES + core.cycles_per_frame, is_partial)
    return synchronised.error_counts


def add_video_vectors(script: Script, core: VideoCore, random: Random) -> None:
    """Check the registers' reset values, then frames with the default and the example settings.

    The first frames have lost pixels. If a filter's frames are large, only the first lines of each
    are checked, and a reset ends the frame.
    """
    for register in core.registers:
        if register is not regs.STATUS:  # It is pending while the defaults are being applied.
            script.expect_register(register, **core.reset_values[register.name])

    # An output line cannot depend on an input line that arrives after it.
    shortened_height = max(
        _CHECKED_LINE_COUNT + math.ceil(core.latency_cycles / core.width), MIN_SIDE
    )
    is_large = core.input_format.pixel_count > MAX_COMPLETE_FRAME_PIXELS
    is_partial = is_large and shortened_height < core.height
    if is_partial:
        core = replace(core, height=shortened_height)

    beats = _make_damaged_beats(random, core.input_format)
    if not is_partial:
        beats += list_beats(_make_frame(random, core.input_format))
    error_counts = _add_frames(script, core, beats, core.default_settings, is_partial)
    for register in regs.ERROR_COUNTERS:
        script.expect_register(register, count=error_counts[register.name])
    if is_partial:
        script.reset_core()

    _load_settings(script, core, core.example_settings)
    beats = list_beats(_make_frame(random, core.input_format))
    _add_frames(script, core, beats, core.example_settings, is_partial)
    if is_partial:
        script.reset_core()
    else:
        for register in (regs.INPUT_FRAMES, regs.OUTPUT_FRAMES):
            script.expect_register(register, count=3)
