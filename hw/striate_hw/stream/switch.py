"""Conditional connections between streams."""

from amaranth import Module, Value
from amaranth.lib import stream


def connect_when(
    m: Module,
    condition: Value,
    source: stream.Interface,
    sink: stream.Interface,
    payload: Value | None = None,
) -> None:
    """Connect `source` to `sink` while `condition` is high. `payload` replaces the source's."""
    with m.If(condition):
        m.d.comb += [
            sink.valid.eq(source.valid),
            sink.payload.eq(source.payload if payload is None else payload),
            source.ready.eq(sink.ready),
        ]
