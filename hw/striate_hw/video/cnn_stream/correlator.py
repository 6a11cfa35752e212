"""A 3x3 correlation of a stream of cells, with its line buffer and its boundary condition."""

from collections.abc import Callable
from typing import NamedTuple

from amaranth import Module, Mux, ShapeLike, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from striate_model.video.cnn_stream import TAP_COUNT, VALUE_WIDTH

from ...memory.ram import add_lut_ram
from ...memory.registered_ram import RegisteredRam
from ...stream.buffers import make_valid_only_stream
from .layouts import (
    BOUNDARY,
    ROW_FLAGS,
    VALUE,
    make_item_layout,
    make_link_signature,
    make_pipeline,
)
from .products import WeightFormat, add_weighted_sum

_WINDOW_LATENCY = 4
"""The cycles from a centre cell's output by the line buffer to its window, with no input gaps."""


class _Column(NamedTuple):
    valid: Value
    values: list[Value]
    """The three values, from top to bottom."""
    is_last: Value


class Correlator(wiring.Component):
    """Correlates the values of a stream of cells with a 3x3 kernel, at one cell per cycle.

    Each input row produces the output of the row before it, whichever frame that belongs to. Within
    a row, the latency from `i.item` to `o` is `weight_format.latency + 3` cycles. Every cell but a
    row's last waits for the next input.

    The line buffer holds one row of cells, and the values of the row above it.

    Parameters
    ----------
    width : int
        Cells per row, at least 4.
    cell_shape : ShapeLike
    get_value : Callable
        Returns the VALUE of a cell, which the kernel is applied to.
    weight_format : WeightFormat

    Members
    -------
    clear : In(1)
        The only reset. It must be high for longer than the latency.
    weights : In(weight_format.layout)
    boundary : In(BOUNDARY)
    i : In(make_link_signature(cell_shape))
    o : Out(make_valid_only_stream(make_item_layout(cell_shape)))
        The centre cell of each window.
    total : Out(signed(...))
        The exact correlation, one cycle after its centre cell.
    """

    def __init__(
        self,
        width: int,
        cell_shape: ShapeLike,
        get_value: Callable[[Value], Value],
        weight_format: WeightFormat,
    ) -> None:
        self._width = width
        self._cell_shape = cell_shape
        self._get_value = get_value
        self._weight_format = weight_format
        max_total = TAP_COUNT << (VALUE_WIDTH - 1) + (weight_format.width - 1)
        super().__init__(
            {
                "clear": In(1),
                "weights": In(weight_format.layout),
                "boundary": In(BOUNDARY),
                "i": In(make_link_signature(cell_shape)),
                "o": Out(make_valid_only_stream(make_item_layout(cell_shape))),
                "total": Out(signed(max_total.bit_length() + 1)),
            }
        )

    def _add_counter(self, m: Module, name: str, width: int, enable: Value, init: int = 0) -> Value:
        """Return a wrapping counter, which `clear` sets to `init`."""
        counter = Signal(width, name=name, reset_less=True)
        with m.If(self.clear):
            m.d.sync += counter.eq(init)
        with m.Elif(enable):
            m.d.sync += counter.eq(counter + 1)
        return counter

    def _select_outside_value(self, nearest_value: Value) -> Value:
        return Mux(self.boundary.is_zeroflux, nearest_value, self.boundary.value)

    def _add_columns(self, m: Module, centre_items: stream.Interface) -> _Column:
        """Drive `centre_items` from the line buffer, and return their columns, 2 cycles later."""
        word = data.StructLayout({"cell": self._cell_shape, "value_above": VALUE})
        address_width = ceil_log2(self._width)
        depth = 1 << address_width
        m.submodules.line_buffer = ram = RegisteredRam(word.size, depth)
        pipeline = make_pipeline(m, self.i.early_valid & ~self.clear, "column")

        # The read address trails the write address by one row.
        read_address = self._add_counter(
            m, "read_address", address_width, self.i.early_valid, depth - self._width
        )
        m.d.comb += ram.read_address.eq(read_address)
        pipeline.skip_stages(ram.latency)
        stored = word(ram.read_data)

        incoming = self.i.item
        centre_row = Signal(ROW_FLAGS, reset_less=True)
        with m.If(self.clear):
            m.d.sync += centre_row.eq(0)
        with m.Elif(pipeline.valid & incoming.is_last_column):
            m.d.sync += centre_row.eq(incoming.row)
        m.d.comb += [
            centre_items.valid.eq(pipeline.valid),
            centre_items.payload.cell.eq(stored.cell),
            centre_items.payload.row.eq(centre_row),
            centre_items.payload.is_last_column.eq(incoming.is_last_column),
        ]

        above, centre, below, row, is_last_column, incoming_cell = pipeline.add_stage(
            above=stored.value_above,
            centre=self._get_value(stored.cell),
            below=self._get_value(incoming.cell),
            row=centre_row,
            is_last_column=incoming.is_last_column,
            incoming_cell=incoming.cell,
        )
        write_address = self._add_counter(m, "write_address", address_width, pipeline.valid)
        m.d.comb += [
            ram.write_enable.eq(pipeline.valid),
            ram.write_address.eq(write_address),
            word(ram.write_data).cell.eq(incoming_cell),
            word(ram.write_data).value_above.eq(centre),
        ]

        outside = self._select_outside_value(centre)
        values, is_last_column = pipeline.add_stage(
            column=[Mux(row.is_first, outside, above), centre, Mux(row.is_last, outside, below)],
            is_last_column=is_last_column,
        )
        return _Column(pipeline.valid, values, is_last_column)

    def _add_window(self, m: Module, column: _Column) -> tuple[Value, list[Value]]:
        """Return the valid bit and the values of the window, in row-major order.

        A column completes the window of the held column, to its left. A row's first column
        completes none, so the previous row's last window is output in that cycle or earlier.
        """
        valid, values, is_last_column = column
        is_first_column = Signal(reset_less=True)
        is_held_first = Signal(reset_less=True)
        is_held_last = Signal(reset_less=True)
        completes_window = Signal()
        window_valid = Signal(reset_less=True)
        m.d.comb += completes_window.eq(valid & ~is_first_column | is_held_last)
        m.d.sync += [
            is_held_last.eq(valid & is_last_column),
            window_valid.eq(completes_window),
        ]
        with m.If(valid):
            m.d.sync += [
                is_first_column.eq(is_last_column),
                is_held_first.eq(is_first_column),
            ]
        with m.If(self.clear):
            m.d.sync += is_first_column.eq(1)

        window = []
        for row_index, value in enumerate(values):
            held, outside, left, centre, right = (
                Signal(VALUE, name=f"row_{row_index}_{name}", reset_less=True)
                for name in ("held", "outside", "left", "centre", "right")
            )
            with m.If(valid):
                m.d.sync += [
                    held.eq(value),
                    outside.eq(self._select_outside_value(value)),
                ]
            with m.If(completes_window):
                m.d.sync += centre.eq(held)
            m.d.sync += [
                left.eq(Mux(is_held_first, outside, centre)),
                right.eq(Mux(is_held_last, outside, value)),
            ]
            window += [left, centre, right]
        return window_valid, window

    def elaborate(self, platform: object) -> Module:
        m = Module()
        centre_items = self.o.signature.create(path=("centre_items",))
        window_valid, window = self._add_window(m, self._add_columns(m, centre_items))
        total = add_weighted_sum(
            m, platform, window_valid, window, self.weights, self._weight_format
        )

        # The centre cells wait in a FIFO, which is smaller than registers in every stage.
        pipeline = make_pipeline(m, window_valid, "output")
        pipeline.skip_stages(self._weight_format.latency - 2)
        address_width = ceil_log2(_WINDOW_LATENCY + pipeline.latency + 1)
        oldest_item = add_lut_ram(
            m,
            "fifo",
            centre_items.valid,
            self._add_counter(m, "fifo_write_address", address_width, centre_items.valid),
            centre_items.payload.as_value(),
            self._add_counter(m, "fifo_read_address", address_width, pipeline.valid),
        )
        item = pipeline.add_stage(item=oldest_item)
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(item),
            self.total.eq(total),
        ]
        return m
