"""The datasheet of an exported core, in Markdown."""

import dataclasses
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from striate_model.register_manual import format_table
from striate_model.settings import Build

from ..catalogue import CoreKind
from ..docstrings import read_attribute_docstrings
from ..fusesoc import get_fusesoc_name
from ..instance import CoreInstance
from ..port_table import BitField, Port, describe_ports, replace_source_names
from .markdown import Sections, format_code
from .soc import generate_soc_sections
from .stage import generate_stage_sections
from .video import generate_video_sections


def _generate_sections(instance: CoreInstance) -> Sections:
    if not isinstance(instance.parameters, Build):
        return generate_video_sections(instance, instance.parameters)
    if instance.kind is CoreKind.SOC:
        return generate_soc_sections(instance, instance.parameters)
    return generate_stage_sections(instance, instance.parameters)


def _format_parameter_table(instance: CoreInstance) -> str:
    if isinstance(instance.parameters, Build):
        docs = read_attribute_docstrings(Build)
    else:
        docs = {
            field.name: "{doc}; {minimum} to {maximum}".format_map(field.metadata)
            for field in dataclasses.fields(instance.parameters)
        }
    rows = (
        [f"`{name}`", str(value), " ".join(docs[name].split())]
        for name, value in instance.parameter_values.items()
    )
    return format_table(("parameter", "value", "meaning"), rows)


def _format_port_table(ports: Sequence[Port]) -> str:
    rows = ([f"`{port.name}`", port.direction, str(port.width), port.doc] for port in ports)
    return format_table(("port", "direction", "width", "meaning"), rows)


def _format_bit_field(field: BitField) -> str:
    msb = field.offset + field.width - 1
    bits = f"{msb}:{field.offset}" if field.width > 1 else str(msb)
    text = f"`{field.name}` {bits}" if field.name else bits
    return f"{text} signed" if field.signed else text


def _format_layouts(ports: Sequence[Port]) -> list[str]:
    """Return the bit layout of each port that is not a plain unsigned number."""
    blocks = []
    for port in ports:
        is_plain = port.fields in ((), (BitField("", 0, port.width, signed=False),))
        if is_plain and not port.type_paragraphs:
            continue
        bits_text = "" if is_plain else f" Bits {', '.join(map(_format_bit_field, port.fields))}."
        paragraphs = (
            f"\n\n{text}\n\n" if text.startswith("- ") else f" {text}"
            for text in port.type_paragraphs
        )
        blocks.append(f"**`{port.name}`**:{bits_text}{''.join(paragraphs)}")
    if blocks:
        blocks.append(
            "A signed value is in two's complement. Higher bits are padding: they are ignored on "
            "an input, and extend the value on an output."
        )
    return blocks


def _format_instantiation(module_name: str, ports: Sequence[Port]) -> str:
    connections = [f"    .{port.name}({port.name})," for port in ports]
    connections[-1] = connections[-1].removesuffix(",")
    column = max(map(len, connections))
    lines = (
        f"{connection:{column}}  // {port.direction}"
        + (f" [{port.width - 1}:0]" if port.width > 1 else "")
        for connection, port in zip(connections, ports, strict=True)
    )
    return format_code("verilog", "\n".join([f"{module_name} u_{module_name} (", *lines, ");"]))


def _format_litex_example(module_name: str) -> list[str]:
    code = (
        "from striate_litex import add_striate_core\n\n"
        f'core = add_striate_core(soc, "{module_name}.v")\n'
        "soc.comb += video_source.connect(core.sink)"
    )
    return [
        "In LiteX, this adds the source file, the bus region and any interrupt:",
        format_code("python", code),
    ]


def _format_testbench_commands(instance: CoreInstance) -> list[str]:
    name = instance.module_name
    commands = (
        f"iverilog -g2012 -o {name}.vvp {name}.v {name}_tb.v && vvp {name}.vvp\n"
        f"fusesoc --cores-root . run --target sim {get_fusesoc_name(instance)}"
    )
    return [
        "Run either command in this directory. The testbench compares the outputs with those of "
        "Striate's integer model. It prints PASS, or else exits with a non-zero status.",
        format_code("sh", commands),
    ]


def generate_datasheet(instance: CoreInstance, file_docs: Mapping[str, str]) -> str:
    """Return the datasheet. `file_docs` describes each file, or group of files, of the export."""
    name = instance.module_name
    sections = _generate_sections(instance)
    ports = describe_ports(instance.top)
    has_registers = instance.kind is not CoreKind.STAGE
    blocks_by_heading = {
        f"# `{name}`": sections.description,
        "## Parameters": [
            "These are fixed in the Verilog. To change one, export again with `--set NAME=VALUE`.",
            _format_parameter_table(instance),
        ],
        "## Ports": [_format_port_table(ports)],
        "## Formats": sections.formats + _format_layouts(ports),
        "## Latency and rate": sections.timing,
        "## Instantiation": [
            _format_instantiation(name, ports),
            *(_format_litex_example(name) if has_registers else []),
        ],
        "## Getting started": sections.start,
        "## Registers": sections.registers,
        "## Files": [format_table(("file", "contents"), file_docs.items())],
        "## Testbench": _format_testbench_commands(instance),
    }
    blocks = [
        block.strip()
        for heading, section_blocks in blocks_by_heading.items()
        if section_blocks
        for block in (heading, *section_blocks)
    ]
    blocks.append(
        f"Generated by `{instance.command}`, version {version('striate')}. "
        "MIT licence. The core has not been tested on a physical board."
    )
    text = "\n\n".join(blocks) + "\n"
    return text if has_registers else replace_source_names(text, instance.top)
