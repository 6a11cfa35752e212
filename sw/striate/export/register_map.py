"""The register maps of exported cores, as JSON objects."""

from typing import Any

from striate_firmware.video_sources import pack_reset_word
from striate_model import registers as regs
from striate_model.settings import Build
from striate_model.video import registers as video_regs
from striate_model.video.core import VideoCore

_RESETTABLE_ACCESSES = (regs.Access.READ_WRITE, regs.Access.CLEAR)


def list_soc_registers(build: Build) -> list[regs.Register]:
    return [register for register in regs.REGISTERS if regs.is_mapped(register, build)]


def list_soc_regions(build: Build) -> list[regs.MemoryRegion]:
    return [region for region in regs.MEMORY_REGIONS if regs.is_mapped(region, build)]


def get_reset_value(register: regs.Register, parameters: Build | VideoCore) -> int | None:
    """Return the word that is read after reset, or None for a command or a job's result."""
    if isinstance(parameters, VideoCore):
        return pack_reset_word(parameters, register)
    if register is regs.ID:
        return regs.IDENTIFIER
    if register is regs.VERSION:
        major, minor = regs.get_version(parameters)
        return register.pack_fields(major=major, minor=minor)
    if register in regs.BUILD_REGISTERS:
        return register.pack_fields(**parameters.to_fields())
    is_state = register is regs.STATUS or register.access in _RESETTABLE_ACCESSES
    return 0 if is_state else None


def _is_video_setting(register: regs.Register, parameters: Build | VideoCore) -> bool:
    return isinstance(parameters, VideoCore) and register.access is regs.Access.READ_WRITE


def _describe_register(register: regs.Register, parameters: Build | VideoCore) -> dict[str, Any]:
    return {
        "name": register.name,
        "address": register.address,
        "access": register.access.value,
        "live": register.is_writable_while_busy or _is_video_setting(register, parameters),
        "reset": get_reset_value(register, parameters),
        "fields": [
            {
                "name": field.name,
                "width": field.width,
                "doc": field.doc,
                "signed": field.signed,
                "offset": offset,
            }
            for field, offset in register.get_field_offsets().items()
        ],
    }


def _describe_region(region: regs.MemoryRegion, build: Build) -> dict[str, Any]:
    return {
        "name": region.name,
        "address": region.address,
        "access": region.access.value,
        "words": region.get_word_count(build),
        "doc": region.doc,
    }


def build_register_map(build: Build) -> dict[str, Any]:
    """Return the JSON description of the registers and memory regions that `build` has."""
    major, minor = regs.get_version(build)
    return {
        "identifier": regs.IDENTIFIER,
        "version": {"major": major, "minor": minor},
        "address_width": regs.ADDRESS_WIDTH,
        "build": build.to_fields(),
        "registers": [
            _describe_register(register, build) for register in list_soc_registers(build)
        ],
        "windows": [_describe_region(region, build) for region in list_soc_regions(build)],
    }


def _describe_table(table: video_regs.Table, core: VideoCore) -> dict[str, Any]:
    return {
        "name": table.name,
        "address": table.address,
        "access": regs.Access.READ_WRITE.value,
        "words": table.length,
        "doc": table.field.doc,
        "width": table.field.width,
        "signed": table.field.signed,
        "reset": [int(entry) for entry in core.default_settings.tables[table.name]],
    }


def build_video_register_map(core: VideoCore) -> dict[str, Any]:
    """Return the JSON description of a video core's registers and tables, with the SoC's keys."""
    return {
        "identifier": get_reset_value(video_regs.ID, core),
        "version": dict(video_regs.MAP_VERSION),
        "address_width": video_regs.ADDRESS_WIDTH,
        "build": core.to_parameters(),
        "registers": [_describe_register(register, core) for register in core.registers],
        "windows": [_describe_table(table, core) for table in core.tables],
    }
