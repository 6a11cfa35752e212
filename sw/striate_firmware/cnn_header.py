"""The C definitions of the CNN's instruction set and number formats."""

from striate_model.cnn import formats
from striate_model.cnn.boundary import Edge
from striate_model.cnn.compiler.allocation import TILE_SHAPE
from striate_model.cnn.instructions import EXTENSION, INSTRUCTION, KERNEL_WORDS, Opcode
from striate_model.cnn.operations import LOOP_COUNTER_COUNT, Memory

from .c_syntax import describe_field, format_enum_macros, format_macro

_FINE_WEIGHT_FRACTION, _COARSE_WEIGHT_FRACTION = formats.WEIGHT_FRACTIONS
_FORMAT_CONSTANTS = (
    ("fraction", formats.FRACTION, "fraction bits of a cell value; +1 is black and -1 is white"),
    ("value_width", formats.VALUE_WIDTH, "signed bits of a stored state, below its coarse flag"),
    ("coarse_bits", formats.COARSE_BITS, "fraction bits that a state loses with its coarse flag"),
    ("min_state", formats.MIN_STATE, "the lowest state, as a cell value"),
    ("max_state", formats.MAX_STATE, "the highest state, as a cell value"),
    ("pixel_width", formats.PIXEL_WIDTH, "bits of a pixel; 0 is black"),
    ("grey_width", formats.GREY_WIDTH, "bits of a cell of a grey plane"),
    ("weight_width", formats.WEIGHT_WIDTH, "signed bits of a kernel's weight"),
    ("weight_fraction", _FINE_WEIGHT_FRACTION, "fraction bits of a weight"),
    ("coarse_weight_fraction", _COARSE_WEIGHT_FRACTION, "fraction bits of a `coarse` weight"),
    ("bias_width", formats.BIAS_WIDTH, "signed bits of a stored bias"),
    ("sum_width", formats.SUM_WIDTH, "signed bits of a partial sum"),
    ("output_width", formats.OUTPUT_WIDTH, "signed bits of a value that a weight multiplies"),
)
_ENUMERATIONS = (
    ("opcode", Opcode, "`opcode`"),
    ("plane", Memory, "`source_memory` and `into_memory`"),
    ("edge", Edge, "`edge`"),
    ("reading", formats.InputTransform, "`reading`"),
)


def _format_instruction_fields(prefix: str) -> list[str]:
    lines = ["", "/* Each instruction field is in the instruction's word whose index is *_WORD. */"]
    for word_index, word in enumerate(INSTRUCTION + EXTENSION):
        for field, offset in word.get_field_offsets().items():
            name = f"{prefix}_instruction_{field.name}"
            lines += [
                format_macro(f"{name}_word", word_index, describe_field(field)),
                format_macro(f"{name}_lsb", offset),
                format_macro(f"{name}_mask", (2**field.width - 1) << offset),
            ]
    return lines


def format_cnn_macros(prefix: str) -> list[str]:
    """Return the definitions of the opcodes, the instruction fields and the number formats."""
    tile_height, tile_width = TILE_SHAPE
    lines = [
        "",
        "/* The CNN's programs. An instruction addresses a plane by its first tile. */",
        format_macro(f"{prefix}_short_instruction_words", len(INSTRUCTION)),
        format_macro(f"{prefix}_long_instruction_words", len(INSTRUCTION + EXTENSION)),
        format_macro(
            f"{prefix}_kernel_words", KERNEL_WORDS, "Winograd-domain weights, and then a constant"
        ),
        format_macro(f"{prefix}_loop_counter_count", LOOP_COUNTER_COUNT),
        format_macro(f"{prefix}_tile_height", tile_height),
        format_macro(f"{prefix}_tile_width", tile_width),
    ]
    for name, enum_type, field_names in _ENUMERATIONS:
        lines += ["", f"/* The values of {field_names} in an instruction. */"]
        lines += format_enum_macros(f"{prefix}_{name}", enum_type)
    lines += [*_format_instruction_fields(prefix), "", "/* The CNN's number formats. */"]
    return lines + [
        format_macro(f"{prefix}_format_{name}", value, doc)
        for name, value, doc in _FORMAT_CONSTANTS
    ]
