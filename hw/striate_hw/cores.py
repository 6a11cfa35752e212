"""The SoC and its main cores, by name. Each value constructs its core for a build."""

from collections.abc import Callable

from amaranth.lib import wiring

from striate_model.settings import Build

from .cnn.machine import Machine
from .memory.frame_store import FrameStore
from .pathway.compact_gabor import CompactGabor
from .pathway.fft import Fft
from .pathway.figure import Figure
from .pathway.gabor import Gabor
from .pathway.log_filter import LogFilter
from .pathway.log_polar import LogPolar
from .pathway.memory import AssociativeMemory
from .pathway.pooling import Pooling
from .pathway.ring_weight import RingWeight
from .pathway.sampler import Sampler
from .pathway.spectrum import Spectrum
from .recognition.front_end import FrontEnd
from .recognition.matcher import Matcher
from .soc import Soc

CORES: dict[str, Callable[[Build], wiring.Component]] = {
    "frame_store": lambda build: FrameStore(build.size, build.grey_planes),
    "figure": lambda build: Figure(build.size),
    "log_polar": lambda build: LogPolar(build.map_format),
    "sampler": lambda build: Sampler(build.size),
    "log_filter": lambda build: LogFilter(build.size),
    "ring_weight": lambda build: RingWeight(build.size),
    "fft": lambda build: Fft(build.size),
    "spectrum": lambda build: Spectrum(build.map_format),
    "gabor": lambda build: Gabor(build.size, build.groups),
    "compact_gabor": lambda build: CompactGabor(build.map_format.size, build.groups),
    "pooling": lambda build: Pooling(build.map_format),
    "memory": lambda build: AssociativeMemory(build.map_format, build.entries),
    "front_end": lambda build: FrontEnd(build.size),
    "matcher": lambda build: Matcher(build.entries),
    "cnn": Machine,
    "soc": Soc,
}
