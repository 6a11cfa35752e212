"""`striate export gallery`, `striate export template` and `striate export program`."""

import argparse
import re
from pathlib import Path
from typing import Any

from striate_firmware.program_data import PixelProgram, pack_program_data
from striate_firmware.video_sources import pack_video_settings_data
from striate_model.cnn.template import Dynamics
from striate_model.settings import CONFIGS, Build
from striate_model.validation import check_argument
from striate_model.video.cnn_stream import CnnStreamCore
from striate_model.video.cnn_stream_template import convert_template

from ..build_overrides import BUILD_PARAMETERS, override_build, parse_integer_assignments
from ..cnn.programs import get_program_parameters, load_program
from ..cnn.template_job import override_template
from ..cnn.templates import load_template
from ..export import data
from ..export.files import write_generated_files
from ..recognition.gallery import Gallery
from .cnn import TEMPLATE_OPTIONS
from .console import Console, add_set_option, parse_assignment, select_preset

_DEFAULT_CONFIG = "full"
_SOC_CORE = "soc"
_OVERRIDE_NAMES = ("function", "boundary", "time", "step", "cell")
"""The options that replace a field of the template."""
_SOC_ONLY_OPTIONS = ("config", "size", "mask", "bias", "or", "binary", "limit")


def _parse_size(text: str) -> tuple[int, int]:
    """Return the rows and the columns of `WIDTHxHEIGHT`."""
    match = re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 160x120, not {text!r}")
    return int(match[2]), int(match[1])


def _parse_state(text: str) -> tuple[str, float | str]:
    """Return the layer's name, which may be empty, and the value of `[LAYER=]VALUE`."""
    layer_name, _, value = text.rpartition("=")
    try:
        return layer_name, value if value == data.IMAGE_STATE else float(value)
    except ValueError:
        message = f"expected a number or {data.IMAGE_STATE!r}, not {value!r}"
        raise argparse.ArgumentTypeError(message) from None


def _add_shared_options(parser: argparse.ArgumentParser, config_help: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory"
    )
    parser.add_argument(
        "--format",
        choices=data.DATA_FORMATS,
        default="c",
        help="c: the array NAME_data, in NAME_data.c and NAME_data.h (default); bin: NAME.bin",
    )
    parser.add_argument("--name", help="the data's name (default: that of its source)")
    parser.add_argument("--config", choices=CONFIGS, help=config_help)
    add_set_option(parser, "override a parameter of the hardware, as in its own export")


def _add_program_options(parser: argparse.ArgumentParser) -> None:
    _add_shared_options(parser, f"the configuration to compile for (default: {_DEFAULT_CONFIG})")
    parser.add_argument(
        "--size",
        type=_parse_size,
        metavar="WIDTHxHEIGHT",
        help="the images' size (default: that of the cell array)",
    )


def _resolve_build(options: argparse.Namespace) -> Build:
    return override_build(CONFIGS[options.config or _DEFAULT_CONFIG], options.set)


def _write_data(
    contents: bytes,
    name: str,
    description: str,
    options: argparse.Namespace,
    console: Console,
    **fields: Any,
) -> None:
    files = data.format_data_files(contents, name, options.format, description)
    file_names = [str(path) for path in write_generated_files(options.output, files)]
    console.print_result(
        f"{', '.join(file_names)}: {len(contents):,} bytes. {description}",
        name=name,
        files=file_names,
        bytes=len(contents),
        **fields,
    )


def _write_program(
    source: PixelProgram, name: str, options: argparse.Namespace, console: Console, **fields: Any
) -> None:
    build = _resolve_build(options)
    height, width = options.size or (build.size, build.size)
    contents = pack_program_data(source, (height, width), build)
    inputs = list(source.inputs)
    outputs = list(source.program.outputs)
    description = (
        f"For `striate_open_program`: {width}x{height} pixels; inputs: {', '.join(inputs)}; "
        f"outputs: {', '.join(outputs) or 'none'}."
    )
    fields |= {"width": width, "height": height, "inputs": inputs, "outputs": outputs}
    _write_data(contents, name, description, options, console, **fields)


def add_gallery_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gallery", type=Path, metavar="GALLERY.npz")
    _add_shared_options(parser, "check that this configuration can search the gallery")
    parser.set_defaults(run=run_gallery_command)


def run_gallery_command(options: argparse.Namespace, console: Console) -> None:
    name = data.select_data_name(options.name, "gallery", options.gallery.stem)
    gallery = Gallery.load(options.gallery)
    check_argument(len(gallery) > 0, f"{options.gallery}: the gallery is empty")
    preset = select_preset(gallery, options)
    if options.config or options.set:
        data.check_gallery_build(len(gallery), preset, _resolve_build(options))
    console.open_for_gallery(gallery, options)
    function_name = "striate_open_paper_gallery" if preset == "paper" else "striate_open_gallery"
    description = f"For `{function_name}`: {len(gallery):,} entries."
    contents = data.pack_gallery_data(gallery, preset)
    _write_data(contents, name, description, options, console, entries=len(gallery), preset=preset)


