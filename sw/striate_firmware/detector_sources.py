"""The C sources of the detector's schedule, with the constants and the tables of its model."""

from striate_model.camera.registers import Region
from striate_model.detection import (
    blobs,
    geometry,
    gradients,
    matcher,
    noise,
    pyramid,
    region_selection,
    regions,
    registers,
    result,
    schedule,
    scoring,
    template,
    verification,
    words,
)

from . import detector_gallery
from .c_syntax import format_field_macros, format_header, format_structs, format_word_rows
from .camera_header import get_integer_constants, list_constants
from .driver_sources import read_sources

DETECTOR_SOURCE_NAMES = (
    *("detection.c", "geometry.c", "proposers.c", "ranked_queue.c"),
    *("hypotheses.c", "verifier.c", "scoring.c", "unknown_objects.c"),
)
_MODULES = (
    *(geometry, gradients, pyramid, words, regions, blobs, matcher, verification),
    *(template, noise, scoring, region_selection, schedule, result),
)


def _list_detector_constants() -> dict[str, int]:
    """Return the model's integers, except those that camera.h has."""
    constants = {"NOISE_THRESHOLD_COUNT": len(gradients.NOISE_THRESHOLDS)}
    for module in _MODULES:
        constants |= get_integer_constants(module)
    constants |= {f"KIND_{kind.name}": kind for kind in template.ProposalKind}
    constants |= {f"OPERATION_{operation.name}": operation for operation in registers.Operation}
    weights = scoring.SCORE_WEIGHTS._asdict()
    constants |= {f"{name.upper()}_WEIGHT": weight for name, weight in weights.items()}
    camera_constants = list_constants()
    return {name: value for name, value in constants.items() if name not in camera_constants}


def _generate_header() -> str:
    lines = [f"#define {name} ({value:d})" for name, value in _list_detector_constants().items()]
    for word in (words.PROPOSAL, words.REGION, words.MATCH):
        lines += format_field_macros("word", word)
    for register in registers.REGISTERS:
        address = Region.DETECTOR + register.address
        name = f"DETECTOR_{register.name.upper()}"
        lines += ["", f"#define {name} (*(volatile uint32_t *)0x{address:X}u)"]
        lines += format_field_macros("detector", register)
    lines += format_structs(
        {
            "object_template": detector_gallery.TEMPLATE,
            "anchor_pose": detector_gallery.ANCHOR_POSE,
            "anchor_table": detector_gallery.ANCHOR_TABLE,
            "detector_gallery": detector_gallery.DETECTOR_GALLERY,
        }
    )
    return format_header("DETECTOR_MODEL_H", lines)


def generate_detector_sources() -> dict[str, str]:
    """Return the text of each file. A `.inc` file holds the elements of an array."""
    profiles = noise.NOISE_PROFILES
    tables = {
        "directions": (geometry.SINES << 16 | geometry.COSINES & 0xFFFF).tolist(),
        "mantissas": geometry.MANTISSAS.tolist(),
        "sharp_edge_thresholds": [profile.sharp_edge_threshold for profile in profiles],
        "edge_thresholds": [profile.edge_threshold for profile in profiles],
        "faint_edge_thresholds": [profile.faint_edge_threshold for profile in profiles],
        "weights": [word for profile in profiles for word in profile.weight_words.tolist()],
    }
    return {
        **read_sources("detector"),
        "detector_model.h": _generate_header(),
        **{f"{name}.inc": "\n".join(format_word_rows(table)) for name, table in tables.items()},
    }
