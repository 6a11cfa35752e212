"""Resource counts, and a lower bound on the resources that a build requires."""

from dataclasses import asdict, dataclass
from math import ceil

from striate_hw.dsp.multipliers import BLOCK
from striate_hw.pathway.gabor import ARRAY_BLOCK_COUNT
from striate_model.pathway.compact_gabor import WEIGHT_COUNT
from striate_model.pathway.gabor_fold import WEIGHT_WIDTH
from striate_model.recognition.verification import PATCH_SIZE
from striate_model.registers import GABOR, get_shared_ram_depth
from striate_model.settings import Build
from striate_model.validation import check_argument

RESOURCE_NAMES = {
    "multipliers": "multipliers",
    "block_rams": "block RAMs",
    "luts": "LUTs",
    "flip_flops": "flip-flops",
}
"""The name in messages of each field of Resources."""
_BLOCK_RAM_BITS = 18 * 1024
_BLOCK_RAM_BYTE_BITS = 9
"""A byte occupies 9 bits of a block RAM, because of the parity bit."""
_BLOCK_RAM_WORD_BITS = 4 * _BLOCK_RAM_BYTE_BITS
_PARTIAL_SUM_BITS = 18
_FULL_FRAME_SIZE = 256
_MULTIPLIERS_PER_CNN_LANE = 4

# These lower bounds hold on both the ECP5 and the Virtex-4.
_MIN_PAPER_BUFFER_RAMS = 22
"""The block RAMs for the line buffers and tables of the paper's pathway, at full size."""
_MIN_PATHWAY_MULTIPLIERS = 22
"""The pathway's multipliers outside its Gabor core."""
_MIN_PATHWAY_LUTS = 20_000
_MIN_LUTS_PER_CNN_LANE = 700


@dataclass(frozen=True)
class Resources:
    """The resources that a design uses, or that a device has."""

    multipliers: int
    block_rams: int
    luts: int
    """Four-input LUTs, including those used as adders, RAMs and shift registers."""
    flip_flops: int

    def find_excesses(self, capacity: Resources) -> dict[str, int]:
        """Return the name and the value of each field that exceeds the same field of `capacity`."""
        limits = asdict(capacity)
        return {name: count for name, count in asdict(self).items() if count > limits[name]}

    def check_capacity(self, capacity: Resources, design_name: str, device_name: str) -> None:
        """Raise InputError, naming each resource whose count exceeds that in `capacity`."""
        excesses = [
            f"{count:,} {RESOURCE_NAMES[name]} (capacity {getattr(capacity, name):,})"
            for name, count in self.find_excesses(capacity).items()
        ]
        check_argument(
            not excesses,
            f"{design_name} does not fit the {device_name}: "
            f"it requires at least {' and '.join(excesses)}",
        )


def _has_paper_pathway(build: Build) -> bool:
    return build.pathway and not build.robust


def count_array_multipliers(build: Build) -> int:
    """Return the size of the array that the CNN and the paper's Gabor core share."""
    gabor_count = BLOCK * ARRAY_BLOCK_COUNT if _has_paper_pathway(build) else 0
    cnn_count = _MULTIPLIERS_PER_CNN_LANE * build.lanes if build.cnn else 0
    return max(gabor_count, cnn_count)


def _estimate_min_block_rams(build: Build) -> int:
    if build.size != _FULL_FRAME_SIZE:
        return 0  # synthesis may map the memories of a smaller frame to LUTs

    cell_count = build.size**2
    plane_bits = _BLOCK_RAM_BYTE_BITS * cell_count
    memory_bits = {
        "grey planes": plane_bits * build.grey_planes,
        "shared RAM": _BLOCK_RAM_WORD_BITS * get_shared_ram_depth(build),
    }
    if build.cnn:
        memory_bits["CNN bias"] = plane_bits
        memory_bits["binary planes"] = plane_bits * build.binary_planes // 8
        memory_bits["program"] = _BLOCK_RAM_WORD_BITS * build.program_words
        memory_bits["partial sums"] = _PARTIAL_SUM_BITS * build.sum_cells
    if build.pathway:
        signature_value_count = build.entries * build.map_format.signature_length
        memory_bits["signatures"] = _BLOCK_RAM_BYTE_BITS * signature_value_count
        memory_bits["Gabor weights"] = WEIGHT_WIDTH * GABOR.get_word_count(build)
    if build.robust:
        memory_bits["chroma"] = cell_count
        memory_bits["bit planes"] = cell_count
        memory_bits["patches"] = 8 * build.entries * PATCH_SIZE**2

    ram_count = sum(ceil(bits / _BLOCK_RAM_BITS) for bits in memory_bits.values())
    if _has_paper_pathway(build):
        ram_count += _MIN_PAPER_BUFFER_RAMS
    return ram_count


def estimate_min_resources(build: Build) -> Resources:
    """Return a lower bound, with which a build that cannot fit is rejected before synthesis."""
    multipliers = count_array_multipliers(build)
    luts = 0
    if build.pathway:
        multipliers += _MIN_PATHWAY_MULTIPLIERS
        luts += _MIN_PATHWAY_LUTS
    if build.robust and not build.low_area:
        multipliers += WEIGHT_COUNT
    if build.cnn:
        luts += _MIN_LUTS_PER_CNN_LANE * build.lanes
    return Resources(multipliers, _estimate_min_block_rams(build), luts, flip_flops=0)
