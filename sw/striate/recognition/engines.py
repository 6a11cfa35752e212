"""The `robust` recogniser's jobs, behind one interface, on the integer model and in floats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from striate_model.cnn.program import Program
from striate_model.fixed import Floats, Frame, Ints, quantise_values
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.pathway.pooling import SIGNATURE_FRACTION
from striate_model.recognition.chain import Match, RecogniserTrace
from striate_model.recognition.decision import MAX_DISTANCE, Candidate, DecisionRule, decide_query
from striate_model.recognition.descriptor import Descriptor, EntryTable
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.normalisation import GRID_FRACTION, Colour, Measurement
from striate_model.recognition.rotation import ANGLE_COUNT, PHASE_WIDTH
from striate_model.recognition.shortlist import DISTANCE_FRACTION, compute_costs, select_shortlist
from striate_model.reference.pathway import compute_overlaps as compute_float_overlaps
from striate_model.settings import Settings, Stage

if TYPE_CHECKING:
    from striate_model.reference.recognition import RecogniserTrace as FloatTrace


@dataclass(frozen=True, eq=False)
class Query:
    frame: ColourFrame
    settings: Settings
    full_frame: bool = False
    """Treat the frame as a photo unless its border is uniform."""
    program: Program | None = None
    """A CNN program that first replaces the luminance."""


@dataclass(frozen=True, eq=False)
class StageResult:
    values: Floats
    measurement: Measurement
    cycles: int | None = None


@dataclass(frozen=True, eq=False)
class MatchResult:
    match: Match
    measurement: Measurement
    mask_levels: Ints
    """The mask, in the format of `Segmentation.to_levels`."""
    cycles: int | None = None


class Engine(Protocol):
    def run_stage(self, query: Query, stage: Stage) -> StageResult:
        """Run up to SEGMENTATION, PATCH, or any stage from FIGURE to SIGNATURE."""
        ...

    def compute_descriptor(self, query: Query) -> Descriptor: ...

    def match_entries(self, query: Query, entries: EntryTable, rule: DecisionRule) -> MatchResult:
        """Search `entries`, which must have at least one row, and apply `rule`."""
        ...


ApplyProgram = Callable[[Program | None, Frame], Frame]


def _apply_program(query: Query, apply_program: ApplyProgram) -> ColourFrame:
    return replace(query.frame, luma=apply_program(query.program, query.frame.luma))


class ModelEngine:
    def __init__(self, apply_program: ApplyProgram) -> None:
        self._apply_program = apply_program

    def _trace_query(self, query: Query) -> RecogniserTrace:
        frame = _apply_program(query, self._apply_program)
        return RecogniserTrace(frame, query.settings, query.full_frame)

    def run_stage(self, query: Query, stage: Stage) -> StageResult:
        trace = self._trace_query(query)
        if stage is Stage.SEGMENTATION:
            values = trace.segmentation.to_levels().astype(float)
        elif stage is Stage.PATCH:
            values = trace.compute_descriptor().patch.astype(float)
        else:
            values = trace.pathway.compute_output(stage).values
        return StageResult(values, trace.measurement)

    def compute_descriptor(self, query: Query) -> Descriptor:
        return self._trace_query(query).compute_descriptor()

    def match_entries(self, query: Query, entries: EntryTable, rule: DecisionRule) -> MatchResult:
        trace = self._trace_query(query)
        match = trace.match_entries(entries, rule)
        return MatchResult(match, trace.measurement, trace.segmentation.to_levels())


class ReferenceEngine:
    """Computes in floats, and rounds its results to the formats that galleries store."""

    def __init__(self, apply_program: ApplyProgram) -> None:
        from striate_model.reference import recognition  # SciPy's import would slow every command

        self._reference = recognition
        self._apply_program = apply_program

    def _trace_query(self, query: Query) -> tuple[FloatTrace, Measurement]:
        frame = _apply_program(query, self._apply_program)
        trace = self._reference.RecogniserTrace(frame, query.settings, query.full_frame)
        measured = trace.object
        lengths = np.array([measured.centre.real, measured.centre.imag, measured.radius])
        x, y, radius = quantise_values(lengths, GRID_FRACTION).tolist()
        colour = Colour(*quantise_values(measured.colour, 0).tolist())
        bounds = trace.segmentation.get_bounds()
        return trace, Measurement(
            measured.kind, x, y, radius, colour, round(measured.background), bounds
        )

    def run_stage(self, query: Query, stage: Stage) -> StageResult:
        trace, measurement = self._trace_query(query)
        if stage is Stage.SEGMENTATION:
            values = trace.segmentation.to_levels().astype(float)
        elif stage is Stage.PATCH:
            values = trace.sample_patch(0)
        else:
            values = getattr(trace.pathway, stage.name.lower())
        return StageResult(values, measurement)

    def compute_descriptor(self, query: Query) -> Descriptor:
        trace, measurement = self._trace_query(query)
        parts = np.stack([trace.phases.real.T, trace.phases.imag.T], -1)
        return Descriptor(
            quantise_values(trace.pathway.signature, SIGNATURE_FRACTION),
            np.floor(parts * (2 ** (PHASE_WIDTH - 1) - 0.5)).astype(np.int64),
            quantise_values(trace.sample_patch(0), 0),
            quantise_values(trace.object.colour, 0),
            measurement.radius,
        )

    def match_entries(self, query: Query, entries: EntryTable, rule: DecisionRule) -> MatchResult:
        reference = self._reference
        trace, measurement = self._trace_query(query)
        scores = compute_float_overlaps(trace.pathway.signature, entries.signatures.astype(float))
        overlaps = quantise_values(scores, OVERLAP_FRACTION)
        colour_distances = reference.compute_colour_distances(
            trace.object.colour, 1.0 * entries.colours
        )
        costs = compute_costs(overlaps, quantise_values(colour_distances, DISTANCE_FRACTION))
        candidates = []
        for entry in select_shortlist(costs).tolist():
            real, imag = entries.phases[entry].T + 0.5
            angle = reference.estimate_rotation(trace.phases, real + 1j * imag)
            distance = reference.compare_patches(
                trace.sample_patch(angle), 1.0 * entries.patches[entry]
            )
            candidates.append(
                Candidate(
                    entry,
                    round(angle / (2 * np.pi) * ANGLE_COUNT) % ANGLE_COUNT,
                    min(
                        round((distance + colour_distances[entry]) * 2**DISTANCE_FRACTION),
                        MAX_DISTANCE,
                    ),
                )
            )
        decision = decide_query(measurement, candidates, overlaps.tolist(), entries, rule)
        match = Match(overlaps, candidates, decision)
        return MatchResult(match, measurement, trace.segmentation.to_levels())
