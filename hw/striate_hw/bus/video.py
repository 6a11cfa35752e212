"""The AXI4-Stream video protocol, and the check of each frame's dimensions."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.settings import get_size_bits

from ..stream.buffers import make_valid_only_stream

VIDEO_CONTROL = wiring.Signature(
    {"enable": Out(1), "busy": Out(1), "frame_done": In(1), "frame_overrun": In(1)}
)
"""The job controller's port to the video input.

Members
-------
enable
    While this is low, the input accepts and discards every beat.
busy
    No frame may be loaded, so the input stalls.
frame_done
    A pulse after a frame's last beat. The input then stalls until `busy` is low.
frame_overrun
    A pulse if the beat after `frame_done` does not start a frame: that frame had too many lines.
"""


def make_video_stream(width: int = 8) -> wiring.Signature:
    """Return an AXI4-Stream whose `tuser` marks a frame's first beat and `tlast` a line's last."""
    return wiring.Signature(
        {"tdata": Out(width), "tuser": Out(1), "tlast": Out(1), "tvalid": Out(1), "tready": In(1)}
    )


def make_beat_stream(size: int, width: int) -> wiring.Signature:
    """Return a stream of beats: `width` bits of `data`, with its `row` and `column` in beats.

    A build whose `width` exceeds 8 accepts colour, so a line has up to `2 * size` beats.
    """
    column = range(size if width == 8 else 2 * size)
    fields = {"column": column, "row": range(size), "data": width}
    return make_valid_only_stream(data.StructLayout(fields))


class VideoFramer(wiring.Component):
    """Gives each beat of a video stream its coordinates, and checks the frame's dimensions.

    It passes one beat per cycle, with a latency of 1 cycle.

    Parameters
    ----------
    size : int
        The largest side of a frame, in pixels.
    width : int
        Bits per beat.

    Members
    -------
    i : In(make_video_stream(width))
    control : In(VIDEO_CONTROL)
    last_row, last_column : In
        The coordinates of a frame's last beat. Change them only while `control.enable` is low.
    o : Out(make_beat_stream(size, width))
    frame_dropped : Out(1)
        A pulse for a frame with a line of the wrong length, or with the wrong number of lines.
    """

    def __init__(self, size: int = 256, width: int = 8) -> None:
        self._row_width = get_size_bits(size)
        self._column_width = self._row_width + (width > 8)
        super().__init__(
            {
                "i": In(make_video_stream(width)),
                "control": In(VIDEO_CONTROL),
                "last_row": In(self._row_width),
                "last_column": In(self._column_width),
                "o": Out(make_beat_stream(size, width)),
                "frame_dropped": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        video = self.i
        control = self.control
        next_position = Signal(self._column_width + self._row_width)
        is_in_frame = Signal()
        is_end_unconfirmed = Signal()
        is_stalled = Signal()
        pulses = (self.o.valid, control.frame_done, control.frame_overrun, self.frame_dropped)

        m.d.sync += [pulse.eq(0) for pulse in pulses]
        m.d.comb += video.tready.eq(~is_stalled)
        with m.If(~control.frame_done & ~control.busy):
            m.d.sync += is_stalled.eq(0)

        # The next beat that is offered, even while stalled, shows whether the frame really ended.
        with m.If(video.tvalid & is_end_unconfirmed):
            m.d.sync += [
                is_end_unconfirmed.eq(0),
                self.frame_dropped.eq(~video.tuser),
                control.frame_overrun.eq(~video.tuser),
            ]

        with m.If(video.tvalid & ~is_stalled & (is_in_frame | video.tuser)):
            position = Signal.like(next_position)
            m.d.comb += position.eq(next_position & ~video.tuser.replicate(len(position)))
            column = position[: self._column_width]
            row = position[self._column_width :]
            is_tlast_correct = video.tlast == (column == self.last_column)
            ends_frame = video.tlast & (row == self.last_row)
            m.d.sync += [
                next_position.eq((position | video.tlast.replicate(self._column_width)) + 1),
                is_in_frame.eq(is_tlast_correct & ~ends_frame),
                self.o.valid.eq(1),
                self.o.payload.eq(Cat(position, video.tdata)),
                self.frame_dropped.eq(~is_tlast_correct | is_in_frame & video.tuser),
            ]
            with m.If(is_tlast_correct & ends_frame):
                m.d.sync += [
                    control.frame_done.eq(1),
                    is_end_unconfirmed.eq(1),
                    is_stalled.eq(1),
                ]

        with m.If(~control.enable):
            flags = (is_in_frame, is_end_unconfirmed, is_stalled, *pulses)
            m.d.sync += [flag.eq(0) for flag in flags]
        with m.Elif(control.busy):
            m.d.sync += [
                is_stalled.eq(1),
                is_in_frame.eq(0),
                self.o.valid.eq(0),
                control.frame_done.eq(0),
            ]
        return m
