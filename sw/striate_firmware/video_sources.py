"""The C files of an exported video core, and the data that holds its settings."""

from striate_model.registers import Register
from striate_model.video.core import VideoCore, VideoSettings
from striate_model.video.registers import CONTROL_REGISTERS, ID, VERSION

from . import data_layout as layout
from .c_syntax import (
    describe_field,
    format_header,
    format_macro,
    format_register_macros,
    format_word_array,
)
from .driver_sources import check_header_name, collect_driver_sources
from .tables_header import format_register_writes


def pack_reset_word(core: VideoCore, register: Register) -> int:
    """Return the word that a read gives after reset. It extends the sign of the last field."""
    values = core.reset_values[register.name]
    word = register.pack_fields(**values)
    if values[register.fields[-1].name] < 0:
        word += (1 << 32) - (1 << sum(field.width for field in register.fields))
    return word


def _list_identity_words(core: VideoCore) -> list[int]:
    """Return the argument `identity` of `striate_check_video_core`."""
    registers = (ID, VERSION, *core.parameter_registers)
    return [len(registers), *(pack_reset_word(core, register) for register in registers)]


def _group_writes(core: VideoCore, settings: VideoSettings) -> dict[int, list[int]]:
    """Return the words of each setting register and of each table, by address."""
    words = dict(core.list_writes(settings))
    writes = {register.address: [words[register.address]] for register in core.setting_registers}
    for table in core.tables:
        addresses = (table.address + layout.WORD_BYTES * index for index in range(table.length))
        writes[table.address] = [words[address] for address in addresses]
    return writes


def _generate_core_header(core: VideoCore, name: str) -> str:
    lines = [
        f"/* The video core {core.name}. An address is a byte offset from its base address. */"
    ]
    lines += [
        format_macro(f"{name}_parameter_{parameter_name}", value)
        for parameter_name, value in core.to_parameters().items()
    ]
    for port, frame in (("input", core.input_format), ("output", core.output_format)):
        lines += [
            format_macro(f"{name}_{port}_width", frame.width),
            format_macro(f"{name}_{port}_height", frame.height),
            format_macro(f"{name}_{port}_pixel_bits", frame.pixel_width, frame.doc),
        ]
    for register in core.registers:
        lines += format_register_macros(name, register)
        lines.append(format_macro(f"{name}_{register.name}_reset", pack_reset_word(core, register)))
    for table in core.tables:
        lines += [
            "",
            format_macro(f"{name}_{table.name}_window", table.address, describe_field(table.field)),
            format_macro(f"{name}_{table.name}_words", table.length),
            format_macro(f"{name}_{table.name}_entry_bits", table.field.width),
        ]
    writes = _group_writes(core, core.default_settings)
    table_names = {table.address: table.name for table in core.tables}
    lines += [
        "",
        "/* For `striate_check_video_core`. */",
        *format_word_array(
            f"static const uint32_t {name}_identity[]", [_list_identity_words(core)]
        ),
        "",
        "/* The settings and tables after reset, for `striate_configure_video_core`. */",
        *format_register_writes(name, f"{name}_reset_writes", writes, table_names),
    ]
    return format_header(f"{name.upper()}_H", lines)


def _generate_registers_header() -> str:
    lines = ["/* The registers that every video core has, for the driver. */"]
    for register in (VERSION, *CONTROL_REGISTERS):
        lines += format_register_macros("striate_video_core", register)
    return format_header("STRIATE_VIDEO_REGISTERS_H", lines)


def generate_video_sources(core: VideoCore, name: str) -> dict[str, str]:
    """Return the name and the text of the header of the module `name`, and of its driver."""
    check_header_name(name)
    return {
        f"{name}.h": _generate_core_header(core, name),
        "striate_video_registers.h": _generate_registers_header(),
        **collect_driver_sources(["striate_video.h", "striate_video.c"]),
    }


def pack_video_settings_data(core: VideoCore, settings: VideoSettings) -> bytes:
    """Return the data for `striate_load_video_settings`."""
    return layout.pack_sections(
        layout.DataKind.VIDEO_SETTINGS,
        identity=layout.pack_words(_list_identity_words(core)),
        writes=layout.pack_writes(_group_writes(core, settings)),
    )
