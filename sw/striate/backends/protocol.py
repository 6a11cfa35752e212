"""The interface of every backend, and the records that it returns."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Protocol

from striate_model.cnn.interpreter import ExecutionResult, Progress, ignore_progress
from striate_model.cnn.program import Program
from striate_model.fixed import Floats, Frame, Ints
from striate_model.kernels import Complexes
from striate_model.pathway.figure import POSITION_FRACTION, Figure
from striate_model.settings import Kind, Settings, Stage

from ..recognition.engines import Engine, Query


@dataclass(frozen=True)
class FigureGeometry:
    """The kind, centroid and size of a frame's foreground. Lengths are in frame pixels."""

    kind: Kind
    x: float
    y: float
    reach: float
    """The outer radius of the log-polar map."""

    @classmethod
    def from_figure(cls, figure: Figure) -> FigureGeometry:
        """Convert from the figure core's fixed-point format."""
        lengths = (figure.x, figure.y, figure.outer_radius)
        return cls(figure.kind, *(length / 2**POSITION_FRACTION for length in lengths))


@dataclass(frozen=True, eq=False)
class StageOutput:
    """The result of running the pathway up to one stage."""

    values: Floats
    """The hardware's integers times their scale, exactly: grey levels, or their square roots."""
    found: FigureGeometry
    cycles: int | None = None
    """RTL clock cycles from start to interrupt, or None on a software backend."""
    winner: int | None = None
    """For the overlaps stage, the index of the first entry with the largest overlap."""
    bins: Complexes | None = None
    """For the signature and overlaps stages, the complex low-frequency bins, at any scale."""


Planes = dict[str, Floats]
"""A program's inputs by name. There is at least one, and all have the same shape."""
ExecutionResults = Generator[ExecutionResult]


class Backend(Protocol):
    def get_engine(self, query: Query) -> Engine:
        """Return the `robust` recogniser that can run `query`."""
        ...

    def run_pathway(
        self, frame: Frame, settings: Settings, stage: Stage, standalone: bool = False
    ) -> StageOutput:
        """Run the pathway up to `stage`. With `standalone`, run only that filter, on `frame`."""
        ...

    def search_signatures(
        self, frame: Frame, settings: Settings, signatures: Ints, program: Program | None = None
    ) -> StageOutput:
        """Return the overlap of the frame's signature with each row of `signatures`.

        `signatures` must have at least one row. A `program`, which must have one input and one
        grey output, preprocesses the frame.
        """
        ...

    def run_program(
        self, program: Program, inputs: Planes, progress: Progress = ignore_progress
    ) -> ExecutionResult:
        """Run a CNN program once."""
        ...

    def run_sequence(
        self, program: Program, frames: Iterable[Planes], progress: Progress = ignore_progress
    ) -> ExecutionResults:
        """Run a CNN program once per frame.

        The planes persist between frames, so frames after the first may omit inputs.
        """
        ...
