"""The video ports, from AXI4-Stream beats to pixels with coordinates."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model import registers
from striate_model.registers import WIDE_VIDEO_WIDTH
from striate_model.settings import Build

from ..ports import copy_members, forward_ports
from ..stream.delay import add_delay
from .register_file import make_register_layout
from .video import VideoFramer, make_video_stream
from .yuyv import YuyvUnpacker


class VideoInput(wiring.Component):
    """Receives frames from the 8-bit video port or, in a `robust` build, from the wide one.

    The 8-bit port carries grey pixels or YUYV bytes, and the wide one four YUYV pixels per beat.
    The port that `mode` does not select discards its beats. The latency is VideoFramer's, plus
    YuyvUnpacker's for colour.

    Parameters
    ----------
    build : Build

    Members
    -------
    narrow : In(make_video_stream())
    mode, extent, frame_format : In
        The registers `video`, `extent` and `frame_format`, which set the frames' size and format.
    control, frame_dropped
        As in VideoFramer.
    beats : Out(make_beat_stream(...))
        Every beat of a frame. In a grey frame, the low byte of each is a pixel.
    wide : In(make_video_stream(WIDE_VIDEO_WIDTH))
        This and the members below exist only in a `robust` build.
    luma, chroma
        As in YuyvUnpacker.
    is_colour_active : Out(1)
        `beats` holds a colour beat, or `luma` is valid.
    """

    def __init__(self, build: Build) -> None:
        self._build = build
        self._framer = VideoFramer(build.size, WIDE_VIDEO_WIDTH if build.robust else 8)
        members = {
            "narrow": In(make_video_stream()),
            "mode": In(make_register_layout(registers.VIDEO)),
            "extent": In(make_register_layout(registers.EXTENT)),
            "frame_format": In(make_register_layout(registers.FRAME_FORMAT)),
            **copy_members(self._framer, ("control", "frame_dropped"), beats="o"),
        }
        if build.robust:
            self._unpacker = YuyvUnpacker(build.size)
            members["wide"] = In(make_video_stream(WIDE_VIDEO_WIDTH))
            members |= copy_members(self._unpacker, ("luma", "chroma"))
            members["is_colour_active"] = Out(1)
        super().__init__(members)

    def _get_last_coordinate(self, field_name: str) -> Value:
        """Return a frame's `last_column` or `last_row`, in pixels."""
        default = self.frame_format[field_name] if self._build.robust else -1
        return Mux(self.mode.fitted & self._build.cnn, self.extent[field_name], default)

    def _select_port(self, m: Module) -> None:
        selected = self._framer.i
        narrow = self.narrow
        wide = self.wide
        is_wide = self.mode.wide
        m.d.comb += [
            selected.tvalid.eq(Mux(is_wide, wide.tvalid, narrow.tvalid)),
            selected.tuser.eq(Mux(is_wide, wide.tuser, narrow.tuser)),
            selected.tlast.eq(Mux(is_wide, wide.tlast, narrow.tlast)),
            selected.tdata.eq(Mux(is_wide, wide.tdata, Cat(narrow.tdata, wide.tdata[8:]))),
            narrow.tready.eq(selected.tready | is_wide),
            wide.tready.eq(selected.tready | ~is_wide),
        ]

    def _unpack_colour(self, m: Module, last_column: Value) -> None:
        m.submodules.unpacker = unpacker = self._unpacker
        framer = self._framer
        is_wide = self.mode.wide
        is_colour = is_wide | self.frame_format.colour & ~self.mode.fitted
        with m.If(is_colour):
            m.d.comb += framer.last_column.eq(Mux(is_wide, last_column[2:], Cat(1, last_column)))
        m.d.comb += [
            unpacker.i.valid.eq(framer.o.valid & is_colour),
            unpacker.i.payload.eq(framer.o.payload),
            unpacker.is_wide.eq(is_wide),
            unpacker.last_column.eq(add_delay(m, last_column, 1, "last_column")),
            self.is_colour_active.eq(unpacker.i.valid | unpacker.luma.valid),
        ]
        forward_ports(m, self, unpacker, ("luma", "chroma"))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.framer = framer = self._framer
        forward_ports(m, self, framer, ("control", "frame_dropped"), beats="o")
        last_column = self._get_last_coordinate("last_column")
        m.d.comb += [
            framer.last_column.eq(last_column),
            framer.last_row.eq(self._get_last_coordinate("last_row")),
        ]
        if self._build.robust:
            self._select_port(m)
            self._unpack_colour(m, last_column)
        else:
            forward_ports(m, self, framer, narrow="i")
        return m
