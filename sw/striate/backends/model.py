"""The backend that runs the bit-exact integer model."""

from collections.abc import Iterable
from functools import partial

from striate_model.cnn.array import IntegerArray
from striate_model.cnn.interpreter import Progress, ignore_progress
from striate_model.cnn.program import Program
from striate_model.fixed import Fixed, Frame, Ints
from striate_model.pathway import chain, memory
from striate_model.pathway.spectrum import unpack_low_bins
from striate_model.settings import Settings, Stage

from ..recognition.engines import Engine, ModelEngine, Query
from .protocol import ExecutionResults, FigureGeometry, Planes, StageOutput
from .sequences import execute_sequence, peek_shape
from .software import SoftwareBackend, preprocess_frame


class ModelBackend(SoftwareBackend):
    def get_engine(self, query: Query) -> Engine:
        return ModelEngine(partial(preprocess_frame, self))

    def run_pathway(
        self, frame: Frame, settings: Settings, stage: Stage, standalone: bool = False
    ) -> StageOutput:
        trace = chain.Trace.from_frame(frame, settings, standalone)
        geometry = FigureGeometry.from_figure(trace.geometry)
        bins = unpack_low_bins(trace.low_words) if stage is Stage.SIGNATURE else None
        return StageOutput(trace.compute_output(stage).values, geometry, bins=bins)

    def run_sequence(
        self, program: Program, frames: Iterable[Planes], progress: Progress = ignore_progress
    ) -> ExecutionResults:
        shape, frames = peek_shape(frames)
        return execute_sequence(program, frames, IntegerArray(shape, progress))

    def search_signatures(
        self, frame: Frame, settings: Settings, signatures: Ints, program: Program | None = None
    ) -> StageOutput:
        trace = chain.Trace.from_frame(preprocess_frame(self, program, frame), settings)
        overlaps = memory.compute_overlaps(trace.compute_output(Stage.SIGNATURE).raw, signatures)
        return StageOutput(
            Fixed(overlaps, -memory.OVERLAP_FRACTION).values,
            FigureGeometry.from_figure(trace.geometry),
            winner=int(overlaps.argmax()),
            bins=unpack_low_bins(trace.low_words),
        )
