"""Ports: AXI-style names for exported cores, and forwarding between a parent and its submodules."""

from collections.abc import Iterable
from typing import NamedTuple

from amaranth import ClockDomain, Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In

_BUS_NAMES = {"axi": "axi", "video": "axis_video", "video_wide": "axis_video_wide"}
_STREAM_SIGNAL_NAMES = {"payload": "tdata", "valid": "tvalid", "ready": "tready"}


class FlatPort(NamedTuple):
    name: str
    path: tuple[str | int, ...]
    """The member names and array indices that lead to the port, such as `("i", "payload")`."""
    member: wiring.Member
    value: Value


def _get_flat_name(core: wiring.Component, path: tuple[str | int, ...]) -> str:
    name, *subnames = map(str, path)
    member = core.signature.members[name]
    direction = "s" if member.flow is In else "m"
    if member.is_signature and isinstance(member.signature, stream.Signature):
        prefix = f"{direction}_axis" if name in ("i", "o") else f"{direction}_axis_{name}"
        return f"{prefix}_{_STREAM_SIGNAL_NAMES[subnames[0]]}"
    if name in _BUS_NAMES:
        return "_".join([direction, _BUS_NAMES[name], *subnames])
    return "_".join([name, *subnames])


def list_flat_ports(core: wiring.Component) -> list[FlatPort]:
    """Return the ports of `core`, except constant and zero-width ones."""
    return [
        FlatPort(_get_flat_name(core, path), path, member, Value.cast(value))
        for path, member, value in core.signature.flatten(core)
        if not isinstance(value, Const) and len(Value.cast(value))
    ]


def flatten_ports(core: wiring.Component) -> dict[str, tuple[wiring.Flow, Value]]:
    """Return the direction and signal of each port by its flat name, except constant ports."""
    return {port.name: (port.member.flow, port.value) for port in list_flat_ports(core)}


class FlatPorts(wiring.Component):
    """Wraps `core` with the port names that AXI tools expect. It adds no latency.

    Members
    -------
    aclk : In(1)
    aresetn : In(1)
        A synchronous reset, active low.
    s_axi_*, s_axis_*, m_axis_* and others
        The ports of `core`. A stream's `tdata` is padded to whole bytes.
    """

    def __init__(self, core: wiring.Component) -> None:
        self.core = core
        self._ports = flatten_ports(core)
        members = {"aclk": In(1), "aresetn": In(1)}
        for name, (direction, value) in self._ports.items():
            padding = -len(value) % 8 if name.endswith("tdata") else 0
            members[name] = direction(len(value) + padding)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.submodules.core = self.core
        m.d.comb += [
            domain.clk.eq(self.aclk),
            domain.rst.eq(~self.aresetn),
        ]
        for name, (direction, value) in self._ports.items():
            port: Signal = getattr(self, name)
            m.d.comb += value.eq(port) if direction is In else port.eq(value)
        return m


def copy_members(
    child: wiring.Component, names: Iterable[str] = (), **renamed: str
) -> dict[str, wiring.Member]:
    """Return members of `child` for its parent's signature. A keyword is the parent's name."""
    pairs = {name: name for name in names} | renamed
    return {outer: child.signature.members[inner] for outer, inner in pairs.items()}


def forward_ports(
    m: Module,
    parent: wiring.Component,
    child: wiring.Component,
    names: Iterable[str] = (),
    **renamed: str,
) -> None:
    """Connect the members that `copy_members` copied from `child` to `parent`."""
    for outer_name, inner_name in ({name: name for name in names} | renamed).items():
        outer = getattr(parent, outer_name)
        inner = getattr(child, inner_name)
        member = child.signature.members[inner_name]
        if member.is_signature:
            wiring.connect(m, wiring.flipped(outer), inner)
        else:
            m.d.comb += inner.eq(outer) if member.flow is In else outer.eq(inner)
