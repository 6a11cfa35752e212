"""The backend that runs the floating-point reference."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from striate_model.cnn.interpreter import Progress, ignore_progress
from striate_model.cnn.program import Program
from striate_model.fixed import Frame, Ints
from striate_model.reference import pathway as reference
from striate_model.reference.cnn import FloatArray
from striate_model.settings import Settings, Stage

from ..recognition.engines import Engine, Query, ReferenceEngine
from .protocol import ExecutionResults, FigureGeometry, Planes, StageOutput
from .sequences import execute_sequence, peek_shape
from .software import SoftwareBackend, preprocess_frame


class ReferenceBackend(SoftwareBackend):
    def get_engine(self, query: Query) -> Engine:
        return ReferenceEngine(partial(preprocess_frame, self))

    def run_pathway(
        self, frame: Frame, settings: Settings, stage: Stage, standalone: bool = False
    ) -> StageOutput:
        trace = reference.Trace.from_frame(frame, settings, standalone)
        figure = trace.geometry
        geometry = FigureGeometry(figure.kind, figure.x, figure.y, figure.outer_radius)
        bins = trace.low_bins if stage is Stage.SIGNATURE else None
        return StageOutput(getattr(trace, stage.name.lower()), geometry, bins=bins)

    def run_sequence(
        self, program: Program, frames: Iterable[Planes], progress: Progress = ignore_progress
    ) -> ExecutionResults:
        shape, frames = peek_shape(frames)
        return execute_sequence(program, frames, FloatArray(shape, progress))

    def search_signatures(
        self, frame: Frame, settings: Settings, signatures: Ints, program: Program | None = None
    ) -> StageOutput:
        query = self.run_pathway(preprocess_frame(self, program, frame), settings, Stage.SIGNATURE)
        overlaps = reference.compute_overlaps(query.values, signatures.astype(float))
        return replace(query, values=overlaps, winner=int(overlaps.argmax()))
