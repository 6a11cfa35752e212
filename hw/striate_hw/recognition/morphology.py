"""Bit-parallel operators on a plane that is streamed at one word per cycle, without gaps."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.registers import MASK_ROW_WORDS

from ..stream.delay import add_delay


class Morphology(wiring.Component):
    """Dilates and erodes a bit plane by a 3x3 square or cross.

    It processes one word per cycle, with a latency of LATENCY cycles and no multipliers. Cells
    outside the plane count as clear.

    Parameters
    ----------
    width : int
        The number of cells in a word. A row has MASK_ROW_WORDS words.

    Members
    -------
    word : In(width)
        The plane in raster order. It must be zero between sweeps, for the rows outside the plane.
    word_index : In(range(MASK_ROW_WORDS))
        The index of `word` in its row.
    square : In(1)
        Selects the square instead of the cross. It must be constant during a sweep.
    centre : Out(width)
        `word`, delayed by LATENCY cycles.
    dilated : Out(width)
        The dilation at the cells of `centre`.
    eroded : Out(width)
        The erosion at the cells of `centre`.
    """

    LATENCY = MASK_ROW_WORDS + 3

    def __init__(self, width: int) -> None:
        super().__init__(
            {
                "word": In(width),
                "word_index": In(range(MASK_ROW_WORDS)),
                "square": In(1),
                "centre": Out(width),
                "dilated": Out(width),
                "eroded": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        middle = add_delay(m, self.word, MASK_ROW_WORDS, "middle_row")
        above = add_delay(m, middle, MASK_ROW_WORDS, "upper_row")
        word_index = add_delay(m, self.word_index, self.LATENCY - 1, "word_index")
        next_middle = add_delay(m, middle, 1, "next_middle")
        centre = add_delay(m, next_middle, 1, "window_centre")

        def gather_neighbours(vertical: Value, name: str) -> tuple[Value, Value, Value]:
            """Return the window's centre, left and right columns, each reduced to a bit per cell.

            `vertical` combines three rows. The cross uses only the middle row of the side columns.
            """
            next_vertical = add_delay(m, vertical, 1, name)
            column = add_delay(m, next_vertical, 1)
            side = Mux(self.square, column, centre)
            first_bit = add_delay(m, side[-1], 1, f"{name}_left_bit") & word_index.any()
            last_bit = Mux(self.square, next_vertical[0], next_middle[0]) & ~word_index.all()
            return column, Cat(first_bit, side[:-1]), Cat(side[1:], last_bit)

        column, left, right = gather_neighbours(above | middle | self.word, "column_or")
        m.d.comb += self.dilated.eq(add_delay(m, column | left | right, 1, "dilated"))
        column, left, right = gather_neighbours(above & middle & self.word, "column_and")
        m.d.comb += self.eroded.eq(add_delay(m, column & left & right, 1, "eroded"))
        m.d.comb += self.centre.eq(add_delay(m, centre, 1))
        return m


def _spread_seeds(seeds: Value, allowed: Value, carry: Value | int) -> tuple[Value, Value]:
    """Extend each seed to the most significant bit of its run of `allowed` bits, with one adder.

    `carry` is a seed from the previous word. Returns the filled bits and the carry out.
    """
    total = (Cat(1, allowed) + Cat(carry, seeds))[1:]
    return (total[:-1] ^ allowed) & allowed | seeds, total[-1]


class FloodFill(wiring.Component):
    """One sweep of a 4-connected flood fill.

    The region grows from row to row and from word to word in the direction of the sweep, and in
    both directions within a word. Alternate the direction until a sweep changes nothing. It
    processes one word per cycle, with a latency of LATENCY cycles and no multipliers.

    Parameters
    ----------
    width : int
        The number of cells in a word. A row has MASK_ROW_WORDS words.

    Members
    -------
    region : In(width)
        The cells that have been filled so far.
    allowed : In(width)
        The cells that may be filled. It must be zero between sweeps.
    word_index : In(range(MASK_ROW_WORDS))
        The index of `region` and `allowed` in their row.
    is_backward : In(1)
        The words arrive in reverse raster order. It must be constant during a sweep.
    request_seed : In(1)
        A pulse before a forward sweep adds the first allowed cell to the region.
    grown : Out(width)
        The new `region`.
    """

    LATENCY = 4

    def __init__(self, width: int) -> None:
        super().__init__(
            {
                "region": In(width),
                "allowed": In(width),
                "word_index": In(range(MASK_ROW_WORDS)),
                "is_backward": In(1),
                "request_seed": In(1),
                "grown": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def orient_word(word: Value) -> Value:
            return Mux(self.is_backward, word[::-1], word)

        width = len(self.region)
        region = add_delay(m, orient_word(self.region), 1, "region")
        allowed = add_delay(m, orient_word(self.allowed), 1, "allowed")
        first_allowed = add_delay(m, self.allowed & (-self.allowed)[:width], 1, "first_allowed")
        needs_seed = Signal()
        with m.If(add_delay(m, self.allowed.any(), 1, "has_allowed")):
            m.d.sync += needs_seed.eq(0)
        with m.If(self.request_seed):
            m.d.sync += needs_seed.eq(1)

        seeds = Signal(width, reset_less=True)
        spread = Signal(width, reset_less=True)
        filled = Signal(width, reset_less=True)
        carry = Signal()
        # The registers `seeds`, `spread` and `filled` are three cycles of the one-row delay.
        previous_row = add_delay(m, filled, MASK_ROW_WORDS - 3, "previous_row")
        m.d.sync += seeds.eq((region | previous_row | Mux(needs_seed, first_allowed, 0)) & allowed)

        allowed = add_delay(m, allowed, 1)
        last_word_index = Mux(self.is_backward, 0, MASK_ROW_WORDS - 1)
        is_row_end = add_delay(m, self.word_index == last_word_index, 2, "is_row_end")
        towards_msb, carry_out = _spread_seeds(seeds, allowed, carry)
        m.d.sync += [spread.eq(towards_msb), carry.eq(carry_out & ~is_row_end)]

        allowed = add_delay(m, allowed, 1)
        towards_lsb, _ = _spread_seeds(spread[::-1], allowed[::-1], 0)
        m.d.sync += filled.eq(towards_lsb[::-1])
        m.d.comb += self.grown.eq(orient_word(filled))
        return m