def add_template_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "template", metavar="TEMPLATE", help="a library name, or a .toml, .tem or .py file"
    )
    _add_program_options(parser)
    parser.add_argument(
        "--core",
        choices=(_SOC_CORE, CnnStreamCore.name),
        default=_SOC_CORE,
        help="soc: a program for the SoC or `cnn` (default); cnn_stream: that core's settings",
    )
    parser.add_argument(
        "--binary",
        action="store_true",
        help="accept only black and white images, for which some templates are much faster",
    )
    group = parser.add_argument_group("overrides for the template's settings")
    group.add_argument(
        "--state",
        type=_parse_state,
        action="append",
        default=[],
        metavar="[LAYER=]VALUE",
        help=f"the initial state: a number, or {data.IMAGE_STATE!r} to make it an input",
    )
    group.add_argument("--mask", action="store_true", help="add the input `mask`")
    group.add_argument("--bias", action="store_true", help="add the input `bias`")
    group.add_argument(
        "--or",
        action="append",
        default=[],
        metavar="TEMPLATE",
        help="add template N, which the black cells of the input `choice_N` use; may be repeated",
    )
    for name in (*_OVERRIDE_NAMES, "limit"):
        group.add_argument(f"--{name}", **TEMPLATE_OPTIONS[name])
    parser.set_defaults(run=run_template_command)


def _write_stream_settings(
    template: Dynamics, name: str, options: argparse.Namespace, console: Console
) -> None:
    for option_name in _SOC_ONLY_OPTIONS:
        check_argument(
            not getattr(options, option_name),
            f"--{option_name} needs --core {_SOC_CORE}, not {options.core}",
        )
    overrides = {option_name: getattr(options, option_name) for option_name in _OVERRIDE_NAMES}
    for layer_name, value in options.state:
        check_argument(
            not layer_name and value != data.IMAGE_STATE,
            f"--state must be a number with --core {options.core}, which has one input",
        )
        overrides["initial_state"] = value
    template = override_template(template, overrides)
    parameter_names = list(CnnStreamCore().to_parameters())
    core = CnnStreamCore.from_parameters(parse_integer_assignments(options.set, parameter_names))
    settings = convert_template(template, core)
    if template.time is None:
        console.print_note(
            f"{core.name} stops after {settings.registers['iterations']['count']} steps, "
            f"whether or not {template.name} has settled"
        )
    parameters = core.to_parameters()
    parameter_text = ", ".join(f"{key} {value}" for key, value in parameters.items())
    description = f"For `striate_load_video_settings`: {core.name} with {parameter_text}."
    contents = pack_video_settings_data(core, settings)
    _write_data(contents, name, description, options, console, parameters=parameters)


def run_template_command(options: argparse.Namespace, console: Console) -> None:
    templates = [load_template(source) for source in (options.template, *getattr(options, "or"))]
    name = data.select_data_name(options.name, "template", Path(options.template).stem)
    if options.core != _SOC_CORE:
        _write_stream_settings(templates[0], name, options, console)
        return
    first_layer_name = next(iter(templates[0].layers))
    compiled = data.compile_template(
        templates,
        {layer_name or first_layer_name: value for layer_name, value in options.state},
        has_mask=options.mask,
        has_bias=options.bias,
        is_binary=options.binary,
        limit=options.limit,
        **{option_name: getattr(options, option_name) for option_name in _OVERRIDE_NAMES},
    )
    run = data.get_template_run(compiled)
    _write_program(compiled, name, options, console, step=run.schedule.step)
    if data.has_fine_step(run):
        remedy = "--step" if options.binary else "--binary or --step"
        console.print_note(
            f"the time step is {run.schedule.step:g}, which is accurate for any image. "
            "`striate cnn` uses a larger one if an image's equilibrium does not depend on it; "
            f"see {remedy}"
        )


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program", metavar="PROGRAM", help="a program of `striate run`, or a .py file"
    )
    _add_program_options(parser)
    parser.add_argument(
        "--setting",
        type=parse_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override one of the program's settings, as --set does in `striate run`",
    )
    parser.set_defaults(run=run_program_command)


def run_program_command(options: argparse.Namespace, console: Console) -> None:
    name = data.select_data_name(options.name, "program", Path(options.program).stem)
    for key in dict(options.set).keys() & get_program_parameters(options.program).keys():
        message = f"--set changes the hardware; for the program's {key}, use --setting {key}=VALUE"
        check_argument(key in BUILD_PARAMETERS, message)
        console.print_note(message)
    program = load_program(options.program, dict(options.setting))
    _write_program(data.wrap_program(program), name, options, console)
