"""The video core `log_filter`."""

from dataclasses import dataclass

import numpy as np

from ..bitfields import Field
from ..fixed import Floats, Ints, quantise_values, round_shift
from ..kernels import sample_laplacian_of_gaussian
from ..pathway.log_filter import (
    RADIUS,
    TAP_CLASSES,
    WEIGHT_FRACTION,
    WEIGHT_WIDTH,
    correlate_tap_classes,
    log_weights,
)
from ..registers import Register
from .core import MAX_PIXEL, SHELL_LATENCY, FrameFormat, VideoCore, VideoSettings
from .registers import make_setting_registers

MEAN_FRACTION = 3
"""The fraction bits that make the mean of up to eight pixels exact."""
RESPONSE_FRACTION = WEIGHT_FRACTION + MEAN_FRACTION
WEIGHT_NAMES = ["weight_{}{}".format(*max(taps)) for taps in TAP_CLASSES]
"""The register of each of TAP_CLASSES. Its digits are the offsets of one of the class's taps."""
_MID_GREY = 128
_PIPELINE_CYCLES = SHELL_LATENCY + 22


def make_log_kernel(sigma: float = 1.0) -> Floats:
    """Return a 5x5 LoG whose taps sum to 0, and whose positive taps sum to 1."""
    kernel = sample_laplacian_of_gaussian(sigma)
    kernel -= kernel.mean()
    return np.asarray(kernel / kernel[kernel > 0].sum())


def make_log_filter_settings(
    kernel: Floats, offset: int = _MID_GREY, absolute: bool = False
) -> VideoSettings:
    """Return the settings for a 5x5 `kernel` that mirroring and transposing leave unchanged."""
    weights = log_weights(kernel)
    # The centre absorbs the rounding errors, so that a uniform frame has the kernel's own gain.
    weights[0] += int(quantise_values(np.asarray(kernel.sum()), WEIGHT_FRACTION)) - sum(weights)
    registers = {
        name: {"value": weight} for name, weight in zip(WEIGHT_NAMES, weights, strict=True)
    }
    return VideoSettings(registers | {"output": {"offset": offset, "absolute": int(absolute)}})


def _make_weight_field(taps: list[tuple[int, int]]) -> Field:
    x, y = max(taps)
    subject = f"sum of the {len(taps)} taps that are symmetric to ({x}, {y})" if x else "centre tap"
    return Field("value", WEIGHT_WIDTH, f"{subject}; {WEIGHT_FRACTION} fraction bits", signed=True)


@dataclass(frozen=True)
class LogFilterCore(VideoCore):
    """The response is the correlation of the frame with a 5x5 kernel, rounded to an integer.

    A pixel outside the frame has the value of the nearest pixel inside it. Mirroring and
    transposing leave the kernel unchanged, so six weights define it. The default is a Laplacian of
    Gaussian with a sigma of 1 pixel, whose taps sum to 0 and whose positive taps sum to 1. A
    uniform area is then mid-grey, a bright spot is darker, and an edge is a crossing of mid-grey.
    """

    name = "log_filter"
    summary = (
        "A 5x5 filter with the symmetries of a square, by default a Laplacian of Gaussian. "
        "It processes one pixel per cycle, and replicates the frame's border."
    )
    identifier = b"SLOG"

    @property
    def output_format(self) -> FrameFormat:
        doc = f"the rounded response plus `output.offset`, clamped to 0..{MAX_PIXEL}"
        return FrameFormat(self.width, self.height, doc)

    @property
    def setting_registers(self) -> tuple[Register, ...]:
        return make_setting_registers(
            **{
                name: (_make_weight_field(taps),)
                for name, taps in zip(WEIGHT_NAMES, TAP_CLASSES, strict=True)
            },
            output=(
                Field("offset", 8, "the output for a response of zero"),
                Field("absolute", 1, "if 1, use the absolute value of the response"),
            ),
        )

    @property
    def default_settings(self) -> VideoSettings:
        return make_log_filter_settings(make_log_kernel())

    @property
    def example_settings(self) -> VideoSettings:
        return make_log_filter_settings(4 * make_log_kernel(0.7), offset=16, absolute=True)

    @property
    def latency_cycles(self) -> int:
        return RADIUS * self.width + _PIPELINE_CYCLES

    def _compute_output(self, frame: Ints, settings: VideoSettings) -> Ints:
        weights = [settings.registers[name]["value"] for name in WEIGHT_NAMES]
        output = settings.registers["output"]
        total = correlate_tap_classes(np.pad(frame << MEAN_FRACTION, RADIUS, "edge"), weights)
        response = round_shift(total, RESPONSE_FRACTION)
        if output["absolute"]:
            response = np.abs(response)
        return np.clip(response + output["offset"], 0, MAX_PIXEL)
