"""The `paper` preset: the hardware computes the overlaps, and the host applies a threshold.

The paper estimates no pose, so the host correlates the low bins of the two log-polar spectra.
"""

from dataclasses import replace

import numpy as np

from striate_model.cnn.program import Program
from striate_model.fixed import Floats, quantise_values
from striate_model.kernels import Complexes
from striate_model.map_format import MapFormat
from striate_model.pathway.figure import encode_figure_rules, measure_border
from striate_model.pathway.pooling import SIGNATURE_FRACTION
from striate_model.settings import Kind, Settings, Stage

from ..backends.protocol import Backend
from ..images.io import FRAME_SIZE, ResizedImage
from .entry import Entry, PaperDescriptor
from .gallery import Gallery
from .result import EMPTY_REASON, NEAREST_COUNT, Neighbour, Recognition, describe_rejection

_FORMAT = MapFormat.from_frame_size(FRAME_SIZE)
_ROWS = np.array(_FORMAT.low_rows)
_COLUMNS = np.arange(_FORMAT.low_shape[1])
_COLUMN_WEIGHTS = np.where(_COLUMNS, 2, 1)  # each column but 0 has a conjugate
_COARSE_SHIFTS = (np.arange(-64.0, 65.0), np.arange(0.0, FRAME_SIZE, 2))
_FINE_SHIFTS = (np.linspace(-1, 1, 41), np.linspace(-2, 2, 41))
"""The shifts at which the correlation is evaluated, in rings and in angular samples."""
_DISTANCE_LIMITS = {False: (0.025, 0.03, 0.06), True: (0.069, 0.075, 0.11)}
"""By `root_spectrum`: the accepted distance between unit signatures for a label with one entry,
and the range to which a larger label's typical distance is clamped."""


def _whiten_bins(bins: Complexes) -> Complexes:
    """Take the root of each modulus, drop the mean, and scale to unit energy."""
    whitened = bins / np.sqrt(abs(bins).clip(1e-20))
    whitened[0, 0] = 0
    return np.asarray(whitened / np.sqrt((abs(whitened) ** 2 * _COLUMN_WEIGHTS).sum()).clip(1e-20))


def _correlate_bins(product: Complexes, rings: Floats, angles: Floats) -> Floats:
    along_rings = np.exp(2j * np.pi / FRAME_SIZE * np.outer(rings, _ROWS))
    along_angles = _COLUMN_WEIGHTS[:, None] * np.exp(
        2j * np.pi / FRAME_SIZE * np.outer(_COLUMNS, angles)
    )
    return np.asarray((along_rings @ product @ along_angles).real)


def _estimate_pose(product: Complexes) -> tuple[float, float]:
    """Return the anticlockwise degrees and the ratio of sizes at the correlation's peak."""
    # Column 0 is dominated by the step from the last ring to the first, which is fixed.
    product = product * (_COLUMNS > 0)
    shift = np.zeros(2)
    for grid in (_COARSE_SHIFTS, _FINE_SHIFTS):
        surface = _correlate_bins(product, *grid)
        peak = np.unravel_index(surface.argmax(), surface.shape)
        ring, angle = (axis[index] for axis, index in zip(grid, peak, strict=True))
        product *= np.exp(2j * np.pi / FRAME_SIZE * (ring * _ROWS[:, None] + angle * _COLUMNS))
        shift += ring, angle
    degrees = round(-shift[1] * 360 / FRAME_SIZE, 2) % 360
    return float(degrees), float(_FORMAT.ring_ratio ** shift[0])


