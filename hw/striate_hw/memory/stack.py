"""A last-in, first-out buffer in RAM."""

from amaranth import Module, Mux, ShapeLike, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .ram import add_ram


class Stack(wiring.Component):
    """A stack of up to `2**address_width - 1` items. Overflow and underflow are not detected.

    The latency from `push` or `pop` is 2 cycles to `is_empty`, and 3 cycles to `top`.

    Parameters
    ----------
    shape : ShapeLike
        The shape of an item.
    address_width : int

    Members
    -------
    push : In(1)
    item : In(shape)
        The item that `push` adds.
    pop : In(1)
        Removes the top item. With `push`, the top item is replaced.
    is_settled : Out(1)
        There was no `push` or `pop` in the previous cycle. `is_empty` is therefore valid in this
        cycle, and `top` in the next.
    is_empty : Out(1)
    top : Out(shape)
    """

    def __init__(self, shape: ShapeLike, address_width: int) -> None:
        self._shape = shape
        self._address_width = address_width
        super().__init__(
            {
                "push": In(1),
                "item": In(shape),
                "pop": In(1),
                "is_settled": Out(1, init=1),
                "is_empty": Out(1, init=1),
                "top": Out(shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "items", self._shape, 1 << self._address_width)
        top_address = Signal(self._address_width)  # address 0 is unused
        free_address = Signal(self._address_width, init=1)
        top = Signal(self._shape, reset_less=True, name="top_item")

        m.d.comb += [
            write.en.eq(self.push),
            write.addr.eq(Mux(self.pop, top_address, free_address)),
            write.data.eq(self.item),
            read.addr.eq(top_address),
            self.top.eq(top),
        ]
        m.d.sync += [
            top.eq(read.data),
            self.is_settled.eq(~self.push & ~self.pop),
            self.is_empty.eq(top_address == 0),
        ]
        with m.If(self.push & ~self.pop):
            m.d.sync += [top_address.eq(free_address), free_address.eq(free_address + 1)]
        with m.If(self.pop & ~self.push):
            m.d.sync += [top_address.eq(top_address - 1), free_address.eq(top_address)]
        return m
