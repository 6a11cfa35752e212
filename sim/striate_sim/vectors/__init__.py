"""Test vectors from the golden model, and a self-checking Verilog testbench, for exported cores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from striate_hw.ports import FlatPorts
from striate_model.settings import Build, Settings
from striate_model.video.core import VideoCore

from ..stimuli import Random
from . import frame_stages, stream_stages
from .script import Script
from .soc import add_soc_vectors
from .testbench import generate_script_files
from .video import add_video_vectors

_SEED = 1
_SOC_CORES = ("soc", "cnn")
_STAGE_VECTORS: dict[str, Callable[[Script, Any, Build, Random], None]] = {
    "frame_store": frame_stages.add_frame_store_vectors,
    "figure": frame_stages.add_figure_vectors,
    "sampler": frame_stages.add_sampler_vectors,
    "front_end": frame_stages.add_front_end_vectors,
    "log_polar_stage": stream_stages.add_log_polar_vectors,
    "log_filter_stage": stream_stages.add_log_filter_vectors,
    "ring_weight": stream_stages.add_ring_weight_vectors,
    "fft": stream_stages.add_fft_vectors,
    "spectrum": stream_stages.add_spectrum_vectors,
    "gabor_stage": stream_stages.add_gabor_vectors,
    "compact_gabor": stream_stages.add_compact_gabor_vectors,
    "pooling": stream_stages.add_pooling_vectors,
    "memory": stream_stages.add_memory_vectors,
}


def generate_testbench_files(
    core: str, top: FlatPorts, module_name: str, parameters: Build | VideoCore, settings: Settings
) -> dict[str, str]:
    """Return the testbench `<module_name>_tb.v` and its `.hex` vector files, by file name.

    `core` is the name under which `top` is exported, and `parameters` are those that it was
    constructed with. Only the SoC's vectors depend on `settings`. The result is deterministic.
    """
    script = Script(top)
    random = np.random.default_rng(_SEED)
    if isinstance(parameters, VideoCore):
        add_video_vectors(script, parameters, random)
    elif core in _SOC_CORES:
        add_soc_vectors(script, parameters, settings, random)
    else:
        _STAGE_VECTORS[core](script, top.core, parameters, random)
    script.end_test()
    return generate_script_files(script, module_name)
