"""The build parameters, the run-time settings, and their named configurations and presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from .kernels import Gabor, OrientedKernel, sample_laplacian_of_gaussian
from .map_format import REDUCED_FORMAT, MapFormat
from .validation import check_argument, check_range

MAX_ORIENTATIONS = 180
MAX_RADIUS = 16
"""The largest radius of a CNN template, in cells."""
MAX_LANES = 32
MAX_PROGRAM_WORDS = 4096
SUM_CELLS_UNIT = 1024
"""`Build.sum_cells` must be a multiple of this."""


def get_size_bits(size: int) -> int:
    """Return log2 of the frame's side length `size`, which must be one that the cores support."""
    check_argument(size in (32, 64, 128, 256), f"size must be 32, 64, 128 or 256, not {size}")
    return size.bit_length() - 1


def get_max_radius(lane_count: int) -> int:
    """Return the largest template radius that a CNN with `lane_count` lanes can be built for."""
    return min(MAX_RADIUS, lane_count // 2 + 1)


@dataclass(frozen=True)
class Build:
    """The SoC's parameters that are fixed at synthesis."""

    size: int = 256
    """The side length of the frame in pixels, and of the log-polar map unless `robust` is 1."""
    entries: int = 64
    """The capacity of the associative memory, in signatures."""
    groups: int = 90
    """The capacity of the Gabor weight table, in groups of up to four orientations.

    90 groups hold any orientation count from 1 to 180. If `robust` is 1, a group is one
    orientation.
    """
    lanes: int = 32
    """The number of cells that the CNN updates per cycle. Each lane uses four multipliers."""
    grey_planes: int = 1
    """The number of full-size grey planes. The first is also the pathway's frame."""
    binary_planes: int = 3
    """The number of full-size binary planes."""
    program_words: int = 512
    """The size of the CNN's program memory, which holds instructions and kernels, in words."""
    pathway: bool = True
    """Whether the SoC includes the pathway."""
    cnn: bool = True
    """Whether the SoC includes the CNN."""
    sum_cells: int = 0
    """The capacity of the partial sum RAM, in cells over all layers. If 0, a step is one pass."""
    radius: int = 1
    """The radius of the largest template neighbourhood, in cells."""
    functions: int = 0
    """1 supports output functions other than the standard one, and arbitrary time constants."""
    robust: int = 0
    """1 builds the pathway as the `robust` recogniser, with a 64x64 map and an on-chip decision."""
    low_area: int = 0
    """1 selects cores that give the same results with fewer LUTs, in more cycles.

    The LoG filter and the Gabor core are serial, the CNN skips only whole rows of tiles, and some
    products and buffers use multipliers and block RAMs. No register reports it, because the
    firmware is the same.
    """

    def __post_init__(self) -> None:
        get_size_bits(self.size)
        check_argument(self.pathway or self.cnn, "pathway and cnn must not both be False")
        check_argument(
            self.lanes in (4, 8, 16, 32), f"lanes must be 4, 8, 16 or 32, not {self.lanes}"
        )
        check_range("entries", self.entries, 1, 255)
        check_range("groups", self.groups, 1, 255)
        check_range("grey_planes", self.grey_planes, 1, 8)
        # In a `robust` build, the region `chroma` takes half of the binary planes' addresses.
        check_range("binary_planes", self.binary_planes, 1, 8 if self.robust else 16)
        check_range("program_words", self.program_words, 64, MAX_PROGRAM_WORDS)
        check_range("sum_cells", self.sum_cells, 0, self.size**2)
        check_range("radius", self.radius, 1, get_max_radius(self.lanes))
        check_range("functions", self.functions, 0, 1)
        check_range("robust", self.robust, 0, 1)
        check_argument(
            not self.robust or (self.pathway and self.size >= REDUCED_FORMAT.size),
            f"robust=1 needs the pathway and a size of at least {REDUCED_FORMAT.size}, "
            f"not pathway={self.pathway} and size={self.size}",
        )
        check_range("low_area", self.low_area, 0, 1)
        # The firmware's timeout grows with `size`, and covers the serial cores only at 256.
        check_argument(
            not (self.low_area and self.pathway) or (self.robust and self.size == 256),
            "low_area=1 with the pathway needs robust=1 and size=256, "
            f"not robust={self.robust} and size={self.size}",
        )
        check_argument(
            self.sum_cells % SUM_CELLS_UNIT == 0,
            f"sum_cells must be a multiple of {SUM_CELLS_UNIT}, not {self.sum_cells}",
        )
        check_argument(
            self.sum_cells or (self.radius, self.functions) == (1, 0),
            "sum_cells=0 needs radius=1 and functions=0, "
            f"not radius={self.radius} and functions={self.functions}",
        )

    def to_fields(self) -> dict[str, int]:
        """Return the parameters under their names in the registers and in JSON."""
        return {
            "size": self.size,
            "entries": self.entries,
            "groups": self.groups,
            "lanes": self.lanes,
            "grey_planes": self.grey_planes,
            "binary_planes": self.binary_planes,
            "program_words": self.program_words,
            "pathway": self.pathway,
            "cnn": self.cnn,
            "sum_cells": self.sum_cells,
            "radius": self.radius,
            "functions": self.functions,
            "robust": self.robust,
            "low_area": self.low_area,
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, int]) -> Build:
        return cls(
            size=fields["size"],
            entries=fields["entries"],
            groups=fields["groups"],
            lanes=fields["lanes"],
            grey_planes=fields["grey_planes"],
            binary_planes=fields["binary_planes"],
            program_words=fields["program_words"],
            pathway=bool(fields["pathway"]),
            cnn=bool(fields["cnn"]),
            sum_cells=fields["sum_cells"],
            radius=fields["radius"],
            functions=fields["functions"],
            robust=fields["robust"],
            low_area=fields.get("low_area", 0),
        )

    @property
    def map_format(self) -> MapFormat:
        return REDUCED_FORMAT if self.robust else MapFormat.from_frame_size(self.size)


