"""`striate export`, with a subcommand for each core and each kind of data.

Amaranth is imported only when a core is exported.
"""

import argparse
from functools import partial
from pathlib import Path

from ..export.catalogue import DEVICES, EXPORTABLE_CORES, list_configs
from . import build_common_parser, export_data
from .console import Console, add_set_option

_DATA_COMMANDS = {
    "gallery": ("data: a gallery", export_data.add_gallery_arguments),
    "template": ("data: a CNN template", export_data.add_template_arguments),
    "program": ("data: a CNN program", export_data.add_program_arguments),
}


def _add_core_arguments(parser: argparse.ArgumentParser, core_name: str) -> None:
    core = EXPORTABLE_CORES[core_name]
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory"
    )
    if core.default_config:
        parser.add_argument(
            "--config",
            choices=list_configs(core_name),
            help=f"the configuration that gives the parameters (default: {core.default_config})",
        )
    add_set_option(parser, f"override a parameter: {', '.join(core.parameter_names)}")
    parser.add_argument(
        "--name", help=f"the name of the module and its files (default: striate_{core_name})"
    )
    parser.add_argument(
        "--device", choices=DEVICES, help="also write Verilog with this FPGA family's primitives"
    )
    parser.set_defaults(run=partial(run_core_command, core_name), config=None)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="CORE")
    add_parser = partial(subparsers.add_parser, parents=[build_common_parser()])
    for name, core in EXPORTABLE_CORES.items():
        _add_core_arguments(add_parser(name, help=core.summary, description=core.summary), name)
    for name, (summary, add_data_arguments) in _DATA_COMMANDS.items():
        add_data_arguments(add_parser(name, help=summary, description=summary))


def run_core_command(core_name: str, options: argparse.Namespace, console: Console) -> None:
    from ..export.core import export_core
    from ..export.instance import DEFAULT_PRESET

    paths = export_core(
        core_name,
        options.output,
        config=options.config,
        parameters=dict(options.set),
        module_name=options.name,
        preset=options.preset or DEFAULT_PRESET,
        device=options.device,
    )
    console.print_result(
        f"{options.output}: {len(paths)} files; start with the datasheet, {paths[0]}",
        core=core_name,
        files=[str(path) for path in paths],
    )
