"""Conversion of a component to Verilog."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

from amaranth import Const, Value
from amaranth.back import verilog
from amaranth.lib import wiring

from .verilog_rewrites import (
    IDENTIFIER_PATTERN,
    add_simulation_initialiser,
    group_clocked_processes,
    merge_clocked_processes,
)

_ZERO_FILL = re.compile(
    rf"^  initial begin\n(?:    {IDENTIFIER_PATTERN}\[\d+\] = \d+'[hd]0+;\n)+  end\n", re.M
)
_ELEMENT_ALIAS = re.compile(r"^  (?:wire (?:\[\d+:0\] )?|assign )\\[^ \[]+\[.*\n", re.M)
"""Matches the unused wire that Amaranth declares for an element of an array, such as `cells[3]`."""
_MODULE = re.compile(r"^module .*?^(?=endmodule$)", re.M | re.S)


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """For code that creates millions of objects that stay alive, collecting only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def to_verilog(
    component: wiring.Component, name: str, platform: object = None, sources: bool = False
) -> str:
    """Return Amaranth's Verilog for `component`, as a module called `name`.

    With `sources`, each item has a `src` attribute with its Python file and line.

    Two kinds of statement, which contain no logic, are omitted:

    - The blocks that fill each RAM with zeros. No RAM relies on its initial contents, and the
      blocks would slow Yosys down and hide such a reliance from a randomised simulation.
    - The aliases of array elements. Yosys gives bit 3 of `cells` the name `cells[3]` too, and then
      fails an assertion.
    """
    # The `ready` of a stream with no backpressure is a constant, and gets no port.
    ports = [
        ("__".join(map(str, path)), Value.cast(value), None)
        for path, _, value in component.signature.flatten(component)
        if not isinstance(value, Const)
    ]
    with disable_garbage_collection():
        text = verilog.convert(component, name, platform, ports=ports, emit_src=sources)
    return _ELEMENT_ALIAS.sub("", _ZERO_FILL.sub("", text))


def to_exported_verilog(component: wiring.Component, name: str, platform: object = None) -> str:
    """Return the logic of `to_verilog`, in a form that suits other designs' simulators.

    Each module has one clocked process for its registers, and an `initial` block that prevents X
    in a four-state simulator.
    """

    def rewrite_module(module: re.Match[str]) -> str:
        rewritten = group_clocked_processes(merge_clocked_processes(module[0]))
        return add_simulation_initialiser(rewritten)

    return _MODULE.sub(rewrite_module, to_verilog(component, name, platform))
