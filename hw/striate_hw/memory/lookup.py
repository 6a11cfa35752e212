"""Read-only access to a core's RAM, for a window of the register file."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Value
from amaranth.lib import wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out

from ..stream.pipeline import Pipeline

LOOKUP_LATENCY = 2
"""Cycles from `read` to `done` in `serve_lookup`."""


def make_lookup_port(depth: int) -> wiring.Signature:
    """Return a read port: `read` pulses, and later `done` pulses with the `result`.

    `address` is constant from `read` to `done`.
    """
    return wiring.Signature(
        {"address": Out(range(depth)), "read": Out(1), "done": In(1), "result": In(32)}
    )


def serve_lookup(
    m: Module,
    port: wiring.PureInterface,
    read: ReadPort,
    select_field: Callable[[Any], Value] = Value.cast,
) -> None:
    """Answer each read of `port` with `select_field` of a RAM's word."""
    name = port.read.name
    pipeline = Pipeline(m, port.read, name)
    word = pipeline.read_ram(read, port.address, f"{name}_word")
    assert pipeline.latency == LOOKUP_LATENCY
    m.d.comb += [
        port.result.eq(select_field(word)),
        port.done.eq(pipeline.valid),
    ]
