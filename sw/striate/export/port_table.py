"""The direction, width, meaning and bit layout of each port of an exported core."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from amaranth import Shape
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring

from striate_hw.pathway.figure import RULES_LAYOUT
from striate_hw.ports import FlatPort, FlatPorts, list_flat_ports
from striate_model.bitfields import format_enum_values
from striate_model.registers import FIGURE_RULE_REGISTERS, Register
from striate_model.settings import Kind

from .docstrings import Docstring, read_constant_docstring, read_docstring

_CLOCK_AND_RESET = {
    "aclk": "The only clock. Every other port is synchronous to its rising edge.",
    "aresetn": "Synchronous reset, active low.",
}
_AXI_CHANNELS = {
    "aw": "write address",
    "w": "write data",
    "b": "write response",
    "ar": "read address",
    "r": "read data",
}
_AXI_SIGNALS = {
    "valid": "valid",
    "ready": "ready",
    "addr": "byte offset from the core's base address",
    "prot": "protection type, which is ignored",
    "data": "data",
    "strb": "a write enable for each byte",
    "resp": "0 is OKAY, and 2 is SLVERR",
}
_STREAM_SIGNALS = {
    "tvalid": "The source has a beat.",
    "tready": "The sink accepts the beat.",
    "tuser": "The beat is a frame's first.",
    "tlast": "The beat is a line's last.",
}
_SOURCE_NAMES = {
    "a `Kind`": format_enum_values(Kind),
    "a FrameStore": "the core `frame_store`",
    "`Pooling`": "the core `pooling`",
    "`Fft`": "the core `fft`",
}
_GENERIC_FACTORIES = ("make_valid_only_stream", "make_video_stream", "make_register_layout")
"""Functions whose docstrings add nothing to the port table."""


@dataclass(frozen=True)
class BitField:
    name: str
    offset: int
    width: int
    signed: bool


@dataclass(frozen=True)
class Port:
    name: str
    direction: str
    """`input` or `output`."""
    width: int
    doc: str
    fields: tuple[BitField, ...] = ()
    """The layout of the value. Any higher bits are padding."""
    type_paragraphs: tuple[str, ...] = ()
    """The description of the layout or the interface, on the first port that has it."""


def _iterate_fields(shape: ShapeLike, name: str = "", offset: int = 0) -> Iterator[BitField]:
    if not isinstance(shape, data.Layout):
        yield BitField(name, offset, Shape.cast(shape).width, Shape.cast(shape).signed)
        return
    for key, field in shape:
        field_name = f"{name}[{key}]" if isinstance(key, int) else f"{name}.{key}".lstrip(".")
        yield from _iterate_fields(field.shape, field_name, offset + field.offset)


def _describe_register_fields(registers: Iterable[Register]) -> Docstring:
    fields = (field for register in registers for field in register.fields)
    return Docstring(("\n".join(f"- `{field.name}`: {field.doc}" for field in fields),), {})


def _read_type_docstrings(core: wiring.Component, type_expression: str) -> list[Docstring]:
    """Return the descriptions of the functions, layouts and registers in a member's type."""
    module = sys.modules[type(core).__module__]
    docstrings = []
    for name in re.findall(r"\b\w+\b", type_expression):
        definition = getattr(module, name, None)
        if definition is RULES_LAYOUT:
            docstrings.append(_describe_register_fields(FIGURE_RULE_REGISTERS))
        elif isinstance(definition, Register):
            docstrings.append(_describe_register_fields([definition]))
        elif isinstance(definition, data.Layout):
            docstrings.append(read_constant_docstring(module, name))
        elif definition and name.startswith("make_") and name not in _GENERIC_FACTORIES:
            docstrings.append(read_docstring(definition, type(core), module))
    return docstrings


def _remove_return_verb(paragraph: str) -> str:
    """Turn a function's summary, such as "Return a port that", into "A port that"."""
    return re.sub(r"^Return (\w)", lambda match: match[1].upper(), paragraph)


def _describe_axi_signal(name: str) -> str:
    channel = next(channel for channel in _AXI_CHANNELS if name.startswith(channel))
    return f"AXI4-Lite {_AXI_CHANNELS[channel]} channel: {_AXI_SIGNALS[name[len(channel) :]]}."


def _describe_port(top: FlatPorts, port: FlatPort, is_first_of_member: bool) -> Port:
    direction = "input" if port.member.flow is wiring.In else "output"
    width = len(getattr(top, port.name))
    if port.name.startswith("s_axi_"):
        return Port(port.name, direction, width, _describe_axi_signal(str(port.path[1])))

    member = read_docstring(type(top.core)).members[str(port.path[0])]
    type_docstrings = _read_type_docstrings(top.core, member.type_expression)
    subsignals = {
        name: doc.text for docstring in type_docstrings for name, doc in docstring.members.items()
    }
    subsignal = str(port.path[1]) if len(port.path) > 1 else ""
    signal_doc = _STREAM_SIGNALS.get(port.name.rpartition("_")[2]) or subsignals.get(subsignal)
    doc = f"{member.text} {signal_doc or ''}".strip()
    if not is_first_of_member:
        doc = signal_doc or f"`{subsignal}` of the interface `{port.path[0]}`."
    paragraphs = (paragraph for docstring in type_docstrings for paragraph in docstring.paragraphs)
    type_paragraphs = tuple(map(_remove_return_verb, paragraphs)) if is_first_of_member else ()
    fields = tuple(_iterate_fields(port.member.shape))
    return Port(port.name, direction, width, doc, fields, type_paragraphs)


def describe_ports(top: FlatPorts) -> list[Port]:
    """Return every port of the exported module, in the order of its declaration."""
    ports = [Port(name, "input", 1, doc) for name, doc in _CLOCK_AND_RESET.items()]
    previous_member_name = None
    for port in list_flat_ports(top.core):
        ports.append(_describe_port(top, port, port.path[0] != previous_member_name))
        previous_member_name = port.path[0]
    return ports


def replace_source_names(text: str, top: FlatPorts) -> str:
    """Replace the source's names in `text` by the export's, such as `i` by `s_axis`."""
    replacements = {
        f"`{port.path[0]}`": f"`{port.name.removesuffix('_tvalid')}`"
        for port in list_flat_ports(top.core)
        if port.name.endswith("_tvalid")
    }
    for source_name, exported_name in (replacements | _SOURCE_NAMES).items():
        # The SoC's memory regions keep their names.
        text = re.sub(f"{source_name}(?! region)", exported_name, text)
    return text
