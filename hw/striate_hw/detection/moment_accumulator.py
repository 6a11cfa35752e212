"""The table of the moments of incomplete components."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from ..memory.ram import add_ram
from ..stream.buffers import CreditFifo, fires, make_valid_only_stream
from ..stream.pipeline import Pipeline
from .region_layouts import (
    get_label_width,
    make_action_layout,
    make_command_layout,
    make_component_layout,
    make_moments_layout,
    make_run_moments_layout,
)

_COMMAND_FIFO_LATENCY = 12
"""More than the pipeline's latency, so that the FIFO uses all 16 words of its LUT RAM."""
_OUTPUT_DEPTH = 16


class MomentAccumulator(wiring.Component):
    """Executes a RunLabeller's commands, and outputs the complete components.

    A command that adds a run takes 3 cycles, and any other takes 4, after a latency of 5 cycles.
    It uses two multipliers.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels.
    min_area : int
        A component with fewer pixels is not output.

    Members
    -------
    i : In(make_valid_only_stream(make_command_layout(width, height)))
        The runs must be those of whole frames, in raster order.
    has_credit : Out(1)
        There is space for another command, counting those up to the previous cycle.
    busy : Out(1)
        A command is in progress, or a component has not left `o`.
    o : Out(stream.Signature(make_component_layout(width, height)))
    """

    def __init__(self, width: int, height: int, min_area: int) -> None:
        self._width = width
        self._height = height
        self._min_area = min_area
        super().__init__(
            {
                "i": In(make_valid_only_stream(make_command_layout(width, height))),
                "has_credit": Out(1),
                "busy": Out(1),
                "o": Out(stream.Signature(make_component_layout(width, height))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        commands = self._add_command_fifo(m)
        action, run = commands.payload.action, commands.payload.run
        layout = make_moments_layout(self._width, range(self._height))
        write, read = add_ram(m, "moments", layout, 1 << get_label_width(self._width))
        component = Signal.like(self.o.payload)
        m.submodules.output = output = SyncFIFOBuffered(
            width=component.shape().size, depth=_OUTPUT_DEPTH
        )
        stored = Signal(layout, reset_less=True)
        operand = Signal(layout, reset_less=True)
        is_large = Signal()
        has_space = Signal()
        pending_count = Signal(range(2 * _COMMAND_FIFO_LATENCY))

        m.d.comb += [
            read.en.eq(0),
            read.addr.eq(action.target),
            write.addr.eq(action.target),
            *(write.data[name].eq(stored[name] + operand[name]) for name, _ in layout),
            component.is_smooth.eq(~action.is_edge),
            component.touches_border.eq(~action.has_target),
            component.moments.eq(operand),
            output.w_data.eq(component),
            output.r_en.eq(self.o.ready),
            self.o.valid.eq(output.r_rdy),
            self.o.payload.eq(output.r_data),
            self.busy.eq(pending_count.any() | output.level.any()),
        ]
        m.d.sync += [
            stored.eq(read.data),
            has_space.eq(output.level < _OUTPUT_DEPTH - 1),
            pending_count.eq(pending_count + self.i.valid - fires(commands)),
        ]

        with m.FSM():
            with m.State("READ_FIRST"):
                m.d.comb += [
                    read.en.eq(commands.valid),
                    read.addr.eq(Mux(action.has_source, action.source, action.target)),
                ]
                with m.If(commands.valid & has_space):
                    with m.If(action.has_source):
                        m.next = "READ_TARGET"
                    with m.Else():
                        m.next = "LOAD_OPERANDS"

            with m.State("READ_TARGET"):
                m.d.comb += read.en.eq(1)
                m.next = "LOAD_OPERANDS"

            with m.State("LOAD_OPERANDS"):  # `stored` is the source, and then the target
                m.d.sync += [
                    is_large.eq(stored.area >= self._min_area),
                    *(
                        operand[name].eq(Mux(action.has_source, stored[name], run[name]))
                        for name, _ in layout
                    ),
                ]
                with m.If(action.is_new):
                    m.d.sync += stored.eq(0)
                m.next = "WRITE"

            with m.State("WRITE"):
                m.d.comb += [
                    write.en.eq(action.has_target),
                    output.w_en.eq(action.is_complete & is_large),
                    commands.ready.eq(1),
                ]
                m.next = "READ_FIRST"
        return m

    def _add_command_fifo(self, m: Module) -> stream.Interface:
        """Return a stream of each command's `action`, and the moments of its `run`."""
        layout = data.StructLayout(
            {
                "action": make_action_layout(self._width),
                "run": make_run_moments_layout(self._width, self._height),
            }
        )
        m.submodules.commands = fifo = CreditFifo(layout, _COMMAND_FIFO_LATENCY)
        first_column = Signal(range(self._width))
        row = Signal(range(self._height))

        pipeline = Pipeline(m, self.i.valid, "command")
        action, run = pipeline.add_stage(action=self.i.payload.action, run=self.i.payload.run)
        with m.If(pipeline.valid & ~action.has_source):
            m.d.sync += first_column.eq(run.last_column + 1)
            with m.If(run.ends_row):
                m.d.sync += [first_column.eq(0), row.eq(Mux(row == self._height - 1, 0, row + 1))]
        action, square_sum, area, column_sum, run_row = pipeline.add_stage(
            action=action,
            square_sum=run.square_sum,
            area=(run.last_column + 1 - first_column)[: layout["run"].shape["area"].width],
            column_sum=first_column + run.last_column,
            run_row=row,
        )
        action, moments = pipeline.add_stage(
            action=action,
            moments={
                "area": area,
                "x_sum": (area * column_sum)[1:],
                "y_sum": area * run_row,
                "square_sum": square_sum,
            },
        )
        m.d.comb += [
            self.has_credit.eq(fifo.has_credit),
            fifo.reserve.eq(self.i.valid),
            fifo.i.valid.eq(pipeline.valid),
            fifo.i.payload.action.eq(action),
            *(fifo.i.payload.run[name].eq(value) for name, value in moments.items()),
        ]
        return fifo.o
