"""Single-pass labelling of the runs of both colours, with a stack in place of a union-find table.

Components cannot cross, so the components of one row's runs nest like brackets. A run is either
the first of its component in that row, or it resumes the component that was interrupted most
recently. Only a first run is therefore stored with a label, and a merge never has to relabel runs.

The labeller visits the ends of the runs of the current row and of the previous row in order of
column, one per step. `current` is the component of the current row's run. While the run above it
has the opposite colour, `other` is that run's component. Interrupted components are on the stack.
A component is *continued* once it has a run in the current row.

| next end | condition | step |
| --- | --- | --- |
| current row | no `other` | `current` becomes `other`, and a component with no label starts |
| current row | `other` is continued | `current` is stored for the next row; `other` replaces it |
| current row | `other` is not continued | `current` is pushed; `other` replaces it |
| previous row | no `other` | the next run's component becomes `other` |
| previous row | `other` is not continued, and the next run is not a first | `other` is a hole |
| previous row | otherwise | the next run's component is merged with `current` |

A component that remains on the stack at the end of a row touches the border.
"""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..memory.stack import Stack
from ..stream.buffers import make_valid_only_stream
from .region_layouts import get_label_width, make_command_layout, make_run_layout
from .row_buffer import RowBuffer


def _get_end_order(run: data.View) -> Value:
    """Return the key by which the ends of runs are sorted.

    An edge run ends after a smooth run with the same last column, which connects edge pixels
    diagonally. The last runs of all rows have equal keys.
    """
    return Cat(run.is_edge | run.ends_row, run.last_column)


