"""The commands `striate cnn`, `striate templates` and `striate run`."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from striate_model.cnn.interpreter import Progress
from striate_model.cnn.output_function import FUNCTION_PRESETS
from striate_model.cnn.template import CELL_MODELS
from striate_model.cnn.time_step import CONVERGENT_STEP_LIMIT, DEFAULT_STEP_LIMIT
from striate_model.errors import InputError
from striate_model.fixed import Frame

from ..api import Striate
from ..backends.registry import open_backend
from ..cnn.previews import draw_previews
from ..cnn.programs import PROGRAMS, get_program_parameters, load_program
from ..cnn.runner import ProgramResult, format_listing
from ..cnn.sequences import DEFAULT_FRAME_DURATION_MS, FrameSequence, open_sequence, save_sequence
from ..cnn.template_result import TemplateResult
from ..cnn.templates import library, load_template, networks, to_table
from ..cnn.time_hint import TIME_HINT, needs_time_hint
from ..filesystem import check_output_path
from ..images.io import attach_bit_depth
from ..report.drawing import save_png
from .console import Console, add_set_option, format_cycles
from .filter import add_bit_depth_option
from .outputs import OutputWriter

_ANIMATION_FRAME_COUNT = 25
_LAST_FRAME_DURATION_MS = 1500
_NOT_SETTLED_ADVICE = "; use --time to stop earlier, or --limit to allow more steps"


def _parse_number_or_path(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


class _StateAction(argparse.Action):
    """Stores `--state X` as one value, and repeated `--state LAYER=X` as a dictionary by layer."""

    def __call__(self, parser: Any, options: Any, text: Any, option_string: Any = None) -> None:
        layer_name, _, value = text.partition("=")
        # A layer name may start with a digit. An existing file takes precedence over LAYER=X.
        has_layer_name = bool(value) and f"_{layer_name}".isidentifier() and not Path(text).exists()
        if options.state is not None and has_layer_name != isinstance(options.state, dict):
            parser.error("with several --state options, each must have the form LAYER=PICTURE")
        if has_layer_name:
            options.state = (options.state or {}) | {layer_name: _parse_number_or_path(value)}
        else:
            options.state = _parse_number_or_path(text)


TEMPLATE_OPTIONS: dict[str, dict[str, Any]] = {
    "state": {
        "action": _StateAction,
        "metavar": "[LAYER=]PICTURE",
        "help": "the initial state: an image, or one value for all cells",
    },
    "mask": {
        "type": Path,
        "metavar": "PICTURE",
        "help": "an image whose black cells keep their initial state",
    },
    "bias": {"type": Path, "metavar": "PICTURE", "help": "an image that is added to each cell's z"},
    "choice": {
        "type": Path,
        "metavar": "PICTURE",
        "help": "each cell's template: an index from 0, or equal bands of grey from black to white",
    },
    "function": {
        "metavar": "F",
        "help": f"the output function: {', '.join(FUNCTION_PRESETS)}, "
        "or x:y points such as 0:-1,0.5:1",
    },
    "boundary": {
        "metavar": "B",
        "help": "the boundary condition: zeroflux, periodic, "
        "or a fixed value from -1 (white) to 1 (black)",
    },
    "time": {
        "type": float,
        "metavar": "T",
        "help": "stop at time T, whether or not the state has settled",
    },
    "step": {
        "type": float,
        "metavar": "H",
        "help": "the time step, a power of two (default: derived from the template)",
    },
    "cell": {
        "choices": CELL_MODELS,
        "help": "the cell model; full-range clamps the state to the range -1 to 1, "
        "and discrete runs --time iterations with the hard limiter",
    },
    "limit": {
        "type": int,
        "metavar": "STEPS",
        "help": f"fail if not settled after this many steps (default: {DEFAULT_STEP_LIMIT:,} "
        f"to {CONVERGENT_STEP_LIMIT:,}, depending on the template)",
    },
}
"""The arguments of `add_argument` for each option that is also a keyword of `Striate.cnn`."""


def add_template_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("overrides for the template's settings")
    for name, keywords in TEMPLATE_OPTIONS.items():
        group.add_argument(f"--{name}", **keywords)
    group.add_argument(
        "--or",
        dest="others",
        action="append",
        default=[],
        metavar="TEMPLATE",
        help="an additional template for --choice; may be repeated",
    )


def get_template_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the template options that the user specified, as keywords for `Striate.cnn`."""
    values = {name: getattr(options, name) for name in TEMPLATE_OPTIONS}
    return {name: value for name, value in values.items() if value is not None}


