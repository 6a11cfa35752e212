"""The SoC with probes on its result writes, so that the simulator can record each one's cycle."""

from amaranth import Elaboratable, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from striate_hw.bus.video import make_video_stream
from striate_hw.soc import Soc
from striate_model.registers import WIDE_VIDEO_WIDTH
from striate_model.settings import Build

_PROBES = wiring.Signature(
    {
        "cycle": Out(32),
        "word_mask": Out(2),
        "word_address": Out(32),
        "lane_mask": Out(16),
        "tile_address": Out(32),
        "score_valid": Out(1),
        "score_entry": Out(8),
    }
)


class InstrumentedSoc(Elaboratable):
    """Has the ports of Soc, with no added latency, and those that shim.cpp also needs.

    Members
    -------
    video_wide : In(make_video_stream(WIDE_VIDEO_WIDTH))
        Unconnected if the build has no wide video port.
    probe : Out
        The job's cycle count, the shared RAM's word and tile writes, and the memory's overlaps.
    """

    def __init__(self, build: Build) -> None:
        self._soc = soc = Soc(build)
        video_wide = make_video_stream(WIDE_VIDEO_WIDTH).flip()
        self.video_wide = video_wide.create()
        self.probe = _PROBES.create()
        self.signature = wiring.Signature(
            {"video_wide": Out(video_wide), **soc.signature.members, "probe": Out(_PROBES)}
        )
        for name in soc.signature.members:
            setattr(self, name, getattr(soc, name))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.soc = soc = self._soc
        probe = self.probe
        ram = soc.shared_ram
        m.d.comb += [
            probe.cycle.eq(soc.jobs.cycle_count),
            probe.word_mask.eq(ram.write.mask),
            probe.word_address.eq(ram.write.address),
            probe.lane_mask.eq(ram.tiles.lanes if soc.cnn else 0),
        ]
        if soc.cnn:
            m.d.comb += probe.tile_address.eq(ram.tiles.target)
        if soc.pathway:
            m.d.comb += [
                probe.score_valid.eq(soc.pathway.scores.valid),
                probe.score_entry.eq(soc.pathway.scores.payload.entry),
            ]
        return m
