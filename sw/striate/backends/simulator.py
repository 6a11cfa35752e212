"""The backend that runs the RTL under Verilator."""

from collections.abc import Iterable
from dataclasses import replace

from striate_model.cnn.compiler.assembler import extend_build
from striate_model.cnn.interpreter import Progress
from striate_model.cnn.program import Program
from striate_model.fixed import Frame, Ints
from striate_model.settings import CONFIGS, Build, Settings, Stage
from striate_sim.bus import SimBus

from ..recognition.engines import Engine, Query
from .hardware import HardwareBackend
from .protocol import Backend, ExecutionResults, Planes, StageOutput


class SimBackend(HardwareBackend):
    """Runs each job on a simulator of the configuration that the job needs.

    The `robust` recogniser uses `pathway`, or `full` if a program precedes it. The paper's pathway
    and the filters use `paper`. Templates and programs use `cnn`. A configuration is extended if
    a program needs more than it has.
    """

    def __init__(self) -> None:
        super().__init__(lambda: SimBus(CONFIGS["pathway"]))
        self._backends: dict[Build, HardwareBackend] = {}
        self.cnn_backend: HardwareBackend = self
        """The backend that ran the last program."""

    def _get_backend(self, build: Build) -> HardwareBackend:
        """Return the cached backend for `build`, or a new one if a frame sequence is using it."""
        if build not in self._backends or self._backends[build].is_busy:
            self._backends[build] = HardwareBackend(lambda: SimBus(build))
        return self._backends[build]

    def get_paper_backend(self) -> HardwareBackend:
        return self._get_backend(CONFIGS["paper"])

    def get_engine(self, query: Query) -> Engine:
        if query.program is None:
            return super().get_engine(query)
        groups = max(CONFIGS["full"].groups, query.settings.orientations)
        build = extend_build(replace(CONFIGS["full"], groups=groups), query.program)
        return self._get_backend(build).get_engine(query)

    def run_pathway(
        self, frame: Frame, settings: Settings, stage: Stage, standalone: bool = False
    ) -> StageOutput:
        return self.get_paper_backend().run_pathway(frame, settings, stage, standalone)

    def run_frames(
        self, program: Program, frames: Iterable[Planes], progress: Progress, use_video: bool
    ) -> ExecutionResults:
        self.cnn_backend = self._get_backend(extend_build(CONFIGS["cnn"], program))
        yield from self.cnn_backend.run_frames(program, frames, progress, use_video)

    def search_signatures(
        self, frame: Frame, settings: Settings, signatures: Ints, program: Program | None = None
    ) -> StageOutput:
        build = CONFIGS["paper"]
        if program:
            build = extend_build(replace(build, cnn=True, lanes=CONFIGS["full"].lanes), program)
        return self._get_backend(build).search_signatures(frame, settings, signatures, program)


def get_backend_build(backend: Backend) -> Build:
    """Return the build parameters of fixed hardware, or those of `full` for any other backend."""
    if isinstance(backend, HardwareBackend) and not isinstance(backend, SimBackend):
        return backend.firmware.build
    return CONFIGS["full"]
