"""The video cores at full size in Verilator: their outputs, frame periods and latencies."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from striate_hw.platform import SynthesisPlatform
from striate_hw.ports import FlatPorts
from striate_hw.verilog import to_verilog
from striate_hw.video.catalogue import make_video_component
from striate_model.video.gabor import GaborCore
from striate_model.video.log_filter import LogFilterCore
from striate_model.video.log_polar import LogPolarCore
from striate_sim.verilator import FAST_COMPILE_FLAGS, run_verilator
from support.video_bench import get_latency_range, make_random_frames

HARNESS_PATH = Path(__file__).parents[2] / "support" / "video_harness.cpp"
FRAME_COUNT = 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "core",
    [
        LogFilterCore(),
        GaborCore(),
        GaborCore(width=1279, height=100, lanes=2),
        LogPolarCore(),
        LogPolarCore(width=799, height=479, map_size=256),
    ],
    ids=repr,
)
def test_consecutive_frames_equal_the_model(core, tmp_path):
    top = FlatPorts(make_video_component(core))
    sources = {
        "striate.v": to_verilog(top, "striate", SynthesisPlatform()),
        HARNESS_PATH.name: HARNESS_PATH.read_text(),
    }
    flags = ["--top-module", "striate", *FAST_COMPILE_FLAGS]
    executable = run_verilator(sources, flags, tmp_path) / "Vstriate"
    frames = make_random_frames(core, FRAME_COUNT)
    np.array(frames, np.uint8).tofile(tmp_path / "input.bin")
    output_count = FRAME_COUNT * core.output_format.pixel_count
    timeout_cycles = (FRAME_COUNT + 1) * core.cycles_per_frame
    arguments = map(str, (core.width, core.height, output_count, timeout_cycles))
    printed = subprocess.check_output([executable, *arguments], cwd=tmp_path)

    beats = np.fromfile(tmp_path / "output.bin", np.uint8).reshape(-1, 3)
    tdata, tuser, tlast = beats.T
    indices = np.arange(output_count)
    assert np.array_equal(tdata, np.ravel([core.process_frame(frame) for frame in frames]))
    assert np.array_equal(tuser, indices % core.output_format.pixel_count == 0)
    assert np.array_equal(tlast, (indices + 1) % core.output_format.width == 0)
    first_cycle, second_cycle = map(int, printed.split())
    assert first_cycle in get_latency_range(core)
    assert second_cycle - first_cycle == core.cycles_per_frame
