"""The rasteriser of the disc that trims outlying pixels from the mask."""

from amaranth import Module, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.settings import get_size_bits

from ...stream.buffers import fires
from .moments import make_moments_layout
from .scanner import make_span_layout


class DiscRasteriser(wiring.Component):
    """Outputs each row's span of a disc around the centroid, which is the pixels where

        f(x, y) = count * (x**2 + y**2) - 2 * x * x_sum - 2 * y * y_sum + offset < 0.

    Each end of the span is tracked from row to row with finite differences of f, which are exact
    and need no multiplier. The latency of a row is at most 4 cycles, plus one for each column by
    which an end moves.

    Parameters
    ----------
    size : int
        The frame's width and height.

    Members
    -------
    start : In(1)
        A pulse captures `moments` and `offset`, and starts at row 0.
    moments : In(make_moments_layout(size))
        Provides `count`, `x_sum` and `y_sum`.
    offset : In(signed(...))
        The constant term of f, which sets the radius.
    o : Out(stream.Signature(make_span_layout(size)))
        `size` spans, from the top row down. A row outside the disc has an empty span.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._size_bits = get_size_bits(size)
        self._difference_shape = signed(3 * self._size_bits + 3)
        super().__init__(
            {
                "start": In(1),
                "moments": In(make_moments_layout(size)),
                "offset": In(signed(4 * self._size_bits + 5)),
                "o": Out(stream.Signature(make_span_layout(size))),
            }
        )

    def _track_span_end(
        self, m: Module, side: str, second_difference: Value, row_difference: Value
    ) -> Value:
        """Drive the span's end at `side`, "left" or "right". Returns whether it is up to date."""
        x = self.o.payload[side]
        f = Signal(self.offset.shape(), reset_less=True, name=f"{side}_f")
        # These are f(x) - f(x - 1) and f(x + 1) - f(x).
        backward_difference = Signal(
            self._difference_shape, reset_less=True, name=f"{side}_backward_difference"
        )
        forward_difference = Signal(
            self._difference_shape, reset_less=True, name=f"{side}_forward_difference"
        )
        may_move_left = Signal(name=f"{side}_may_move_left")
        is_valid = Signal(name=f"{side}_valid")

        # Along a row, `end_reached` is false and then true. The end is its first true column.
        is_inside = f[-1]
        is_past_centre = ~forward_difference[-1]
        if side == "right":
            end_reached = (is_past_centre & ~is_inside) | x[self._size_bits]
        else:
            end_reached = is_past_centre | is_inside

        twice_x_sum = self.moments.x_sum << 1
        with m.If(self.start):
            m.d.sync += [
                x.eq(0),
                f.eq(self.offset),
                backward_difference.eq(-self.moments.count - twice_x_sum),
                forward_difference.eq(self.moments.count - twice_x_sum),
                may_move_left.eq(0),
                is_valid.eq(0),
            ]
        with m.Elif(fires(self.o)):
            m.d.sync += [
                f.eq(f + row_difference),
                may_move_left.eq(1),
                is_valid.eq(0),
            ]
        with m.Elif(may_move_left & end_reached & x.any()):
            m.d.sync += [
                x.eq(x - 1),
                f.eq(f - backward_difference),
                backward_difference.eq(backward_difference - second_difference),
                forward_difference.eq(backward_difference),
            ]
        with m.Elif(~end_reached):
            m.d.sync += [
                x.eq(x + 1),
                f.eq(f + forward_difference),
                backward_difference.eq(forward_difference),
                forward_difference.eq(forward_difference + second_difference),
                may_move_left.eq(0),
            ]
        with m.Else():
            m.d.sync += is_valid.eq(1)
        return is_valid

    def elaborate(self, platform: object) -> Module:
        m = Module()
        second_difference = Signal(2 * self._size_bits + 2, reset_less=True)  # in both x and y
        row_difference = Signal(self._difference_shape, reset_less=True)  # f(x, y + 1) - f(x, y)
        rows_remaining = Signal(range(self._size + 1))

        with m.If(self.start):
            m.d.sync += [
                second_difference.eq(self.moments.count << 1),
                row_difference.eq(self.moments.count - (self.moments.y_sum << 1)),
                rows_remaining.eq(self._size),
            ]
        with m.Elif(fires(self.o)):
            m.d.sync += [
                row_difference.eq(row_difference + second_difference),
                rows_remaining.eq(rows_remaining - 1),
            ]
        left_valid = self._track_span_end(m, "left", second_difference, row_difference)
        right_valid = self._track_span_end(m, "right", second_difference, row_difference)
        m.d.comb += self.o.valid.eq(left_valid & right_valid & rows_remaining.any())
        return m
