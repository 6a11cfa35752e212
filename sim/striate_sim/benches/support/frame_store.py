"""A core connected to the frame store that it reads."""

from typing import Any

from amaranth import Elaboratable, Module
from amaranth.lib import wiring

from striate_hw.memory.frame_store import FrameStore

ALL_BYTES = 0b1111
"""The `strobe` that writes all four pixels of a word."""


class CoreWithFrameStore(Elaboratable):
    """Connects `core.frame` to the FrameStore port `port_name`, and exposes all the other ports."""

    def __init__(self, core: wiring.Component, port_name: str, size: int) -> None:
        self._core = core
        self._store = FrameStore(size)
        self._port_name = port_name
        members = {}
        for component, internal_name in ((core, "frame"), (self._store, port_name)):
            for name, member in component.signature.members.items():
                if name != internal_name:
                    members[name] = member
                    setattr(self, name, getattr(component, name))
        self.signature = wiring.Signature(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = self._core
        m.submodules.store = self._store
        wiring.connect(m, self._core.frame, getattr(self._store, self._port_name))
        return m


def make_pixel_writes(frame: Any) -> list[dict[str, Any]]:
    """Return the items that write `frame` through a FrameStore's `pixels` port."""
    words = frame.reshape(-1, 4).tolist()
    return [
        {"address": address, "data": word, "strobe": ALL_BYTES}
        for address, word in enumerate(words)
    ]