class PaperMethod:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._settings = settings

    def get_enrolment_error(self, image: ResizedImage, fit: str) -> str | None:
        """Return why the image cannot be enrolled, without using the backend."""
        rules = encode_figure_rules(self._settings.rules, 4 * FRAME_SIZE - 4)
        background, threshold, _ = measure_border(image.frame, rules)
        is_blank = abs(image.frame.astype(int) - background).max() <= threshold
        return "an empty frame cannot be enrolled" if is_blank else None

    def compute_descriptor(self, entry: Entry, fit: str) -> PaperDescriptor:
        output = self._backend.run_pathway(entry.frame, self._settings, Stage.SIGNATURE)
        assert output.bins is not None
        bins = (output.bins / (abs(output.bins).max() or 1)).astype(np.complex64)
        return PaperDescriptor(quantise_values(output.values, SIGNATURE_FRACTION), bins)

    def update_limits(self, gallery: Gallery) -> None:
        """Do nothing, because this method computes its thresholds for each query."""

    def compute_threshold(self, gallery: Gallery, label: str) -> float:
        """Return the smallest overlap that `label` accepts."""
        single_entry_distance, min_distance, max_distance = _DISTANCE_LIMITS[
            self._settings.root_spectrum
        ]
        signatures = np.array(
            [entry.signature for entry in gallery.entries if entry.label == label]
        )
        if len(signatures) == 1:
            return 1 - single_entry_distance**2 / 2
        units = signatures / np.linalg.norm(signatures, axis=1, keepdims=True).clip(1e-9)
        overlaps = units @ units.T
        np.fill_diagonal(overlaps, -1)
        distance = np.median(np.sqrt((2 - 2 * overlaps.max(1)).clip(0))).clip(
            min_distance, max_distance
        )
        return float(1 - distance**2 / 2)

    def classify_image(
        self,
        gallery: Gallery,
        image: ResizedImage,
        threshold: float | None,
        program: Program | None,
    ) -> Recognition:
        output = self._backend.search_signatures(
            image.frame, self._settings, gallery.signatures, program
        )
        overlaps, kind = output.values, output.found.kind
        if kind is Kind.BLANK or not overlaps.any():
            return Recognition(
                None, EMPTY_REASON, 0.0, threshold or 0.0, [], output.cycles, 0 * overlaps, kind
            )

        def get_threshold(label: str) -> float:
            return self.compute_threshold(gallery, label) if threshold is None else threshold

        assert output.bins is not None
        order = np.argsort(-overlaps, kind="stable").tolist()
        nearest = []
        products = []
        for index in order[:NEAREST_COUNT]:
            entry = gallery.entries[index]
            assert isinstance(entry.descriptor, PaperDescriptor)
            entry_bins = _whiten_bins(entry.descriptor.bins.astype(np.complex128))
            products.append(_whiten_bins(output.bins) * entry_bins.conj())
            match = float(_correlate_bins(products[-1], *_COARSE_SHIFTS).max().clip(0, 1))
            nearest.append(
                Neighbour(entry.label, float(overlaps[index]), index, entry.source, match)
            )
        best = nearest[0]
        labels = gallery.labels
        result = Recognition(
            label=None,
            reason=None,
            score=best.score,
            threshold=get_threshold(best.label),
            nearest=nearest,
            cycles=output.cycles,
            overlaps=overlaps,
            kind=kind,
            match=best.match,
            centre=image.map_to_source(output.found.x, output.found.y),
            radius=output.found.reach / image.scale_factor / self._settings.rules.reach,
        )
        runner_up = next((index for index in order if labels[index] != best.label), None)
        if runner_up is not None:
            margin = overlaps[runner_up] - get_threshold(labels[runner_up])
            result = replace(result, runner_up_margin=margin)
        if result.margin < 0:
            return replace(result, reason=describe_rejection(result))
        rotation, scale = _estimate_pose(products[0])
        scale *= gallery.entries[best.entry].zoom / image.scale_factor
        return replace(result, label=best.label, rotation=rotation, scale=scale)

    def refine_pose(
        self, gallery: Gallery, image: ResizedImage, result: Recognition
    ) -> Recognition:
        """Return `result` unchanged, because this method has no pose refinement."""
        return result
