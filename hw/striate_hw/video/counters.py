"""Counters of the position in a frame, whose flags are registers."""

from dataclasses import dataclass

from amaranth import C, Cat, Module, Signal, Value


@dataclass(frozen=True)
class AxisCounter:
    """A position along a row or a column."""

    index: Signal
    has_before: Signal
    """Bit k is set if the position `index - k - 1` is inside the frame."""
    has_after: Signal
    """Bit k is set if the position `index + k + 1` is inside the frame."""

    @property
    def is_first(self) -> Value:
        return ~self.has_before[0]

    @property
    def is_last(self) -> Value:
        return ~self.has_after[0]


def add_axis_counter(
    m: Module, name: str, length: int, advance: Value, margin: int = 1
) -> AxisCounter:
    """Add a counter modulo `length`, with flags for `margin` positions on each side."""
    index = Signal(range(length), name=name)
    has_before = Signal(margin, name=f"{name}_has_before")
    has_after = Signal(margin, init=(1 << margin) - 1, name=f"{name}_has_after")
    counter = AxisCounter(index, has_before, has_after)
    with m.If(advance & counter.is_last):
        m.d.sync += [register.eq(register.init) for register in (index, has_before, has_after)]
    with m.Elif(advance):
        m.d.sync += [
            index.eq(index + 1),
            has_before.eq(Cat(C(1), has_before)),
            has_after.eq(Cat(has_after[1:], has_after[-1] & (index != length - margin - 1))),
        ]
    return counter


def add_raster_counter(
    m: Module, name: str, width: int, height: int, advance: Value, row_margin: int = 1
) -> tuple[AxisCounter, AxisCounter]:
    """Return the column and the row of a raster scan that moves one pixel on each `advance`."""
    column = add_axis_counter(m, f"{name}_column", width, advance)
    row = add_axis_counter(m, f"{name}_row", height, advance & column.is_last, row_margin)
    return column, row
