"""Exporting a gallery, a template or a program as data for the C drivers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from striate_firmware.c_syntax import BANNER, format_header, format_word_array
from striate_firmware.gallery_data import pack_paper_gallery_data, pack_robust_gallery_data
from striate_firmware.program_data import PixelProgram
from striate_model.cnn.compiler.lowering import is_feedforward
from striate_model.cnn.operations import Memory, RunTemplate
from striate_model.cnn.program import Program
from striate_model.cnn.step_dependence import UnknownImage
from striate_model.cnn.template import SECOND_PICTURE, Dynamics
from striate_model.cnn.time_step import compute_safe_step
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.pathway.outputs import make_tables
from striate_model.recognition.shortlist import SHORTLIST_LENGTH
from striate_model.settings import PRESETS, Build
from striate_model.validation import check_argument

from ..backends.model import ModelBackend
from ..cnn.template_job import TemplateJob
from ..images.io import FRAME_SIZE
from ..recognition.gallery import Gallery
from ..recognition.paper_method import PaperMethod
from .names import MAX_NAME_LENGTH

DATA_FORMATS = ("c", "bin")
IMAGE_STATE = "image"
"""The initial state that makes a layer's state one of the exported template's inputs."""
_PLACEHOLDER_IMAGE = np.zeros((1, 1), np.uint8)
_NAME_PATTERN = rf"(?!(?i:striate)$)[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}"
"""With the name `striate`, the data's files would replace the driver's striate_data.c and .h."""


def select_data_name(requested_name: str | None, kind: str, source_name: str) -> str:
    """Return `requested_name`, or else a C identifier that is derived from `source_name`."""
    if requested_name is None:
        name = re.sub(r"[^A-Za-z0-9]+", "_", source_name).strip("_")
        if re.fullmatch(_NAME_PATTERN, name):
            return name
        return f"{kind}_{name}"[:MAX_NAME_LENGTH].rstrip("_")
    check_argument(
        re.fullmatch(_NAME_PATTERN, requested_name),
        "--name must be an ASCII letter followed by letters, digits or underscores, with at most "
        f"{MAX_NAME_LENGTH} characters, other than 'striate', not {requested_name!r}",
    )
    return requested_name


def format_data_files(
    data: bytes, name: str, data_format: str, description: str
) -> dict[str, str | bytes]:
    """Return NAME.bin, or the source and the header of the array `NAME_data`, by file name."""
    if data_format == "bin":
        return {f"{name}.bin": data}
    array_name = f"{name}_data"
    words = np.frombuffer(data, "<u4").tolist()
    declaration = f"const uint32_t {array_name}[{len(words)}]"
    header_lines = [
        *("#ifdef __cplusplus", 'extern "C" {', "#endif"),
        f"/* {re.sub(r'[^\w ,.;:()`]', '_', description, flags=re.ASCII)} */",
        f"extern {declaration};",
        *("#ifdef __cplusplus", "}", "#endif"),
    ]
    source_lines = [
        f"/* {BANNER} */",
        f'#include "{array_name}.h"',
        *format_word_array(declaration, [words]),
    ]
    return {
        f"{array_name}.h": format_header(f"{array_name.upper()}_H", header_lines),
        f"{array_name}.c": "\n".join([*source_lines, ""]),
    }


def check_gallery_build(entry_count: int, preset: str, build: Build) -> None:
    """Raise InputError unless the C driver can search a gallery of `preset` on `build`."""
    settings = PRESETS[preset]
    if settings.find_figure:
        check_argument(build.robust, f"the preset {preset} needs a build with robust=1")
        check_argument(
            build.entries >= min(entry_count, SHORTLIST_LENGTH),
            f"with entries={build.entries}, which is below {SHORTLIST_LENGTH}, the gallery must "
            f"have at most {build.entries} entries, not {entry_count}",
        )
    else:
        check_argument(
            build.pathway and not build.robust and build.size == FRAME_SIZE,
            f"the preset {preset} needs a pathway with robust=0 and size={FRAME_SIZE}, "
            "such as --config paper",
        )
    group_count = len(make_tables(settings, build.map_format).bank.words)
    check_argument(
        group_count <= build.groups,
        f"groups must be at least {group_count} for the preset {preset}, not {build.groups}",
    )


def pack_gallery_data(gallery: Gallery, preset: str) -> bytes:
    """Return the data of `gallery`, whose descriptors must be up to date for `preset`."""
    settings = PRESETS[preset]
    labels = gallery.labels
    if settings.find_figure:
        is_full_frame = gallery.fit == "crop"
        return pack_robust_gallery_data(gallery.get_table(), labels, settings, is_full_frame)
    method = PaperMethod(ModelBackend(), settings)
    thresholds = {label: method.compute_threshold(gallery, label) for label in set(labels)}
    min_overlaps = [math.ceil(thresholds[label] * 2**OVERLAP_FRACTION) for label in labels]
    return pack_paper_gallery_data(gallery.signatures, min_overlaps, labels, settings)


def wrap_program(program: Program) -> PixelProgram:
    """Return `program` with the inputs and the outputs that `striate run` gives it."""
    check_argument(program.inputs, f"{program.name} must have at least one input, and has none")
    return PixelProgram(program, program.inputs)


def compile_template(
    templates: Sequence[Dynamics],
    states: Mapping[str, float | str],
    *,
    has_mask: bool = False,
    has_bias: bool = False,
    is_binary: bool = False,
    **overrides: Any,
) -> PixelProgram:
    """Compile a template as `Striate.cnn` does, for images that are supplied later.

    With several `templates`, the black cells of the input `choice_N` use template N. `states` has
    a number or IMAGE_STATE for any of the layers, by name. `is_binary` lets the compiler assume
    that every pixel is black or white. `overrides` are keywords of `Striate.cnn`, such as `time`.
    """
    primary = templates[0]
    required_states = {
        name: IMAGE_STATE
        for name, layer in primary.layers.items()
        if layer.initial_state == SECOND_PICTURE
    }
    required_maps = {name for template in templates for name in template.requires}
    job = TemplateJob.from_template(
        list(templates),
        _PLACEHOLDER_IMAGE,
        {
            name: _PLACEHOLDER_IMAGE if state == IMAGE_STATE else state
            for name, state in {**required_states, **states}.items()
        },
        mask=_PLACEHOLDER_IMAGE if has_mask or "mask" in required_maps else None,
        bias=_PLACEHOLDER_IMAGE if has_bias or "bias" in required_maps else None,
        choice=_PLACEHOLDER_IMAGE if len(templates) > 1 else None,
        unknown_image=UnknownImage(is_binary),
        **overrides,
    )
    run = job.template_operation
    inputs = dict(zip(job.input_roles, job.program.inputs.values(), strict=True))
    grey_inputs = [name for name, plane in inputs.items() if plane.memory is not Memory.BINARY]
    return PixelProgram(
        job.program,
        inputs,
        binary_inputs=grey_inputs if is_binary else (),
        output_functions={name: layer.function for name, layer in run.template.layers.items()},
        is_feedforward=is_feedforward(run),
    )


def get_template_run(compiled: PixelProgram) -> RunTemplate:
    """Return the operation that integrates the template, from the result of `compile_template`."""
    run = compiled.program.operations[-1]
    assert isinstance(run, RunTemplate)
    return run


def has_fine_step(run: RunTemplate) -> bool:
    """Return whether the step was reduced because the equilibrium may depend on it.

    `Striate.cnn` then uses a larger step for an image whose equilibrium provably does not.
    """
    is_automatic = not run.schedule.timed and not run.template.step
    return is_automatic and 2 * run.schedule.step <= compute_safe_step(run.template_variants)