def _add_output_option(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=required,
        metavar="OUT.png|OUT.npy",
        help="an image, or a .npy file of cell values from -1 (white) to 1 (black); "
        "for a flow, also a .gif, a .tif or a directory",
    )


def add_cnn_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "template", metavar="TEMPLATE", help="a library name, or a .toml, .tem or .py file"
    )
    parser.add_argument(
        "picture", type=Path, metavar="PICTURE", help="an image, a .npy file or a flow of frames"
    )
    _add_output_option(parser, required=True)
    parser.add_argument(
        "--animate", type=Path, metavar="OUT.gif", help="save an animation of the transient"
    )
    parser.add_argument(
        "--save-state", type=Path, metavar="OUT.npy", help="save the final state x, unclamped"
    )
    parser.add_argument(
        "--restart",
        action=argparse.BooleanOptionalAction,
        help="start each frame of a flow from the initial state, not the previous frame's state",
    )
    add_bit_depth_option(parser)
    add_template_options(parser)
    parser.set_defaults(run=run_cnn_command)


def _list_option_files(template_options: dict[str, Any]) -> list[Path]:
    """Return the files that the options name, including each layer's `--state`."""
    values: list[Any] = []
    for value in template_options.values():
        values += value.values() if isinstance(value, dict) else [value]
    return [value for value in values if isinstance(value, Path)]


def _resolve_paths(writer: OutputWriter) -> set[Path]:
    return {path.resolve() for path in writer.paths.values()}


def _save_animation(path: Path, frames: list[Frame]) -> None:
    durations_ms = [DEFAULT_FRAME_DURATION_MS] * (len(frames) - 1) + [_LAST_FRAME_DURATION_MS]
    save_sequence(path, frames, durations_ms)


def run_cnn_command(options: argparse.Namespace, console: Console) -> None:
    templates = [load_template(name) for name in (options.template, *options.others)]
    template_options = get_template_options(options)
    sequence = open_sequence(attach_bit_depth(options.picture, options.bit_depth))

    input_paths = [options.picture, *_list_option_files(template_options)]
    if sequence:
        input_paths += sequence.files
    layers = templates[0].layers
    output_writer = OutputWriter(options.output, layers, input_paths, sequence)
    state_writer = OutputWriter(options.save_state, layers, input_paths, suffixes=(".npy",))
    if _resolve_paths(output_writer) & _resolve_paths(state_writer):
        raise InputError(f"{options.output}: -o and --save-state must name different files")
    if options.animate:
        check_output_path(options.animate, (".gif",), input_paths)
        if sequence:
            raise InputError("--animate requires a single image; for a flow, use -o OUT.gif")
    striate = Striate(options.backend)

    def compute_results(progress: Progress) -> Iterable[TemplateResult]:
        keywords: dict[str, Any] = template_options | {
            "bit_depth": options.bit_depth,
            "progress": progress,
        }
        if sequence:
            return striate.cnn_flow(templates, sequence, restart=options.restart, **keywords)
        frame_count = _ANIMATION_FRAME_COUNT if options.animate else 0
        return [striate.cnn(templates, options.picture, frames=frame_count, **keywords)]

    totals = output_writer.run_and_save(compute_results, console, _NOT_SETTLED_ADVICE)
    result = totals.last_result
    if options.save_state:
        state_writer.add_planes(result.states)
        state_writer.save_files()
    if options.animate:
        _save_animation(options.animate, result.transient)

    output_paths = {name: str(path) for name, path in output_writer.paths.items()}
    status = "settled" if result.settled else "stopped"
    console.print_result(
        f"{', '.join(output_paths.values())}: {options.template} of {options.picture}  "
        f"{totals.frame_count_text}{status} after "
        f"{totals.steps:,} x {result.step:g}{format_cycles(totals.cycles)}",
        file=str(options.picture),
        template=options.template,
        output=str(options.output),
        outputs=output_paths,
        step=result.step,
        **totals.to_json(),
        settled=result.settled,
    )
    if options.time is None and not sequence and needs_time_hint(templates[0], result):
        console.print_note(TIME_HINT)


