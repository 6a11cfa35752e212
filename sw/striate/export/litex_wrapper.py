"""Adds an exported Striate core to a LiteX SoC. It needs only LiteX. MIT licence.

`striate export` copies this file, as striate_litex.py, beside each core that has registers:

    from striate_litex import add_striate_core

    striate = add_striate_core(soc, "ip/striate_soc.v")
    soc.comb += camera.source.connect(striate.sink)
"""

import json
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from litex.gen import LiteXModule
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect.axi import AXILiteInterface, AXIStreamInterface
from migen import ClockSignal, Instance, ResetSignal, Signal

_RESERVED_SIZE = 0x100_0000
"""The size that is kept free at each address of the SoC's `mem_map`."""
_ENDPOINT_NAMES = {
    "s_axis": "sink",
    "m_axis": "source",
    "s_axis_video": "sink",
    "s_axis_video_wide": "wide_sink",
}
_STREAM_SIGNALS = ("data", "valid", "ready", "user", "last")
_BUS_SIGNALS = {
    "aw": ("valid", "ready", "addr", "prot"),
    "w": ("valid", "ready", "data", "strb"),
    "b": ("valid", "ready", "resp"),
    "ar": ("valid", "ready", "addr", "prot"),
    "r": ("valid", "ready", "data", "resp"),
}


class StriateCore(LiteXModule):
    """An exported core in the clock domain `sys`.

    The core's JSON file, which lists its ports, must be beside `verilog_path`.

    Attributes
    ----------
    bus : AXILiteInterface
        The registers. The core decodes the addresses modulo `region_size`.
    region_size : int
        The size of the register map, in bytes.
    sink, wide_sink, source : AXIStreamInterface
        The video ports that the core has. `user` marks a frame's first beat, and `last` each
        line's last beat.
    irq, busy : Signal
        The SoC's outputs of these names.
    """

    def __init__(
        self, platform: Any, verilog_path: str | PathLike[str], bus_address_width: int = 32
    ) -> None:
        module_name = Path(verilog_path).name.partition(".")[0]  # It may be NAME.ecp5.v.
        json_path = Path(verilog_path).with_name(f"{module_name}.json")
        description = json.loads(json_path.read_text("utf-8"))
        ports = {port["name"]: port for port in description["ports"]}
        self.region_size = 2 ** description["address_width"]
        self.bus = AXILiteInterface(data_width=32, address_width=bus_address_width)

        signals = {"aclk": ClockSignal("sys"), "aresetn": ~ResetSignal("sys")}
        signals |= self._get_bus_signals(description["address_width"])
        for prefix, endpoint_name in _ENDPOINT_NAMES.items():
            if data_port := ports.get(f"{prefix}_tdata"):
                endpoint = AXIStreamInterface(data_port["width"], user_width=1, name=endpoint_name)
                setattr(self, endpoint_name, endpoint)
                signals |= {
                    f"{prefix}_t{name}": getattr(endpoint, name) for name in _STREAM_SIGNALS
                }
        for name, port in ports.items():
            if name not in signals:
                signals[name] = Signal(port["width"], name=name)
                setattr(self, name, signals[name])
        if "irq" in ports:
            # LiteX connects `ev.irq` to the CPU. The core has its own enable and status registers,
            # so it needs no EventManager.
            self.ev = SimpleNamespace(irq=signals["irq"])

        item_classes = {"input": Instance.Input, "output": Instance.Output}
        items = [
            item_classes[port["direction"]](name, signals[name]) for name, port in ports.items()
        ]
        self.specials += Instance(description["module"], *items)
        platform.add_source(str(verilog_path))

    def _get_bus_signals(self, address_width: int) -> dict[str, Any]:
        signals = {}
        for channel, names in _BUS_SIGNALS.items():
            for name in names:
                signal = getattr(getattr(self.bus, channel), name)
                signals[f"s_axi_{channel}{name}"] = (
                    signal[:address_width] if name == "addr" else signal
                )
        return signals


def _find_free_origin(soc: Any, size: int) -> int:
    """Return the first free, aligned address in an I/O region.

    LiteX's own allocator ignores the regions that are added later, such as that of the CSRs.
    """
    used_ranges = [(region.origin, region.size_pow2) for region in soc.bus.regions.values()]
    used_ranges += [
        (origin, _RESERVED_SIZE) for origin in soc.mem_map.values() if origin is not None
    ]
    for region in soc.bus.io_regions.values():
        first_origin = region.origin + -region.origin % size
        for origin in range(first_origin, region.origin + region.size - size + 1, size):
            if not any(start - size < origin < start + length for start, length in used_ranges):
                return origin
    raise ValueError(f"no I/O region has {size:#x} free bytes")


def add_striate_core(
    soc: Any, verilog_path: str | PathLike[str], name: str = "striate", origin: int | None = None
) -> StriateCore:
    """Add a core to `soc` as the submodule `name`, with its bus region, interrupt and source file.

    The region is uncached. Its `origin` must be a multiple of its size, and defaults to
    `soc.mem_map[name]` or else to a free address. LiteX's generated headers define `<NAME>_BASE`
    and, if the core and the CPU have interrupts, `<NAME>_INTERRUPT`.
    """
    core = StriateCore(soc.platform, verilog_path, soc.bus.address_width)
    if origin is None:
        origin = soc.mem_map.get(name)
    if origin is None:
        origin = _find_free_origin(soc, core.region_size)
    if origin % core.region_size:
        raise ValueError(f"origin must be a multiple of {core.region_size:#x}, not {origin:#x}")
    soc.add_module(name, core)
    soc.bus.add_slave(name, core.bus, SoCRegion(origin, core.region_size, cached=False))
    if hasattr(core, "ev") and soc.irq.enabled:
        soc.irq.add(name, use_loc_if_exists=True)
    return core
