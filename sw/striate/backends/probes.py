"""Simulator-only probes: the cycle in which each result was written, and waveform capture."""

import math
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from striate_host.cnn import get_state_word_indices
from striate_host.firmware import get_result_indices
from striate_model.fixed import Ints
from striate_model.settings import Build, Stage
from striate_sim.bus import SimBus

from ..filesystem import open_atomic
from .hardware import HardwareBackend
from .protocol import Backend
from .simulator import SimBackend, get_backend_build

CYCLES_BEFORE_MISMATCH = 1000
"""Most of a waveform precedes the mismatch, because a result is written well after its cause."""
CYCLES_AFTER_MISMATCH = 100


def _get_simulator_bus(backend: Backend) -> SimBus | None:
    bus = backend.bus if isinstance(backend, HardwareBackend) else None
    return bus if isinstance(bus, SimBus) else None


def get_cnn_backend(backend: Backend) -> Backend:
    """Return the backend that ran the last CNN program of `backend`."""
    return backend.cnn_backend if isinstance(backend, SimBackend) else backend


def get_paper_backend(backend: Backend) -> Backend:
    """Return the backend on which `backend` runs the paper's pathway."""
    return backend.get_paper_backend() if isinstance(backend, SimBackend) else backend


def get_job_build(backend: Backend) -> Build:
    """Return the parameters of the hardware that ran the backend's last job."""
    if isinstance(backend, HardwareBackend):
        return backend.firmware.build
    return get_backend_build(backend)


def get_stage_write_cycles(backend: Backend, stage: Stage, shape: tuple[int, ...]) -> Ints | None:
    """Return the cycle in which the last job wrote each value of `stage`, whose result has `shape`.

    Returns None if `backend` is not a simulator, or if the cycles are not recorded: for a search
    of several pages, and for the recogniser's stages other than PATCH that follow OVERLAPS.
    """
    bus = _get_simulator_bus(backend)
    if bus is None:
        return None
    build = get_job_build(backend)
    value_count = math.prod(shape)
    if stage is Stage.OVERLAPS:
        is_one_page = value_count <= build.entries
        return bus.overlap_write_cycles[:value_count].astype(int) if is_one_page else None
    if stage is Stage.PATCH:  # Each word holds both gradients.
        return np.resize(bus.result_write_cycles[: value_count // 2].astype(int), shape)
    if stage > Stage.OVERLAPS:
        return None
    return bus.result_write_cycles[get_result_indices(stage, build.map_format)].astype(int)


def get_state_write_cycles(backend: Backend, shape: tuple[int, ...]) -> Ints | None:
    """Return the cycle in which each cell's state was last written. `shape` is (1, rows, columns).

    Returns None if `backend` is not a simulator, or if the program ran in tiles.
    """
    backend = get_cnn_backend(backend)
    bus = _get_simulator_bus(backend)
    if bus is None or (isinstance(backend, HardwareBackend) and backend.is_tiled):
        return None
    _, height, width = shape
    word_indices = get_state_word_indices(get_backend_build(backend).size)[None, :height, :width]
    return bus.result_write_cycles[word_indices].astype(int)


def record_waves(build: Build, job: Callable[[Backend], object], cycle: int, path: Path) -> None:
    """Run `job` on a tracing simulator of `build`, and save the waveform around `cycle` as FST."""
    bus = SimBus(build, tracing=True)
    first_cycle = max(cycle - CYCLES_BEFORE_MISMATCH, 0)
    with tempfile.TemporaryDirectory() as directory:
        dump_path = Path(directory, "dump.fst")
        with bus.record_waves(dump_path, first_cycle, cycle + CYCLES_AFTER_MISMATCH):
            job(HardwareBackend(lambda: bus))
        with dump_path.open("rb") as source, open_atomic(path) as destination:
            shutil.copyfileobj(source, destination)
