"""The `robust` preset: the backend makes the whole decision, and the host only reports it."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from striate_model.cnn.program import Program
from striate_model.fixed import Ints
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.decision import SCALE_FRACTION, convert_to_match
from striate_model.recognition.descriptor import Descriptor, EntryTable
from striate_model.recognition.frame import CELL_SIZE, ColourFrame
from striate_model.recognition.normalisation import GRID_FRACTION, NO_CHROMA
from striate_model.recognition.rotation import convert_to_degrees
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import Kind, Settings

from ..backends.protocol import Backend
from ..images.io import ResizedImage
from .engines import MatchResult, Query
from .entry import Entry, make_entry_table
from .gallery import Gallery
from .pose_refinement import refine_pose
from .result import (
    EMPTY_REASON,
    NEAREST_COUNT,
    MaskOverlay,
    Neighbour,
    Recognition,
    describe_rejection,
)

MAX_PROBE_COUNT = 8
"""The number of a label's entries that are compared with the others, to estimate its spread."""
EDGE_CELLS = 2
"""A mask within this many cells of the frame's edge touches it, as erosion removes that many."""
_ENROLMENT_ERRORS = {
    Kind.BLANK: "an empty frame: no object stands out from the background",
    Kind.PHOTO: "no object is separate from the background, which reaches the image's edges "
    "with no gap; for a full-frame photo, make the gallery with --fit crop",
}


def measure_same_label_distances(entries: list[Entry], settings: Settings, fit: str) -> Ints:
    """For some of a label's entries, return the integer model's distance to the nearest other."""
    if len(entries) < 2:
        return np.zeros(0, np.int64)
    table = make_entry_table(entries)
    distances = []
    for probe in np.unique(np.linspace(0, len(entries) - 1, MAX_PROBE_COUNT).round()).astype(int):
        trace = RecogniserTrace(entries[probe].colour_frame, settings, fit == "crop")
        others = table.select_rows(np.delete(np.arange(len(entries)), probe))
        distances.append(trace.match_entries(others, THRESHOLDS.make_rule()).decision.distance)
    return np.array(distances)


def _add_geometry(
    result: Recognition, image: ResizedImage, match_result: MatchResult
) -> Recognition:
    """Convert the measurement from the frame's pixels to the image's."""
    measurement = match_result.measurement
    height, width = match_result.mask_levels.shape
    rows, columns = image.box

    def locate_point(x: float, y: float) -> tuple[float, float]:
        return image.map_to_source(columns.start + x, rows.start + y)

    result = replace(
        result,
        centre=locate_point(measurement.x / 2**GRID_FRACTION, measurement.y / 2**GRID_FRACTION),
        radius=measurement.radius / 2**GRID_FRACTION / image.scale_factor,
    )
    if measurement.kind is not Kind.FIGURE:
        return result
    left, right, top, bottom = measurement.bounds
    corners = (
        *locate_point(-0.5, -0.5),
        *locate_point(CELL_SIZE * width - 0.5, CELL_SIZE * height - 0.5),
    )
    return replace(
        result,
        touches_edge=min(left, top, width - 1 - right, height - 1 - bottom) <= EDGE_CELLS,
        mask=MaskOverlay(match_result.mask_levels > 0, corners),
    )


