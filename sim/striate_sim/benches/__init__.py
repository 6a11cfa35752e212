"""The cocotb benches. Each module has a `create_design()` function and the tests for its design."""

from importlib import import_module
from typing import Any

FAST_BENCHES = (
    *("frame_store", "figure", "log_polar", "sampler", "log_filter", "ring_weight", "fft"),
    *("spectrum", "gabor", "pooling", "compact_gabor", "memory", "front_end", "matcher"),
    *("cnn", "bridge", "soc", "soc_robust"),
)
BENCHES = (*FAST_BENCHES, "soc_full")
SIZE = 32
"""The frame width and height in most benches, in pixels."""


def get_module_name(bench: str) -> str:
    return f"{__name__}.{bench}"


def create_design(bench: str) -> Any:
    return import_module(get_module_name(bench)).create_design()
