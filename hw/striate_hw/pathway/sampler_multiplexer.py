"""The multiplexer of the sampler's input."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..stream.switch import connect_when
from .sampler import make_point_layout


class SamplerMultiplexer(wiring.Component):
    """Selects the source of the points that the sampler reads. It adds no latency.

    Grant: `matcher` while `grant_matcher` is high; otherwise `raster` while `select_raster` is
    high, and `log_polar` while it is low. Change the grant only while no source is active.

    Parameters
    ----------
    size : int
        The side of the sampled frame.
    has_matcher : bool
        If false, `matcher` and `grant_matcher` are unused.

    Members
    -------
    raster, log_polar, matcher : In(stream.Signature(make_point_layout(size)))
    select_raster, grant_matcher : In(1)
    o : Out(stream.Signature(make_point_layout(size)))
    """

    def __init__(self, size: int, has_matcher: bool) -> None:
        self._has_matcher = has_matcher
        points = stream.Signature(make_point_layout(size))
        super().__init__(
            {
                "raster": In(points),
                "log_polar": In(points),
                "matcher": In(points),
                "select_raster": In(1),
                "grant_matcher": In(1),
                "o": Out(points),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        connect_when(m, self.select_raster, self.raster, self.o)
        connect_when(m, ~self.select_raster, self.log_polar, self.o)
        if self._has_matcher:
            connect_when(m, self.grant_matcher, self.matcher, self.o)
        return m
