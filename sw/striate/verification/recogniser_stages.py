"""The jobs by which `striate compare` checks each stage of the `robust` recogniser."""

from dataclasses import dataclass

import numpy as np

from striate_model.fixed import Floats
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.recognition.chain import Match, RecogniserTrace
from striate_model.recognition.decision import SCALE_FRACTION, convert_to_match
from striate_model.recognition.descriptor import EntryTable
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.normalisation import Measurement
from striate_model.recognition.rotation import convert_to_degrees
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import GALLERY_STAGES, Stage

from ..backends.protocol import Backend
from ..recognition.engines import Query

TEST_ENTRY_COUNT = 4


@dataclass(frozen=True, eq=False)
class StageValues:
    values: Floats
    measurement: Measurement
    cycles: int | None


def make_test_entries(query: Query) -> EntryTable:
    """Return the integer model's entries for the frame's four right-angle rotations."""
    frame = query.frame
    frames = [
        ColourFrame(
            np.rot90(frame.luma, quarter_turns),
            None if frame.chroma is None else np.rot90(frame.chroma, quarter_turns),
        )
        for quarter_turns in range(TEST_ENTRY_COUNT)
    ]
    descriptors = [
        RecogniserTrace(rotated, query.settings, query.full_frame).compute_descriptor()
        for rotated in frames
    ]
    # Change the other entries' brightness, so that the first is clearly the nearest.
    for descriptor in descriptors[1:]:
        descriptor.colour[2:] ^= 0x80
    limits = THRESHOLDS.compute_limits(np.zeros(0, np.int64), np.zeros((0, 4), np.int64))
    return EntryTable.from_descriptors(
        descriptors, np.zeros(TEST_ENTRY_COUNT, np.int64), np.tile(limits, (TEST_ENTRY_COUNT, 1))
    )


def _convert_to_direction(angle: int) -> tuple[float, float]:
    """Return the angle's cosine and sine, which unlike degrees are continuous at 0."""
    radians = np.radians(convert_to_degrees(angle))
    return float(np.cos(radians)), float(np.sin(radians))


def _extract_values(match: Match, stage: Stage) -> Floats:
    """Return the values that are compared for `stage`, which is one of GALLERY_STAGES."""
    candidates = sorted(match.candidates, key=lambda candidate: candidate.entry)
    decision = match.decision
    if stage is Stage.OVERLAPS:
        return np.asarray(match.overlaps / 2**OVERLAP_FRACTION)
    if stage is Stage.ROTATION:
        return np.ravel([_convert_to_direction(candidate.angle) for candidate in candidates])
    if stage is Stage.VERIFICATION:
        return np.array([convert_to_match(candidate.distance) for candidate in candidates])
    return np.array(
        [
            decision.is_accepted,
            decision.entry,
            *_convert_to_direction(decision.angle),
            decision.scale / 2**SCALE_FRACTION,
            convert_to_match(decision.distance),
            convert_to_match(decision.max_distance),
        ]
    )


def run_stage(query: Query, stage: Stage, entries: EntryTable, backend: Backend) -> StageValues:
    engine = backend.get_engine(query)
    if stage not in GALLERY_STAGES:
        result = engine.run_stage(query, stage)
        return StageValues(result.values, result.measurement, result.cycles)
    match_result = engine.match_entries(query, entries, THRESHOLDS.make_rule())
    return StageValues(
        _extract_values(match_result.match, stage), match_result.measurement, match_result.cycles
    )