CONFIGS = {
    "full": Build(groups=27, lanes=16, program_words=1024, robust=1),
    "pathway": Build(groups=180, cnn=False, robust=1),
    "paper": Build(cnn=False),
    "cnn": Build(program_words=1024, pathway=False, sum_cells=256**2, radius=2, functions=1),
    "tiny": Build(size=64, lanes=4, pathway=False, sum_cells=64**2, radius=2, functions=1),
    "small": Build(entries=16, groups=27, lanes=4, robust=1, low_area=1),
}
CLOCKS_MHZ = {"full": 75, "pathway": 80, "paper": 75, "cnn": 85, "tiny": 60, "small": 75}
"""The target clock frequency of each configuration in CONFIGS."""


class Stage(IntEnum):
    """The pathway's stages. The register field `job.stage` selects the last to run."""

    FIGURE = 0
    LOGPOLAR = 1
    LOG = 2
    WEIGHTED = 3
    SPECTRUM = 4
    INVERSE = 5
    TEMPLATE = 6
    SIGNATURE = 7
    OVERLAPS = 8
    SEGMENTATION = 9
    """Precedes FIGURE. This and the following stages exist only in the `robust` recogniser."""
    PATCH = 10
    ROTATION = 11
    VERIFICATION = 12
    DECISION = 13


PAPER_STAGES = tuple(stage for stage in Stage if stage <= Stage.OVERLAPS)
ROBUST_STAGES = (Stage.SEGMENTATION, *(stage for stage in Stage if stage != Stage.SEGMENTATION))
"""The `robust` recogniser's stages, in dataflow order."""
GALLERY_STAGES = (Stage.OVERLAPS, Stage.ROTATION, Stage.VERIFICATION, Stage.DECISION)
"""The stages that compare the frame with gallery entries."""

STANDALONE_STAGES = (Stage.LOG, Stage.SPECTRUM, Stage.TEMPLATE)
"""The stages whose core can also run standalone, with the frame as its input."""


class Kind(IntEnum):
    """The classification of a frame by segmentation."""

    BLANK = 0
    """The frame contains no object."""
    PHOTO = 1
    """The entire frame is sampled, around its centre."""
    FIGURE = 2
    """The frame contains an object, which is masked and sampled around its centroid."""


@dataclass(frozen=True)
class FigureRules:
    """The segmentation thresholds. The background level g is the median of the frame's border.

    The `robust` recogniser uses only `contrast` and `edge`. The figure core uses all but `edge`.
    """

    contrast: int = 14
    """A pixel is a foreground candidate if |pixel - g| > max(contrast, g >> contrast_shift)."""
    contrast_shift: int = 3
    plain: float = 0.7
    """The background is uniform if at least this fraction of the border is not a candidate."""
    plain_extreme: float = 0.5
    """Replaces `plain` if g < `dark` or g >= `light`, so that silhouettes may touch the border."""
    dark: int = 16
    light: int = 192
    ink_shift: int = 2
    """A foreground whose mean is below g / 2**ink_shift is dark on light, and is inverted."""
    trim: float = 1.75
    """A trimming pass discards the pixels beyond this many RMS radii. It is a multiple of 1/16."""
    trims: int = 3
    """The number of trimming passes."""
    reach: float = 2.6
    """The outer radius of the log-polar map, as a multiple of the foreground's RMS radius."""
    edge: int = 10
    """In the `robust` recogniser, a cell is an edge if its sharpness exceeds this."""

    def __post_init__(self) -> None:
        check_range("contrast", self.contrast, 0, 255)
        check_range("contrast_shift", self.contrast_shift, 0, 7)
        check_range("plain", self.plain, 0, 1)
        check_range("plain_extreme", self.plain_extreme, 0, 1)
        check_range("dark", self.dark, 0, 255)
        check_range("light", self.light, 0, 255)
        check_range("ink_shift", self.ink_shift, 0, 7)
        check_range("trim", self.trim, 1, 3.75)
        check_range("trims", self.trims, 0, 7)
        check_range("reach", self.reach, 0.25, 3.99)
        check_range("edge", self.edge, 0, 255)
        check_argument(self.trim * 16 % 1 == 0, f"trim must be a multiple of 1/16, not {self.trim}")


@dataclass(frozen=True)
class Settings:
    """The settings that the host loads before a job. The defaults are the `robust` preset."""

    find_figure: bool = True
    """Whether to segment the frame. If False, the entire frame is sampled, around its centre."""
    rules: FigureRules = field(default_factory=FigureRules)
    log_kernel: tuple[tuple[float, ...], ...] = tuple(
        map(tuple, sample_laplacian_of_gaussian().tolist())
    )
    """The LoG filter's 5x5 weights, which must be invariant under mirroring and transposition."""
    ring_power: float = 1.0
    """The ring of radius r has the weight (r / outer radius) ** ring_power."""
    root_spectrum: bool = True
    """Whether to take the square root of the spectrum's modulus."""
    gabor_kernel: OrientedKernel = field(default_factory=Gabor)
    """The kernel must be even in v. In u, its real part must be even and its imaginary part odd."""
    orientations: int = 4
    """The number of Gabor orientations."""

    def __post_init__(self) -> None:
        check_range("orientations", self.orientations, 1, MAX_ORIENTATIONS)
        check_range("ring_power", self.ring_power, 0, 2)


PRESETS = {
    "robust": Settings(),
    "paper": Settings(find_figure=False, ring_power=0.0, root_spectrum=False, orientations=36),
}
