"""The integer models, connected in the same order as the SoC's cores."""

from functools import cached_property

import numpy as np

from ..fixed import Fixed, Frame, Ints
from ..map_format import MapFormat
from ..settings import Settings, Stage
from . import compact_gabor, gabor_fold, spectrum
from .figure import Figure, find_figure
from .gabor import compute_gabor_energy
from .log_filter import log_filter
from .log_polar import compute_log_polar_points
from .outputs import Tables, make_stage_output, make_tables
from .pooling import compute_signature
from .ring_weight import apply_ring_weights
from .sampler import SAMPLE_FRACTION, sample_bilinear


class Trace:
    """The pathway's stages for one square image, each computed on first use.

    `geometry` has the centre and the radius of the log-polar map. With `standalone`, the input of
    the LoG filter, of the FFT and of the Gabor filter is the image instead of the previous stage.
    """

    def __init__(
        self, image: Ints, geometry: Figure, tables: Tables, standalone: bool = False
    ) -> None:
        self.geometry = geometry
        self._image = image
        self._tables = tables
        self._format = tables.map_format
        self._size = tables.map_format.size
        self._standalone = standalone
        self._block_exponents: list[int] = []

    @classmethod
    def from_frame(cls, frame: Frame, settings: Settings, standalone: bool = False) -> Trace:
        """Return a trace of the paper's pathway, whose log-polar map has the frame's size."""
        tables = make_tables(settings, MapFormat.from_frame_size(len(frame)))
        geometry, image = find_figure(frame, tables.rules, settings.find_figure and not standalone)
        return cls(image, geometry, tables, standalone)

    def compute_output(self, stage: Stage) -> Fixed:
        raw = self._compute_raw_output(stage)
        return make_stage_output(
            stage, raw, self._tables, self._standalone, self.geometry.gain, self._block_exponents
        )

    @property
    def low_words(self) -> Ints:
        """The spectrum's low-frequency bins, in the format of `spectrum.pack_low_bins`."""
        return spectrum.pack_low_bins(self._modulus.bins, self._format)

    def _compute_raw_output(self, stage: Stage) -> Ints:
        stored_row_count = self._size // 2 + 1  # the other rows follow by point symmetry
        match stage:
            case Stage.FIGURE:
                return self._raster
            case Stage.LOGPOLAR:
                return self._samples
            case Stage.LOG:
                return self._log
            case Stage.WEIGHTED:
                return self._weighted
            case Stage.SPECTRUM:
                return self._modulus.mantissa << self._modulus.shift
            case Stage.INVERSE:
                return self._compute_inverse(np.arange(stored_row_count))
            case Stage.TEMPLATE:
                return self._compute_template(self._size if self._standalone else stored_row_count)
            case Stage.SIGNATURE:
                return compute_signature(
                    self._compute_template(self._format.pooled_row_count), self._format.pool_shape
                )
        raise ValueError(f"stage must be from FIGURE to SIGNATURE, not {stage.name}")

    @cached_property
    def _raster(self) -> Ints:
        return self._image << self.geometry.gain + SAMPLE_FRACTION

    @cached_property
    def _samples(self) -> Ints:
        geometry = self.geometry
        points = compute_log_polar_points(
            self._format, geometry.x, geometry.y, geometry.outer_radius
        )
        return sample_bilinear(self._image, geometry.gain, *points)

    @cached_property
    def _log(self) -> Ints:
        return log_filter(
            self._raster if self._standalone else self._samples, self._tables.log_weights
        )

    @cached_property
    def _weighted(self) -> Ints:
        return apply_ring_weights(self._log, self._tables.ring_mantissas)

    @cached_property
    def _modulus(self) -> spectrum.Modulus:
        shifts = self._tables.ring_shifts
        if self._standalone:
            values, shifts = self._raster, np.zeros_like(shifts)
        else:
            values = self._weighted
        modulus, self._block_exponents = spectrum.compute_modulus(
            values, shifts, self._tables.settings.root_spectrum
        )
        return modulus

    def _compute_inverse(self, rows: Ints) -> Ints:
        result, self._block_exponents[2:] = spectrum.invert_modulus(self._modulus, rows)
        return result

    def _compute_template(self, height: int) -> Ints:
        """Return the first `height` rows of the Gabor stage's output."""
        is_compact = self._format.has_compact_gabor
        radius = compact_gabor.RADIUS if is_compact else gabor_fold.RADIUS
        rows = np.arange(-radius, height + radius) % self._size
        source = self._raster[rows] >> 1 if self._standalone else self._compute_inverse(rows)
        compute_energy = (
            compact_gabor.compute_compact_energy if is_compact else compute_gabor_energy
        )
        return compute_energy(source, self._tables.bank.words)
