"""The labeller's record of the previous row's runs."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.ring_reader import add_ring_reader
from .region_layouts import get_label_width


class RowBuffer(wiring.Component):
    """A circular buffer that holds the rest of the previous row's runs, and the current row's.

    Parameters
    ----------
    width : int
        The frame's width in pixels.

    Members
    -------
    append : In(make_valid_only_stream(...))
        A run's `last_column`, `is_edge` and `ends_row`. It initially has no label.
    next_index : Out(get_label_width(width))
        The index of the next run to be appended.
    annotate : In(make_valid_only_stream(...))
        Marks the run at `index` as the first of the component `label`. The write has a latency of
        1 cycle, so `append` must be idle in the next cycle.
    release : In(1)
        Sends the runs so far to `o`, with a latency of 3 cycles.
    o : Out(stream.Signature(...))
        Each `run`, with `is_first` and `label`.
    """

    def __init__(self, width: int) -> None:
        self._label_width = label_width = get_label_width(width)
        run = data.StructLayout({"last_column": range(width), "is_edge": 1, "ends_row": 1})
        annotation = data.StructLayout({"index": label_width, "label": label_width})
        # The run and its annotation are written separately, as two lanes of equal width.
        self._lane_width = label_width + 2
        self._entry_layout = data.FlexibleLayout(
            2 * self._lane_width,
            {
                "run": data.Field(run, 0),
                "is_first": data.Field(1, self._lane_width),
                "label": data.Field(label_width, self._lane_width + 1),
            },
        )
        super().__init__(
            {
                "append": In(make_valid_only_stream(run)),
                "next_index": Out(label_width),
                "annotate": In(make_valid_only_stream(annotation)),
                "release": In(1),
                "o": Out(stream.Signature(self._entry_layout)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(
            m, "entries", self._entry_layout.size, 1 << self._label_width, self._lane_width
        )
        entry = Signal(self._entry_layout)
        has_annotation = Signal()
        annotation = Signal.like(self.annotate.payload, reset_less=True)
        end_index = Signal(self._label_width)

        m.d.sync += [has_annotation.eq(self.annotate.valid), annotation.eq(self.annotate.payload)]
        m.d.comb += [
            entry.run.eq(self.append.payload),
            entry.is_first.eq(has_annotation),
            entry.label.eq(annotation.label),
            write.en.eq(Cat(self.append.valid, self.append.valid | has_annotation)),
            write.addr.eq(Mux(has_annotation, annotation.index, self.next_index)),
            write.data.eq(entry),
        ]
        with m.If(self.append.valid):
            m.d.sync += self.next_index.eq(self.next_index + 1)
        with m.If(self.release):
            m.d.sync += end_index.eq(self.next_index)
        add_ring_reader(m, read, end_index, self.o)
        return m
