"""The integer models of the `robust` recogniser, connected in the same order as the SoC's cores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fixed import Ints
from ..map_format import REDUCED_FORMAT
from ..pathway.chain import Trace
from ..pathway.figure import POSITION_FRACTION, Figure
from ..pathway.memory import compute_overlaps
from ..pathway.outputs import make_tables
from ..settings import Kind, Settings, Stage
from .decision import Candidate, Decision, DecisionRule, combine_distances, decide_query
from .descriptor import Descriptor, EntryTable, pack_colour
from .edges import detect_edges
from .frame import ColourFrame
from .normalisation import CROP_SIZE, Measurement, normalise_object
from .rotation import estimate_rotations, extract_phases
from .segmentation import Segmentation, segment_frame
from .shortlist import compute_colour_distances, compute_costs, select_shortlist
from .verification import compare_patches, sample_patches

_CROP_CENTRE = CROP_SIZE - 1 << POSITION_FRACTION - 1
CROP_FIGURE = Figure(
    Kind.FIGURE,
    background=0,
    is_inverted=False,
    gain=0,
    x=_CROP_CENTRE,
    y=_CROP_CENTRE,
    outer_radius=CROP_SIZE << POSITION_FRACTION - 1,
)
"""The geometry at which the pathway samples every crop. The last ring is the inscribed circle."""


@dataclass(frozen=True, eq=False)
class Match:
    """The result of searching an EntryTable for one frame."""

    overlaps: Ints
    candidates: list[Candidate]
    """The verified candidates, in the order of the shortlist."""
    decision: Decision


class RecogniserTrace:
    """The recogniser's stages for one frame, each computed on first use."""

    def __init__(self, frame: ColourFrame, settings: Settings, full_frame: bool = False) -> None:
        self.frame = frame
        self._settings = settings
        self._full_frame = full_frame

    @cached_property
    def segmentation(self) -> Segmentation:
        rules = self._settings.rules
        return segment_frame(detect_edges(self.frame, rules.edge, rules.contrast), self._full_frame)

    @cached_property
    def _normalised(self) -> tuple[Measurement, Ints]:
        return normalise_object(self.frame, self.segmentation)

    @property
    def measurement(self) -> Measurement:
        return self._normalised[0]

    @property
    def crop(self) -> Ints:
        return self._normalised[1]

    @cached_property
    def pathway(self) -> Trace:
        image = np.zeros((REDUCED_FORMAT.size, REDUCED_FORMAT.size), np.int64)
        image[:CROP_SIZE, :CROP_SIZE] = self.crop
        return Trace(image, CROP_FIGURE, make_tables(self._settings, REDUCED_FORMAT))

    @cached_property
    def signature(self) -> Ints:
        return self.pathway.compute_output(Stage.SIGNATURE).raw

    def sample_patches(self, angles: Ints) -> Ints:
        return sample_patches(self.crop, angles, self.measurement.kind is Kind.PHOTO)

    def compute_descriptor(self) -> Descriptor:
        return Descriptor(
            self.signature,
            extract_phases(self.pathway.low_words),
            self.sample_patches(np.zeros(1, np.int64))[0],
            pack_colour(self.measurement.colour),
            self.measurement.radius,
        )

    def match_entries(self, entries: EntryTable, rule: DecisionRule) -> Match:
        """Search `entries`, which must have at least one row, and apply `rule`."""
        measurement = self.measurement
        scores = compute_overlaps(self.signature, entries.signatures)
        colour_distances = compute_colour_distances(
            pack_colour(measurement.colour), entries.colours
        )
        shortlist = select_shortlist(compute_costs(scores, colour_distances))
        angles = estimate_rotations(
            extract_phases(self.pathway.low_words), entries.phases[shortlist]
        )
        mismatches = compare_patches(self.sample_patches(angles), entries.patches[shortlist])
        rows = np.column_stack([shortlist, angles, *mismatches, colour_distances[shortlist]])
        candidates = [
            Candidate(entry, angle, combine_distances(*terms))
            for entry, angle, *terms in rows.tolist()
        ]
        decision = decide_query(measurement, candidates, scores.tolist(), entries, rule)
        return Match(scores, candidates, decision)
