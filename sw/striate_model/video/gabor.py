"""The video core `gabor`, which has the 37 taps of `striate_model.pathway.compact_gabor`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..bitfields import Field
from ..fixed import Ints, quantise_values, round_shift
from ..kernels import Complexes, Gabor, sample_oriented_kernel
from ..pathway.compact_gabor import RADIUS, TAPS, WEIGHT_COUNT, compute_compact_energy
from ..pathway.gabor import ROUNDED_BITS
from ..pathway.gabor_fold import WEIGHT_WIDTH
from ..registers import Register
from ..validation import check_argument, check_range
from .core import MAX_PIXEL, SHELL_LATENCY, FrameFormat, VideoCore, VideoSettings, declare_parameter
from .registers import TABLE_ADDRESS, Table, make_setting_registers

WEIGHT_FRACTION = 11
RESPONSE_FRACTION = 2
"""The fraction bits to which the real and the imaginary response are rounded."""
MAX_ORIENTATIONS = 36
_COUNT_WIDTH = MAX_ORIENTATIONS.bit_length()
_BAND_HEIGHT = 32
"""The number of rows that the model filters at once, which limits its memory."""
_PIPELINE_CYCLES = SHELL_LATENCY + 33
_TAP_X, _TAP_Y = np.transpose(TAPS)


def make_gabor_kernels(orientation_count: int, omega: float = 1.0, gain: float = 1.0) -> Complexes:
    """Return 7x7 kernels, indexed [orientation, y, x], at multiples of pi / `orientation_count`.

    `omega` is the carrier's frequency in radians per pixel. Each kernel sums to 0. The first one's
    imaginary response to a vertical step edge is `gain` times the step.
    """
    angles = np.pi * np.arange(orientation_count) / orientation_count
    has_tap = np.zeros((2 * RADIUS + 1, 2 * RADIUS + 1), bool)
    has_tap[RADIUS, RADIUS] = True
    has_tap[RADIUS + _TAP_Y, RADIUS + _TAP_X] = has_tap[RADIUS - _TAP_Y, RADIUS - _TAP_X] = True

    def sample_kernels(kernel: Gabor) -> Complexes:
        samples = [sample_oriented_kernel(kernel, angle, RADIUS) for angle in angles]
        return np.asarray(np.array(samples) * has_tap)

    kernels = sample_kernels(Gabor(omega, kappa=math.inf))
    envelopes = sample_kernels(Gabor(0, kappa=math.inf))
    kernels -= envelopes * (kernels.sum((1, 2)) / envelopes.sum((1, 2)))[:, None, None]
    return np.asarray(gain * kernels / kernels[0, :, RADIUS + 1 :].imag.sum())


def _quantise_kernels(kernels: Complexes) -> Ints:
    """Return each kernel's weights. The centre absorbs the rounding errors of the real part."""
    taps = kernels[:, RADIUS + _TAP_Y, RADIUS + _TAP_X]
    real = quantise_values(taps.real, WEIGHT_FRACTION)
    total = kernels[:, RADIUS, RADIUS].real + 2 * taps.real.sum(1)
    centres = quantise_values(total, WEIGHT_FRACTION) - 2 * real.sum(1)
    return np.column_stack([centres, real, quantise_values(taps.imag, WEIGHT_FRACTION)])


