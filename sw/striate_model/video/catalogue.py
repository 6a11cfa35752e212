"""The video cores, by name."""

from .cnn_stream import CnnStreamCore
from .core import VideoCore
from .gabor import GaborCore
from .log_filter import LogFilterCore
from .log_polar import LogPolarCore

VIDEO_CORES: dict[str, type[VideoCore]] = {
    LogFilterCore.name: LogFilterCore,
    GaborCore.name: GaborCore,
    LogPolarCore.name: LogPolarCore,
    CnnStreamCore.name: CnnStreamCore,
}
