"""The sections of the SoC's datasheet."""

import re

from striate_model import registers as regs
from striate_model.register_manual import ACCESS_RULES, JOB_STEPS, format_table
from striate_model.settings import Build

from ..docstrings import read_docstring
from ..instance import CoreInstance
from ..register_map import list_soc_regions, list_soc_registers
from .examples import format_soc_examples
from .markdown import SIGN_RULE, Sections, format_register_table


def _list_subsystems(build: Build) -> str:
    frame_size = f"{build.size}x{build.size}"
    items = []
    if build.robust:
        items.append(
            f"an object recogniser, which finds the object in a frame of up to {frame_size} "
            f"pixels, and matches it at any position, rotation and scale with {build.entries} "
            "gallery entries per job"
        )
    elif build.pathway:
        items.append(
            f"a recognition pathway, which computes the signature of a {frame_size} frame, "
            f"invariant to rotation and scale, and compares it with up to {build.entries} entries"
        )
    if build.cnn:
        items.append(
            "a cellular neural network (CNN) Universal Machine, which runs programs of templates "
            f"and logic operations on images of up to {frame_size} cells"
        )
    return "\n".join(f"- {item}" for item in items)


def _describe_video_formats(build: Build) -> list[str]:
    rules = [
        f"A beat of `s_axis_video` is one 8-bit grey pixel, in raster order. A frame is "
        f"{build.size}x{build.size} pixels."
    ]
    if build.cnn:
        rules.append(
            "With `video.fitted`, it has the size in `extent`. For the CNN, pixel 0 is black, "
            "the value +1, and pixel 255 is white, the value -1."
        )
    if build.robust:
        rules.append(
            "The recogniser takes any even size up to that, set in `frame_format`. With "
            "`frame_format.colour`, a beat is one byte of YUYV. With `video.wide`, frames come "
            "from `s_axis_video_wide` instead, whose first pixel is in the low bytes."
        )
    return [
        " ".join(rules),
        "While `video.enable` is set, each frame starts the job in the register `job`. A frame "
        "with a wrong line length or line count is counted in `video_dropped`. If the bus supplies "
        "the frames, tie each `tvalid` to 0. [Memory regions](#memory-regions) has their formats.",
    ]


def _describe_timing(instance: CoreInstance, build: Build) -> list[str]:
    docstring_text = " ".join(read_docstring(type(instance.top.core)).paragraphs)
    items = [
        *(f"{clause}." for clause in re.findall(r"[A-Z][^.;]*latency[^.;]*", docstring_text)),
        "A video port accepts one beat per cycle. After a frame, its `tready` is low until the job "
        "ends or, with `video.overlap`, until the job releases the frame.",
    ]
    if build.cnn:
        items.append(
            f"The CNN updates {build.lanes} cells per cycle, so a step of a 3x3 template takes "
            f"about {build.size**2 // build.lanes:,} cycles if every cell changes."
        )
    items.append("A job's duration depends on its data. The register `cycles` reports it.")
    return ["\n".join(f"- {item}" for item in items)]


def _describe_register_level_start(instance: CoreInstance, build: Build) -> list[str]:
    header = f"`{instance.module_name}.h`"
    sentences = ["After reset, set `irq_enable.done`."]
    if build.pathway:
        sentences.append(
            f"Call the configuration function in {header}, which loads the pathway's settings "
            f"and tables for the preset `{instance.preset}`."
        )
    if build.cnn:
        sentences.append(
            f"For the CNN, write `program` and `extent`; {header} has the opcodes and the "
            "instructions' fields."
        )
    return ["### Without the driver", " ".join(sentences), JOB_STEPS]


def _format_region_table(build: Build) -> str:
    rows = (
        [
            f"0x{region.address:06X}",
            f"`{region.name}`",
            region.access.value,
            f"{region.get_word_count(build):,}",
            region.doc,
        ]
        for region in sorted(list_soc_regions(build), key=lambda region: region.address)
    )
    return format_table(("offset", "region", "access", "words", "contents"), rows)


def generate_soc_sections(instance: CoreInstance, build: Build) -> Sections:
    description = [
        f"An AXI4-Lite peripheral that takes {2**regs.ADDRESS_WIDTH >> 20} MiB of addresses. It "
        "runs one job at a time, on a frame from the bus or from its video port, and then raises "
        "`irq`. It needs no external memory, and contains:",
        _list_subsystems(build),
    ]
    registers = [
        f"{SIGN_RULE} A register with no reset value is write-only, or is valid only after a job.",
        format_register_table(list_soc_registers(build), build),
        ACCESS_RULES,
        "### Memory regions",
        "Their contents are undefined until they are written.",
        _format_region_table(build),
    ]
    return Sections(
        description,
        _describe_video_formats(build),
        _describe_timing(instance, build),
        [*format_soc_examples(build), *_describe_register_level_start(instance, build)],
        registers,
    )
