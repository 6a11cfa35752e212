"""Generation of the Verilog testbench and the hex files that run a Script."""

from importlib.resources import files
from typing import NamedTuple

import jinja2
from amaranth.lib import wiring

from striate_hw.platform import SynthesisPlatform
from striate_hw.verilog import to_exported_verilog

from .script import RATE_SCALE, Command, Opcode, Script, StreamBeats

_MIN_OPERAND_WIDTH = 32
_NEIGHBOUR_LINT_WAIVERS = "".join(
    f"/* verilator lint_off {rule} */\n" for rule in ("CASEINCOMPLETE", "CASEOVERLAP")
)


class _Port(NamedTuple):
    width: int
    is_driven: bool
    """Whether the testbench drives the signal."""


class _Instance(NamedTuple):
    module: str
    name: str
    connections: dict[str, str]
    """The testbench's signal for each port."""


def _format_command(command: Command) -> str:
    operands = " ".join(f"{operand:08x}" for operand in command.operands)
    return f"{command.opcode:x} {operands} // {command.opcode.name} {command.comment}".rstrip()


def _format_beats(stream: StreamBeats) -> str:
    digit_count = (stream.width + 3) // 4
    return "".join(f"{word:0{digit_count}x}\n" for word in stream.words)


def _get_frame_store_signal(script: Script, port_name: str) -> str:
    """Return the testbench's signal for a port of the frame store."""
    prefix = f"{script.frame_store_port}_"
    if port_name.startswith(prefix):
        return f"frame_{port_name.removeprefix(prefix)}"
    return port_name if port_name in ("aclk", "aresetn") else f"store_{port_name}"


def _generate_testbench(script: Script, module_name: str) -> str:
    core_ports = script.top.signature.members
    instances = [_Instance(module_name, "core", {name: name for name in core_ports})]
    neighbour_verilog = ""
    store_signals: set[str] = set()
    if store := script.frame_store:
        store_module = f"{module_name}_tb_frame_store"
        connections = {
            name: _get_frame_store_signal(script, name) for name in store.signature.members
        }
        instances.append(_Instance(store_module, "store", connections))
        store_signals = {
            signal
            for name, signal in connections.items()
            if store.signature.members[name].flow is wiring.Out
        }
        store_verilog = to_exported_verilog(store, store_module, SynthesisPlatform())
        neighbour_verilog = f"\n{_NEIGHBOUR_LINT_WAIVERS}{store_verilog}"

    ports = {
        name: _Port(member.shape, member.flow is wiring.In and name not in store_signals)
        for name, member in script.ports.items()
    }
    indexed_widths = [ports[name].width for name in script.indexed_ports]
    template: jinja2.Template = jinja2.Template(
        files(__package__).joinpath("testbench.v.jinja").read_text(),
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(
        module=module_name,
        ports=ports,
        instances=instances,
        outputs=[name for name, member in core_ports.items() if member.flow is wiring.Out],
        has_bus="s_axi_awaddr" in ports,
        streams=list(script.streams.values()),
        indexed_ports=script.indexed_ports,
        command_count=len(script.commands),
        operand_width=max([_MIN_OPERAND_WIDTH, *indexed_widths]),
        rate_scale=RATE_SCALE,
        Opcode=Opcode,
        neighbour_verilog=neighbour_verilog,
    )


def generate_script_files(script: Script, module_name: str) -> dict[str, str]:
    """Return the testbench of `script` and its vector files, by file name."""
    commands = "".join(f"{_format_command(command)}\n" for command in script.commands)
    return {
        f"{module_name}_tb.v": _generate_testbench(script, module_name),
        f"{module_name}_commands.hex": commands,
        **{
            f"{module_name}_{prefix}.hex": _format_beats(stream)
            for prefix, stream in script.streams.items()
        },
    }