class RunLabeller(wiring.Component):
    """Converts a frame's runs to commands for a MomentAccumulator.

    A step takes 2 cycles, or 3 if it pops the stack directly after a push or a pop. Each run needs
    two steps. The further latency per row is about 6 cycles, plus 3 per component on the stack.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels.

    Members
    -------
    start : In(1)
        A pulse starts a frame.
    busy : Out(1)
        High from the cycle after `start` until the last command has been sent.
    i : In(stream.Signature(make_run_layout(width, height)))
    has_credit : In(1)
        The accumulator has space for a command, counting those up to the previous cycle.
    o : Out(make_valid_only_stream(make_command_layout(width, height)))
    """

    def __init__(self, width: int, height: int) -> None:
        self._height = height
        label_width = get_label_width(width)
        # `first_index` locates a continued component's first run in the row buffer.
        component = data.StructLayout(
            {"label": label_width, "first_index": label_width, "is_continued": 1, "is_edge": 1}
        )
        self._rows = RowBuffer(width)
        self._stack = Stack(component, label_width)
        self._free_labels = Stack(label_width, label_width)
        self._current = Signal(component, reset_less=True, name="current")
        self._other = Signal(component, reset_less=True, name="other")
        self._has_label = Signal(name="has_label")  # of `current`
        self._has_other = Signal(name="has_other")
        self._is_first_row = Signal(name="is_first_row")
        super().__init__(
            {
                "start": In(1),
                "busy": Out(1),
                "i": In(stream.Signature(make_run_layout(width, height))),
                "has_credit": In(1),
                "o": Out(make_valid_only_stream(make_command_layout(width, height))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rows = rows = self._rows
        m.submodules.stack = stack = self._stack
        m.submodules.free_labels = free_labels = self._free_labels
        current, other = self._current, self._other
        run, above, action = self.i.payload, rows.o.payload, self.o.payload.action
        rows_remaining = Signal(range(self._height), reset_less=True)
        is_row_start = Signal()
        above_end_order = Signal.like(_get_end_order(run), reset_less=True)
        is_current_step = Signal()
        is_previous_step = Signal()
        is_same_colour = Signal()

        # Defaults for the payloads, which the steps override.
        m.d.comb += [
            self.o.payload.run.eq(run),
            action.source.eq(other.label),
            action.target.eq(current.label),
            action.is_edge.eq(other.is_edge),
            stack.item.eq(other),
            rows.annotate.payload.index.eq(other.first_index),
            rows.annotate.payload.label.eq(other.label),
            rows.append.payload.last_column.eq(run.last_column),
            rows.append.payload.is_edge.eq(run.is_edge),
            rows.append.payload.ends_row.eq(run.ends_row),
        ]
        # A source is never used again, so its label is recycled.
        m.d.comb += [
            self.o.valid.eq(action.has_source | action.has_target),
            free_labels.push.eq(action.has_source),
            free_labels.item.eq(action.source),
        ]

        m.d.sync += [is_current_step.eq(0), is_previous_step.eq(0)]
        with m.If(is_current_step):
            self._add_current_row_step(m)
        with m.If(is_previous_step):
            self._add_previous_row_step(m, is_same_colour)
            m.d.sync += [above_end_order.eq(_get_end_order(above.run)), is_row_start.eq(0)]

        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [
                    self.busy.eq(1),
                    self._is_first_row.eq(1),
                    rows_remaining.eq(self._height - 1),
                    current.first_index.eq(rows.next_index),
                ]
                m.next = "SELECT_STEP"

            with m.State("SELECT_STEP"):
                can_step = self.i.valid & self.has_credit & ~is_current_step & ~is_previous_step
                is_previous_next = ~self._is_first_row & (
                    is_row_start | (above_end_order < _get_end_order(run))
                )
                is_above_ready = rows.o.valid & (above.is_first | stack.is_settled)
                m.d.sync += [
                    is_previous_step.eq(can_step & is_previous_next & is_above_ready),
                    is_current_step.eq(can_step & ~is_previous_next & free_labels.is_settled),
                    is_same_colour.eq(above.run.is_edge == run.is_edge),
                ]
                with m.If(is_current_step & run.ends_row):
                    m.next = "RETIRE_OTHER"

            with m.State("RETIRE_OTHER"), m.If(self.has_credit):
                m.d.comb += [
                    rows.annotate.valid.eq(self._has_other & other.is_continued),
                    action.has_source.eq(self._has_other & ~other.is_continued),
                    action.is_complete.eq(1),
                ]
                m.d.sync += self._has_other.eq(0)
                m.next = "CHECK_STACK"

            with m.State("CHECK_STACK"), m.If(stack.is_settled):
                with m.If(stack.is_empty):
                    m.d.comb += rows.release.eq(1)
                    m.d.sync += [
                        self._is_first_row.eq(0),
                        is_row_start.eq(1),
                        rows_remaining.eq(rows_remaining - 1),
                    ]
                    with m.If(rows_remaining == 0):
                        m.next = "COMPLETE_LAST_ROW"
                    with m.Else():
                        m.next = "SELECT_STEP"
                with m.Else():
                    m.next = "POP_STACK"

            with m.State("POP_STACK"):
                m.d.comb += stack.pop.eq(1)
                m.d.sync += [other.eq(stack.top), self._has_other.eq(1)]
                m.next = "RETIRE_OTHER"

            with m.State("COMPLETE_LAST_ROW"):
                m.d.comb += [
                    rows.o.ready.eq(self.has_credit),
                    action.source.eq(above.label),
                    action.is_edge.eq(above.run.is_edge),
                    action.is_complete.eq(1),
                ]
                with m.If(rows.o.valid & self.has_credit):
                    m.d.comb += action.has_source.eq(above.is_first)
                    with m.If(above.run.ends_row):
                        m.d.sync += self.busy.eq(0)
                        m.next = "IDLE"
        return m

    def _add_current_row_step(self, m: Module) -> None:
        """Add the run at `i` to `current`, and select the next run's component."""
        rows, stack, free_labels = self._rows, self._stack, self._free_labels
        current, other = self._current, self._other
        run, action = self.i.payload, self.o.payload.action
        unused_label = Signal.like(current.label, name="unused_label")
        labelled = Signal.like(current)

        m.d.comb += [
            labelled.eq(current),
            labelled.is_continued.eq(1),
            labelled.is_edge.eq(run.is_edge),
        ]
        with m.If(~self._has_label):
            m.d.comb += [
                labelled.label.eq(Mux(free_labels.is_empty, unused_label, free_labels.top)),
                free_labels.pop.eq(~free_labels.is_empty),
            ]
            with m.If(free_labels.is_empty):
                m.d.sync += unused_label.eq(unused_label + 1)
        m.d.comb += [
            self.i.ready.eq(1),
            rows.append.valid.eq(1),
            action.has_target.eq(1),
            action.target.eq(labelled.label),
            action.is_new.eq(~self._has_label),
            stack.item.eq(labelled),
            rows.annotate.payload.index.eq(labelled.first_index),
            rows.annotate.payload.label.eq(labelled.label),
        ]

        m.d.sync += [
            current.label.eq(other.label),
            current.first_index.eq(rows.next_index + 1),
            self._has_label.eq(0),
        ]
        with m.If(self._is_first_row | run.ends_row):
            m.d.comb += rows.annotate.valid.eq(1)
        with m.Elif(~self._has_other):
            m.d.sync += [other.eq(labelled), self._has_other.eq(1)]
        with m.Else():
            m.d.sync += [self._has_label.eq(1), self._has_other.eq(0)]
            with m.If(other.is_continued):
                m.d.comb += rows.annotate.valid.eq(1)
                m.d.sync += current.first_index.eq(other.first_index)
            with m.Else():
                m.d.comb += stack.push.eq(1)

    def _add_previous_row_step(self, m: Module, is_same_colour: Value) -> None:
        """Advance to the previous row's next run, which may have the colour of the run at `i`."""
        rows, stack = self._rows, self._stack
        current, other = self._current, self._other
        above, action = rows.o.payload, self.o.payload.action
        incoming = Signal.like(current)

        m.d.comb += [rows.o.ready.eq(1), incoming.eq(stack.top)]
        with m.If(above.is_first):
            m.d.comb += [
                incoming.label.eq(above.label),
                incoming.is_continued.eq(0),
                incoming.is_edge.eq(above.run.is_edge),
            ]

        m.d.sync += self._has_other.eq(~is_same_colour)
        with m.If(~is_same_colour):
            m.d.comb += stack.pop.eq(~above.is_first)
            m.d.sync += other.eq(incoming)
        with m.Elif(~above.is_first & ~other.is_continued):  # `other` is a hole in `current`
            m.d.comb += [
                action.has_source.eq(1),
                action.has_target.eq(1),
                action.is_complete.eq(1),
            ]
        with m.Else():
            m.d.comb += [
                stack.pop.eq(~above.is_first),
                action.source.eq(incoming.label),
                action.has_source.eq(self._has_label),
                action.has_target.eq(self._has_label),
            ]
            with m.If(~self._has_label):
                m.d.sync += [current.label.eq(incoming.label), self._has_label.eq(1)]
            with m.If(incoming.is_continued):  # `other` cannot have another run in this row
                m.d.comb += rows.annotate.valid.eq(1)
                m.d.sync += current.first_index.eq(incoming.first_index)
            with m.Else():
                m.d.comb += stack.push.eq(self._has_other)