def add_templates_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gallery",
        type=Path,
        metavar="OUT.png",
        help="run each template on a sample image, and draw the inputs and outputs",
    )
    parser.add_argument(
        "--networks", action="store_true", help="list the multi-layer networks instead"
    )
    parser.set_defaults(run=run_templates_command)


def run_templates_command(options: argparse.Namespace, console: Console) -> None:
    if options.gallery:
        check_output_path(options.gallery, (".png",), [])
        templates = console.track_progress(library().values(), "templates")
        save_png(options.gallery, draw_previews(open_backend(options.backend), templates))
        console.print_result(
            f"{options.gallery}: {len(library())} templates", output=str(options.gallery)
        )
        return
    for name, template in (networks() if options.networks else library()).items():
        console.print_result(f"{name:22}{template.about}", **to_table(template))


def _format_program_help(name: str) -> str:
    """Return a built-in program's name, default settings and one-line summary."""
    parameters = get_program_parameters(name)
    defaults = " ".join(f"{key}={parameter.default}" for key, parameter in parameters.items())
    summary = (PROGRAMS[name].__doc__ or "").partition("\n")[0]
    return f"  {name} {defaults}\n      {summary}"


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n".join(["programs:", *map(_format_program_help, PROGRAMS)])
    parser.add_argument("program", metavar="PROGRAM", help="a program listed below, or a .py file")
    parser.add_argument(
        "pictures",
        type=Path,
        nargs="*",
        metavar="PICTURE",
        help="an image or a flow for each of the program's inputs",
    )
    _add_output_option(parser, required=False)
    add_bit_depth_option(parser)
    add_set_option(parser, "override one of the program's settings")
    parser.add_argument(
        "--list", action="store_true", help="print the program's assembly instead of running it"
    )
    parser.set_defaults(run=run_program_command)


def run_program_command(options: argparse.Namespace, console: Console) -> None:
    program = load_program(options.program, dict(options.set))
    if options.list:
        for line in format_listing(program).splitlines():
            console.print_result(line, line=line)
        return
    if program.outputs and options.output is None:
        raise InputError(f"{program.name} needs -o OUT.png or OUT.npy, or --list")

    images = [attach_bit_depth(path, options.bit_depth) for path in options.pictures]
    sources = [open_sequence(image) or image for image in images]
    sequences = [source for source in sources if isinstance(source, FrameSequence)]
    input_paths = [*options.pictures, *(path for sequence in sequences for path in sequence.files)]
    # The outputs have the frame durations of the first input that specifies any.
    timed_sequence = max(sequences, key=lambda sequence: any(sequence.durations_ms), default=None)
    writer = OutputWriter(options.output, program.outputs, input_paths, timed_sequence)
    striate = Striate(options.backend)

    def compute_results(progress: Progress) -> Iterable[ProgramResult]:
        if sequences:
            return striate.run_flow(program, *sources, progress=progress)
        return [striate.run(program, *images, progress=progress)]

    totals = writer.run_and_save(compute_results, console)
    saved_paths = {name: str(path) for name, path in writer.paths.items() if writer.frames[name]}
    saved_text = "".join(f"{name} in {path}, " for name, path in saved_paths.items())
    console.print_result(
        f"{program.name}: {saved_text}"
        f"{totals.frame_count_text}{totals.steps:,} steps{format_cycles(totals.cycles)}",
        program=program.name,
        outputs=saved_paths,
        **totals.to_json(),
        settled=not console.has_errors,
        count=totals.last_result.count,
    )
