"""The datapath of each video core."""

from collections.abc import Callable
from typing import Any

from amaranth.lib import wiring

from striate_model.video.core import VideoCore

from .cnn_stream.datapath import CnnStreamDatapath
from .gabor import GaborDatapath
from .log_filter import LogFilterDatapath
from .log_polar import LogPolarDatapath
from .shell import VideoShell

DATAPATHS: dict[str, Callable[[Any], wiring.Component]] = {
    "log_filter": LogFilterDatapath,
    "gabor": GaborDatapath,
    "log_polar": LogPolarDatapath,
    "cnn_stream": CnnStreamDatapath,
}
"""Each value constructs a datapath from the description of the core with that name."""


def make_video_component(core: VideoCore) -> VideoShell:
    """Return the RTL of `core`."""
    return VideoShell(core, DATAPATHS[core.name](core))