@dataclass(frozen=True)
class GaborCore(VideoCore):
    """Each output is the largest modulus of the frame's correlations with several complex kernels.

    A pixel outside the frame has the value of the nearest pixel inside it. The default kernels are
    Gabor functions at evenly spaced angles from the x axis, with a carrier of 1 radian per pixel,
    and a sigma of 1 pixel parallel to the carrier and 2 perpendicular to it. They sum to 0, so a
    uniform area is black. The output at a step edge is about the height of the step.
    """

    name = "gabor"
    summary = (
        "The largest Gabor energy over several orientations, from complex kernels of 37 taps in a "
        "7x7 window. It processes `lanes` orientations per cycle, and replicates the border."
    )
    identifier = b"SGAB"

    orientations: int = declare_parameter(
        4, 1, MAX_ORIENTATIONS, "capacity of the weight table, in orientations"
    )
    lanes: int = declare_parameter(
        1, 1, 4, "orientations per cycle, a divisor of `orientations`; each uses 39 multipliers"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_argument(
            self.orientations % self.lanes == 0,
            f"lanes must divide orientations={self.orientations}, not {self.lanes}",
        )

    @property
    def output_format(self) -> FrameFormat:
        doc = f"the largest modulus of a response, clamped to {MAX_PIXEL}"
        return FrameFormat(self.width, self.height, doc)

    @property
    def setting_registers(self) -> tuple[Register, ...]:
        doc = (
            "only the first `count` orientations of `weights` are used; a pixel takes one cycle "
            "per `lanes` of them"
        )
        return make_setting_registers(orientations=(Field("count", _COUNT_WIDTH, doc),))

    @property
    def tables(self) -> tuple[Table, ...]:
        doc = (
            f"{WEIGHT_COUNT} weights per orientation, with {WEIGHT_FRACTION} fraction bits: the "
            f"centre, the real parts of {len(TAPS)} taps, then their imaginary parts. The taps are "
            "those after the centre in raster order with x^2 + y^2 <= 12; the opposite tap is the "
            "complex conjugate"
        )
        entry = Field("value", WEIGHT_WIDTH, doc, signed=True)
        return (Table("weights", TABLE_ADDRESS, self.orientations * WEIGHT_COUNT, entry),)

    def make_settings(self, kernels: Complexes) -> VideoSettings:
        """Return the settings for the result of `make_gabor_kernels`."""
        check_range("the number of kernels", len(kernels), 1, self.orientations)
        weights = np.zeros((self.orientations, WEIGHT_COUNT), np.int64)
        weights[: len(kernels)] = _quantise_kernels(kernels)
        settings = VideoSettings(
            {"orientations": {"count": len(kernels)}}, {"weights": tuple(weights.ravel().tolist())}
        )
        self.check_settings(settings)
        return settings

    @cached_property
    def default_settings(self) -> VideoSettings:
        return self.make_settings(make_gabor_kernels(self.orientations))

    @property
    def example_settings(self) -> VideoSettings:
        return self.make_settings(make_gabor_kernels(max(1, self.orientations - 1), 1.5, gain=2))

    def get_pass_count(self, orientation_count: int) -> int:
        """Return the cycles per pixel when `orientations.count` is `orientation_count`."""
        return max(1, math.ceil(min(orientation_count, self.orientations) / self.lanes))

    @property
    def cycles_per_frame(self) -> int:
        return self.input_format.pixel_count * self.get_pass_count(self.orientations)

    @property
    def latency_cycles(self) -> int:
        """An upper bound: a pixel waits for its first pass for 0 to `pass_count - 1` cycles."""
        pass_count = self.get_pass_count(self.orientations)
        lane_cycles = 2 * (self.lanes - 1).bit_length()
        return RADIUS * self.width + (RADIUS + 2) * pass_count + lane_cycles + _PIPELINE_CYCLES

    def _compute_output(self, frame: Ints, settings: VideoSettings) -> Ints:
        count = settings.registers["orientations"]["count"]
        weights = np.array(settings.tables["weights"], np.int64).reshape(-1, WEIGHT_COUNT)
        weights[count:] = 0
        padded = np.pad(frame << ROUNDED_BITS + RESPONSE_FRACTION - WEIGHT_FRACTION, RADIUS, "edge")
        bands = [
            compute_compact_energy(padded[row : row + _BAND_HEIGHT + 2 * RADIUS], weights)
            for row in range(0, self.height, _BAND_HEIGHT)
        ]
        # An energy has one more fraction bit than a response.
        energy = np.concatenate(bands)[:, RADIUS:-RADIUS]
        return np.minimum(round_shift(energy, RESPONSE_FRACTION + 1), MAX_PIXEL)
