"""The FuseSoC core file of an export."""

import json
from collections.abc import Collection
from importlib.metadata import version
from typing import Any

from .catalogue import EXPORTABLE_CORES
from .instance import CoreInstance, get_default_module_name

_FILE_TYPES = {"v": "verilogSource", "c": "cSource", "h": "cSource", "hex": "user"}


def get_fusesoc_name(instance: CoreInstance) -> str:
    """Return the core's vendor, library and name. The name is `--name`, or else the core's."""
    has_default_name = instance.module_name == get_default_module_name(instance.core_name)
    return f"striate:ip:{instance.core_name if has_default_name else instance.module_name}"


def _format_file_entry(file_name: str) -> str:
    extension = file_name.rpartition(".")[2]
    attributes: dict[str, Any] = {"file_type": _FILE_TYPES[extension]}
    if extension == "h":
        attributes["is_include_file"] = True
    if extension == "hex":
        attributes["copyto"] = file_name  # The testbench reads it from the working directory.
    return f"      - {file_name}: {json.dumps(attributes)}\n"


def generate_core_file(
    instance: CoreInstance,
    testbench_files: Collection[str],
    driver_files: Collection[str],
    device: str | None,
) -> str:
    """Return a core file with the targets `default`, `lint` and `sim`.

    The default target includes `driver_files` only with the flag `driver`, because a simulator's
    flow would compile them into the simulation. A flag named as `device` selects its Verilog.
    """
    module_name = instance.module_name
    filesets = {"rtl": [f"{module_name}.v"], "testbench": testbench_files, "driver": driver_files}
    default_filesets = ["rtl"]
    if device:
        filesets[device] = [f"{module_name}.{device}.v"]
        default_filesets = [f"!{device}? (rtl)", f"{device}? ({device})"]
    if driver_files:
        default_filesets.append("driver? (driver)")
    filesets_text = "".join(
        f"  {name}:\n    files:\n{''.join(map(_format_file_entry, file_names))}"
        for name, file_names in filesets.items()
        if file_names
    )
    summary = EXPORTABLE_CORES[instance.core_name].summary
    # JSON is valid YAML. Its quotes keep a module name such as `on` a string.
    return f"""\
CAPI=2:
name: {get_fusesoc_name(instance)}:{version("striate")}
description: {json.dumps(f"Striate's {instance.core_name} ({summary})")}
license: MIT

filesets:
{filesets_text}
targets:
  default:
    filesets: {json.dumps(default_filesets)}
    toplevel: {json.dumps(module_name)}
  lint:
    filesets: [rtl]
    toplevel: {json.dumps(module_name)}
    flow: lint
    flow_options: {{tool: verilator}}
  sim:
    filesets: [rtl, testbench]
    toplevel: {module_name}_tb
    flow: sim
    flow_options: {{tool: icarus, iverilog_options: [-g2012]}}
"""
