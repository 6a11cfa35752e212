"""The detector on each backend, for frames of 640x480 pixels."""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from striate_model.detection.geometry import halve_image
from striate_model.detection.result import SceneObject
from striate_model.detection.schedule import detect_objects
from striate_model.detection.stages import IntegerStages
from striate_model.detection.template import Template, TemplateTable
from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_tools.executor import Executor

from ..backends.protocol import Backend
from ..backends.registry import BACKENDS

_worker_cache = threading.local()


class FrameResult(NamedTuple):
    objects: list[SceneObject]
    cycles: int | None


def sum_cycles(results: Sequence[FrameResult]) -> int | None:
    return None if results[0].cycles is None else sum(result.cycles or 0 for result in results)


type Engine = Callable[[Frame], FrameResult]


def get_engine_name(backend: Backend) -> str:
    """Return the key of `backend` in BACKENDS. Raises InputError if it has no detector."""
    for name, backend_class in BACKENDS.items():
        if type(backend) is backend_class:
            return name
    raise InputError(
        f"detection needs one of the backends {', '.join(BACKENDS)}: a host cannot use a board's "
        "detector, but `striate watch` prints a running camera's objects"
    )


class _SimulatorEngine:
    """Boots the simulated camera on first use, and again after a frame that raised."""

    def __init__(self, templates: Sequence[Template]) -> None:
        self._templates = templates
        self._detect_objects: Callable[[Frame], tuple[list[SceneObject], int]] | None = None
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)

    def __call__(self, frame: Frame) -> FrameResult:
        from ..camera.detection import SimulatedDetector

        try:
            if self._detect_objects is None:
                detector = self._resources.enter_context(SimulatedDetector(self._templates))
                self._detect_objects = detector.detect_objects
            return FrameResult(*self._detect_objects(frame))
        except BaseException:
            self._detect_objects = None
            self._resources.close()
            raise


def create_engine(name: str, templates: Sequence[Template]) -> Engine:
    """Return the detector of the backend `name`, which is a key of BACKENDS."""
    if name == "sim":
        return _SimulatorEngine(templates)
    table = TemplateTable.from_templates(templates)
    if name == "model":
        return lambda frame: FrameResult(
            detect_objects(IntegerStages(halve_image(frame)), table), None
        )
    from striate_model.reference.detection import FloatStages

    return lambda frame: FrameResult(detect_objects(FloatStages(halve_image(frame)), table), None)


def _detect_on_worker(engine_arguments: bytes, frame: Frame) -> FrameResult:
    """Search `frame` with this thread's engine, which is reused until the arguments change."""
    if getattr(_worker_cache, "engine_arguments", None) != engine_arguments:
        _worker_cache.engine = create_engine(*pickle.loads(engine_arguments))
        _worker_cache.engine_arguments = engine_arguments
    engine: Engine = _worker_cache.engine
    return engine(frame)


def detect_on_workers(
    executor: Executor, name: str, templates: Sequence[Template], frames: Iterable[Frame]
) -> Iterator[FrameResult]:
    """Yield each frame's result, in order, from an engine on each of the executor's workers."""
    return executor.map(partial(_detect_on_worker, pickle.dumps((name, templates))), frames)
