"""The multiplexer of the write ports through which a frame is loaded."""

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model import registers
from striate_model.settings import Build

from ..bus.register_file import make_window_port
from .frame_store import make_pixel_stream
from .ram import forward_writes


class FrameWriteMultiplexer(wiring.Component):
    """Shares the loading of frames between the host and the video input. It adds no latency.

    Grant: the video input has priority over the host, and colour over grey. A client that loses is
    not stalled. The host and the video input are mutually exclusive, because the register file
    rejects accesses to windows while the video port may load a frame.

    Parameters
    ----------
    build : Build
    video_signature : wiring.Signature
        The signature of the VideoInput.

    Members
    -------
    host_pixels : In(make_pixel_stream(...))
    beats : In
        From the VideoInput.
    pixels : Out(make_pixel_stream(...))
        Connect this to the FrameStore.
    chroma_window : In(make_window_port(CHROMA))
        The host's writes of chroma. This and the members below exist only in a `robust` build.
    luma, chroma, is_colour_active : In
        From the VideoInput.
    chroma_writes : Out
        Connect this to the recogniser's `chroma`.
    """

    def __init__(self, build: Build, video_signature: wiring.Signature) -> None:
        self._has_colour = build.robust
        video = video_signature.members
        pixels = make_pixel_stream(build.size, build.grey_planes)
        members = {"host_pixels": In(pixels), "beats": video["beats"].flip(), "pixels": Out(pixels)}
        if self._has_colour:
            members["chroma_window"] = In(make_window_port(registers.CHROMA, build))
            members |= {name: video[name].flip() for name in ("luma", "chroma", "is_colour_active")}
            members["chroma_writes"] = video["chroma"]
        super().__init__(members)

    def _select_colour(self, m: Module) -> None:
        pixels = self.pixels
        with m.If(self.is_colour_active):
            m.d.comb += [
                pixels.valid.eq(self.luma.valid),
                pixels.payload.address.eq(self.luma.payload.address),
                pixels.payload.data.eq(self.luma.payload.data),
                pixels.payload.strobe.eq(-1),
            ]

        m.d.comb += self.chroma_writes.payload.strobe.eq(-1)
        forward_writes(m, self.chroma_window, self.chroma_writes)
        with m.If(self.chroma.valid):
            m.d.comb += [
                self.chroma_writes.valid.eq(1),
                self.chroma_writes.payload.eq(self.chroma.payload),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pixels = self.pixels
        host = self.host_pixels
        beat = self.beats.payload
        column = beat.column[: len(beat.row)]

        # Later assignments have the higher priority.
        m.d.comb += pixels.valid.eq(host.valid)
        m.d.comb += [
            pixels.payload[name].eq(host.payload[name]) for name, _ in host.payload.shape()
        ]
        with m.If(self.beats.valid):
            m.d.comb += [
                pixels.valid.eq(1),
                pixels.payload.address.eq(Cat(column[2:], beat.row)),
                pixels.payload.data.eq(beat.data[:8].replicate(4)),
                pixels.payload.strobe.eq(1 << column[:2]),
            ]
        if self._has_colour:
            self._select_colour(m)
        return m
