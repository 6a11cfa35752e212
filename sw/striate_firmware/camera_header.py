"""The C header that declares the camera's peripherals, memory layout and data structures."""

import json
from types import ModuleType

from striate_model.camera import clocks, flash_layout, frame_buffer, ov7670, registers
from striate_model.camera.faults import FAULT_MESSAGES
from striate_model.recognition.decision import SCALE_FRACTION
from striate_model.recognition.frame import CELL_SIZE
from striate_model.recognition.normalisation import GRID_FRACTION
from striate_model.recognition.rotation import ANGLE_COUNT
from striate_model.recognition.shortlist import DISTANCE_FRACTION

from . import structures
from .c_syntax import format_field_macros, format_header, format_macro, format_structs


def get_integer_constants(module: ModuleType) -> dict[str, int]:
    return {
        name: value
        for name, value in vars(module).items()
        if name.isupper() and not name.startswith("_") and isinstance(value, int)
    }


def list_constants() -> dict[str, int]:
    """Return the integers that the firmware and its linker scripts share with Python."""
    constants = {
        "SCALE_FRACTION": SCALE_FRACTION,
        "GRID_FRACTION": GRID_FRACTION,
        "DISTANCE_FRACTION": DISTANCE_FRACTION,
        "ANGLE_COUNT": ANGLE_COUNT,
        "CELL_SIZE": CELL_SIZE,
    }
    for module in (clocks, flash_layout, frame_buffer, ov7670, registers, structures):
        constants |= get_integer_constants(module)
    for prefix, enumeration in (
        ("REGION", registers.Region),
        ("INTERRUPT", registers.Interrupt),
        ("COLOUR", frame_buffer.OverlayColour),
    ):
        constants |= {f"{prefix}_{member.name}": member for member in enumeration}
    return constants


def generate_camera_header() -> str:
    lines = [format_macro(name, value) for name, value in list_constants().items()]
    lines.append(f"#define SLOT_LABEL_PREFIX {json.dumps(flash_layout.SLOT_LABEL_PREFIX)}")
    identity = ", ".join(f"{{{register}, {value}}}" for register, value in ov7670.IDENTITY)
    lines.append(f"#define SENSOR_IDENTITY {{{identity}}}")
    for fault, message in FAULT_MESSAGES.items():
        lines.append(f"#define FAULT_{fault.name} ((fault){{{fault}, {json.dumps(message)}}})")
    for register in registers.REGISTERS:
        address = registers.Region.PERIPHERALS + register.address
        lines += ["", f"#define IO_{register.name.upper()} (*(volatile uint32_t *)0x{address:X}u)"]
        lines += format_field_macros("io", register)
    lines += format_structs(
        {
            "image_section": flash_layout.SECTION,
            "image_header": flash_layout.IMAGE_HEADER,
            "flash_slot": flash_layout.SLOT,
            "bitmap": structures.BITMAP,
            "annotation": structures.ANNOTATION,
            "polygon": structures.POLYGON,
            "template_annotation": structures.TEMPLATE_ANNOTATION,
            "camera_settings": structures.SETTINGS,
        }
    )
    return format_header("CAMERA_H", lines)
