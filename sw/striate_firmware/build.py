"""Compiles the boot ROM and the firmware with Zig's C compiler."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from string import Template

import numpy as np

from striate_model.camera.recogniser import RECOGNISER_BUILD
from striate_tools.external import ZIG, run_tool

from .camera_header import generate_camera_header, list_constants
from .detector_sources import DETECTOR_SOURCE_NAMES, generate_detector_sources
from .driver_sources import read_sources
from .soc_sources import generate_soc_driver_sources

_WARNING_FLAGS = ("-Wall", "-Wextra", "-Werror")
_CPU_FLAGS = (
    *("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+zicsr+zifencei"),
    *("-std=c17", "-g0", "-ffreestanding", "-fno-unwind-tables", "-fomit-frame-pointer"),
    *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
)
_SHARED_SOURCES = ("console.c", "fault.c", "flash.c")
_FIRMWARE_SOURCES = (
    *("main.c", "interrupts.c", "sensor.c", "recogniser.c", "report.c"),
    *("overlay.c", "canvas.c", "caption.c", "mask_outline.c", "polygon_outline.c"),
    *("gallery.c", "enrolment.c", "striate_driver.c", *DETECTOR_SOURCE_NAMES),
)


def _compile_sources(sources: Mapping[str, str], arguments: Sequence[str]) -> bytes:
    """Run `zig cc` in a directory that holds `sources`, and return its output file."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name, text in sources.items():
            (directory / name).write_text(text)
        run_tool(ZIG, ["cc", *_WARNING_FLAGS, *arguments, "-o", "output"], directory)
        return (directory / "output").read_bytes()


def _build_program(
    source_names: Sequence[str], optimisation_flag: str, address: int, max_bytes: int
) -> bytes:
    sources = generate_soc_driver_sources(RECOGNISER_BUILD) | read_sources("camera")
    sources |= generate_detector_sources()
    sources["camera.h"] = generate_camera_header()
    sources["program.ld"] = Template(sources["program.ld"]).substitute(
        list_constants(), PROGRAM_ADDRESS=address, PROGRAM_BYTES=max_bytes
    )
    flags = [*_CPU_FLAGS, optimisation_flag, "-T", "program.ld"]
    program = _compile_sources(sources, [*flags, "start.c", *_SHARED_SOURCES, *source_names])
    return program + bytes(-len(program) % 4)


@cache
def build_boot_rom() -> tuple[int, ...]:
    """Return the words of the program that tests the SDRAM, and loads the image from flash."""
    constants = list_constants()
    program = _build_program(["boot.c"], "-Os", constants["REGION_ROM"], constants["ROM_BYTES"])
    return tuple(np.frombuffer(program, "<u4").tolist())


@cache
def build_firmware() -> bytes:
    """Return the camera's firmware, which runs from FIRMWARE_ADDRESS."""
    constants = list_constants()
    return _build_program(
        _FIRMWARE_SOURCES, "-O2", constants["FIRMWARE_ADDRESS"], constants["MAX_FIRMWARE_BYTES"]
    )