class RobustMethod:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._settings = settings

    def _make_query(self, frame: ColourFrame, fit: str, program: Program | None = None) -> Query:
        return Query(frame, self._settings, fit == "crop", program)

    def get_enrolment_error(self, image: ResizedImage, fit: str) -> str | None:
        """Return why the image cannot be enrolled, from the integer model's segmentation."""
        kind = RecogniserTrace(image.colour_frame, self._settings, fit == "crop").segmentation.kind
        return None if kind is Kind.PHOTO and fit == "crop" else _ENROLMENT_ERRORS.get(kind)

    def compute_descriptor(self, entry: Entry, fit: str) -> Descriptor:
        query = self._make_query(entry.colour_frame, fit)
        return self._backend.get_engine(query).compute_descriptor(query)

    def update_limits(self, gallery: Gallery) -> None:
        """Derive the accepted distances of each label that has an entry without them."""
        stale_labels = {entry.label for entry in gallery.entries if entry.max_distances is None}
        indices = defaultdict(list)
        for index, entry in enumerate(gallery.entries if stale_labels else ()):
            indices[entry.label].append(index)
        for label in stale_labels:
            entries = [gallery.entries[index] for index in indices[label]]
            distances = measure_same_label_distances(entries, self._settings, gallery.fit)
            limits = THRESHOLDS.compute_limits(distances, make_entry_table(entries).colours)
            for index, entry in zip(indices[label], entries, strict=True):
                gallery.entries[index] = replace(entry, max_distances=limits)

    def classify_image(
        self,
        gallery: Gallery,
        image: ResizedImage,
        threshold: float | None,
        program: Program | None,
    ) -> Recognition:
        query = self._make_query(image.colour_frame, gallery.fit, program)
        table = gallery.get_table()
        min_overlap = None
        if threshold is not None:  # overlaps are from 0 to 1, so a clamp changes no decision
            min_overlap = int(np.ceil(np.clip(threshold, -2, 2) * 2**OVERLAP_FRACTION))
        match_result = self._backend.get_engine(query).match_entries(
            query, table, THRESHOLDS.make_rule(min_overlap)
        )
        result = _report_match(gallery, table, match_result, threshold)
        if not result.nearest:
            return result
        result = _add_geometry(result, image, match_result)
        decision = match_result.match.decision
        if not decision.is_accepted:
            return replace(result, reason=describe_rejection(result))
        entry = gallery.entries[decision.entry]
        return replace(
            result,
            label=entry.label,
            rotation=convert_to_degrees(decision.angle),
            scale=decision.scale / 2**SCALE_FRACTION * entry.zoom / image.scale_factor,
        )

    def refine_pose(
        self, gallery: Gallery, image: ResizedImage, result: Recognition
    ) -> Recognition:
        """Improve the rotation and the scale on the host, by aligning the two frames' pixels."""
        if result.rotation is None or result.scale is None:
            return result
        start_time = time.perf_counter()
        entry = gallery.entries[result.nearest[0].entry]
        query, stored = (
            RecogniserTrace(source.colour_frame, self._settings, gallery.fit == "crop")
            for source in (image, entry)
        )
        zoom = entry.zoom / image.scale_factor
        rotation, scale = refine_pose(query, stored, result.rotation, result.scale / zoom)
        seconds = time.perf_counter() - start_time
        return replace(result, rotation=rotation, scale=scale * zoom, refine_seconds=seconds)


def _report_match(
    gallery: Gallery, table: EntryTable, match_result: MatchResult, threshold: float | None
) -> Recognition:
    """Return the result without its label, its reason and its geometry."""
    match, kind = match_result.match, match_result.measurement.kind
    overlaps = match.overlaps / 2**OVERLAP_FRACTION
    if kind is Kind.BLANK:
        return Recognition(
            None, EMPTY_REASON, 0.0, threshold or 0.0, [], match_result.cycles, 0 * overlaps, kind
        )
    neighbours = [
        Neighbour(
            gallery.entries[candidate.entry].label,
            float(overlaps[candidate.entry]),
            candidate.entry,
            gallery.entries[candidate.entry].source,
            convert_to_match(candidate.distance),
        )
        for candidate in sorted(match.candidates, key=lambda candidate: candidate.distance)
    ]
    best = neighbours[0]
    is_grey = int(match_result.measurement.colour.blue == NO_CHROMA)
    runner_up_margins = (
        other.match - convert_to_match(int(table.max_distances[other.entry, is_grey]))
        if threshold is None
        else other.score - threshold
        for other in neighbours
        if other.label != best.label
    )
    return Recognition(
        label=None,
        reason=None,
        score=best.score,
        threshold=threshold or 0.0,
        nearest=neighbours[:NEAREST_COUNT],
        cycles=match_result.cycles,
        overlaps=overlaps,
        kind=kind,
        match=best.match,
        least_match=convert_to_match(match.decision.max_distance) if threshold is None else 0,
        runner_up_margin=next(runner_up_margins, -np.inf),
    )
