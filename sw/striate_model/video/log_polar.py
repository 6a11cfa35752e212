"""The video core `log_polar`."""

import math
from dataclasses import dataclass

from ..bitfields import Field
from ..fixed import Ints, round_shift
from ..map_format import MapFormat
from ..pathway.figure import POSITION_FRACTION
from ..pathway.log_polar import compute_log_polar_points
from ..pathway.sampler import SAMPLE_FRACTION, sample_bilinear
from ..registers import Register
from ..validation import check_argument
from .core import MIN_SIDE, SHELL_LATENCY, FrameFormat, VideoCore, VideoSettings, declare_parameter
from .registers import make_setting_registers

COORDINATE_BITS = 10
"""The integer bits of the centre and of the radius."""
GEOMETRY_FRACTION = 8
"""The fraction bits of the centre and of the radius."""
MAX_SIDE = 1 << COORDINATE_BITS
BLOCK_PIXELS = 2048
"""The number of pixels in one 18-kbit block RAM."""
MAX_BLOCK_RAMS = 192
_MAP_SIZES = (32, 64, 128, 256)
_TURNAROUND_CYCLES = 47
_PIPELINE_CYCLES = SHELL_LATENCY + 63


def make_log_polar_settings(x: float, y: float, radius: float) -> VideoSettings:
    """Return the settings for the centre (`x`, `y`) and the outer `radius`, all in pixels."""
    values = {"centre_x": x, "centre_y": y, "radius": radius}
    return VideoSettings(
        {name: {"value": round(value * 2**GEOMETRY_FRACTION)} for name, value in values.items()}
    )


@dataclass(frozen=True)
class LogPolarCore(VideoCore):
    """Pixel k of output line n is the frame's value at the angle 2 pi k / N on ring n of N.

    N is `map_size`. The last ring has the radius `radius`, and neighbouring rings' radii have the
    ratio (1 + sin(pi / N)) / (1 - sin(pi / N)), so the first is about 1/500 of the last. Rotating
    the frame about the centre shifts the map horizontally, and scaling it shifts the map
    vertically. By default the centre is the frame's, and the last ring passes through its corners.
    """

    name = "log_polar"
    summary = (
        "A log-polar transform with bilinear interpolation. It stores a frame in its own buffer, "
        "and then outputs the map, each at one pixel per cycle."
    )
    identifier = b"SPOL"

    width: int = declare_parameter(320, MIN_SIDE, MAX_SIDE, "pixels per input line")
    height: int = declare_parameter(240, MIN_SIDE, MAX_SIDE, "lines per input frame")
    map_size: int = declare_parameter(
        128, _MAP_SIZES[0], _MAP_SIZES[-1], "number of rings and of angles, a power of two"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_argument(
            self.map_size in _MAP_SIZES, f"map_size must be 32, 64, 128 or 256, not {self.map_size}"
        )
        block_count = 4 * math.ceil(self.quad_count / BLOCK_PIXELS)
        check_argument(
            block_count <= MAX_BLOCK_RAMS,
            f"the frame must fit {MAX_BLOCK_RAMS} block RAMs ({MAX_BLOCK_RAMS * BLOCK_PIXELS:,} "
            f"pixels), but width={self.width} and height={self.height} need {block_count}",
        )

    @property
    def quad_count(self) -> int:
        """The number of 2x2 blocks that cover the frame. It is the depth of each of four banks."""
        return math.ceil(self.width / 2) * math.ceil(self.height / 2)

    @property
    def map_format(self) -> MapFormat:
        return MapFormat.from_frame_size(self.map_size)

    @property
    def output_format(self) -> FrameFormat:
        doc = (
            "grey level, or 0 outside the frame; each line is a ring, from the innermost, and "
            "starts on the positive x axis and rotates towards the positive y axis"
        )
        return FrameFormat(self.map_size, self.map_size, doc)

    @property
    def setting_registers(self) -> tuple[Register, ...]:
        def make_fields(subject: str) -> tuple[Field]:
            doc = f"{subject}, in pixels; {GEOMETRY_FRACTION} fraction bits"
            return (Field("value", COORDINATE_BITS + GEOMETRY_FRACTION, doc),)

        return make_setting_registers(
            centre_x=make_fields("distance of the map's centre from the first column"),
            centre_y=make_fields("distance of the map's centre from the first line"),
            radius=make_fields("radius of the last ring"),
        )

    @property
    def default_settings(self) -> VideoSettings:
        x = (self.width - 1) / 2
        y = (self.height - 1) / 2
        return make_log_polar_settings(x, y, math.hypot(x, y))

    @property
    def example_settings(self) -> VideoSettings:
        return make_log_polar_settings(0.3 * self.width, 0.6 * self.height, 0.45 * self.height)

    @property
    def cycles_per_frame(self) -> int:
        return self.input_format.pixel_count + self.output_format.pixel_count + _TURNAROUND_CYCLES

    @property
    def latency_cycles(self) -> int:
        return self.input_format.pixel_count + _PIPELINE_CYCLES

    def _compute_output(self, frame: Ints, settings: VideoSettings) -> Ints:
        geometry = (
            settings.registers[name]["value"] << POSITION_FRACTION - GEOMETRY_FRACTION
            for name in ("centre_x", "centre_y", "radius")
        )
        x, y = compute_log_polar_points(self.map_format, *geometry)
        return round_shift(sample_bilinear(frame, 0, x, y), SAMPLE_FRACTION)
