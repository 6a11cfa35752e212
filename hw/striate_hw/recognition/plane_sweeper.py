"""The segmenter's datapath: one pass over a range of rows of the bit planes."""

import enum

from amaranth import Array, C, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.recognition.frame import CELL_SIZE
from striate_model.settings import Kind

from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .edge_summary import SUMMARY
from .morphology import FloodFill, Morphology
from .planes import (
    PlaneStore,
    get_word_width,
    make_address_layout,
    make_extent_layout,
    make_plane_read_port,
    make_plane_write_port,
)
from .region_statistics import RegionStatistics, make_bounds_layout

_ALLOWED, _REGION, _FOREGROUND, _SAVED = range(4)
"""The planes' indices after BARRIER. _SAVED holds the strong edges, then the best component."""


class Operation(enum.IntEnum):
    BARRIER = 0
    """Allow the cells that are neither foreground nor near an edge, and seed the border."""
    FLOOD = 1
    """Grow the region through the allowed cells."""
    ERODE_COMPLEMENT = 2
    """Replace the region with its complement, eroded by the cross."""
    ERODE = 3
    """Erode the region by the square."""
    CORE = 4
    """Allow the region's core, add the region to the foreground, and clear the region."""
    REMOVE = 5
    """Disallow the region and clear it. With `save`, copy it first."""
    MASK = 6
    """Write the mask and the interior of the saved component."""


def make_command_layout(size: int) -> data.StructLayout:
    """Return the layout of a command: apply `operation` from `first_row` to `last_row` inclusive.

    With `is_backward`, the sweep is in reverse raster order. For FLOOD, `add_seed` starts a region
    at the first allowed cell, and `stop_early` ends a forward sweep at the first empty row after
    the region. For REMOVE, `save` copies the region to the saved plane.
    """
    rows = range(size // CELL_SIZE)
    return data.StructLayout(
        {
            "operation": Operation,
            "first_row": rows,
            "last_row": rows,
            "is_backward": 1,
            "add_seed": 1,
            "stop_early": 1,
            "save": 1,
        }
    )


class PlaneSweeper(wiring.Component):
    """Applies one Operation to the planes, at one word per cycle.

    The latency from `start` to `done` is MASK_ROW_WORDS cycles per row, plus about 20. It uses no
    multipliers. All inputs except `start` and `read` must be constant during a sweep.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    command : In(make_command_layout(size))
        Must be constant from one cycle before `start` until `done`.
    start : In(1)
        A pulse starts a sweep.
    done : Out(1)
        Pulses when the planes, `has_changed`, `area`, `bounds` and `is_empty` are up to date.
    has_changed : Out(1)
        FLOOD added cells to the region.
    area : Out(range((size // CELL_SIZE) ** 2 + 1))
        The number of cells in the region after FLOOD, or in the mask after MASK.
    bounds : Out(make_bounds_layout(size))
        The bounding box of the cells that `area` counts.
    is_empty : Out(1)
        `area` is 0.
    extent : In(make_extent_layout(size))
        The frame's dimensions.
    summary : In(SUMMARY)
        For BARRIER: the edge detector's statistics.
    kind : In(2)
        For MASK: a Kind. A photo's mask is the whole frame, and a blank frame's is empty.
    saved_bounds : In(make_bounds_layout(size))
        For MASK: the saved plane is valid only from `top` to `bottom`.
    read : Out(make_plane_read_port(size))
        Reads the PlaneStore.
    write : Out(make_plane_write_port(size))
        Writes the PlaneStore.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._width = get_word_width(size)
        super().__init__(
            {
                "command": In(make_command_layout(size)),
                "start": In(1),
                "done": Out(1),
                "has_changed": Out(1),
                "area": Out(range((size // CELL_SIZE) ** 2 + 1)),
                "bounds": Out(make_bounds_layout(size)),
                "is_empty": Out(1),
                "extent": In(make_extent_layout(size)),
                "summary": In(SUMMARY),
                "kind": In(2),
                "saved_bounds": In(make_bounds_layout(size)),
                "read": Out(make_plane_read_port(size)),
                "write": Out(make_plane_write_port(size)),
            }
        )

    def _generate_addresses(self, m: Module, stop: Value) -> tuple[Value, data.View]:
        command = self.command
        is_running = Signal()
        address = Signal(make_address_layout(self._size))
        last_word = Mux(command.is_backward, 0, -1)[: len(address.word)]
        with m.If(self.start):
            m.d.sync += [
                is_running.eq(1),
                address.row.eq(command.first_row),
                address.word.eq(~last_word),
            ]
        with m.Elif(is_running):
            m.d.sync += address.eq(address.as_value() + Mux(command.is_backward, -1, 1))
            with m.If((address.row == command.last_row) & (address.word == last_word) | stop):
                m.d.sync += is_running.eq(0)
        m.d.comb += [self.read.enable.eq(is_running), self.read.address.eq(address)]
        return is_running, address

    def _mask_columns(self, m: Module, word_index: Value, name: str) -> Value:
        """Return the cells of a word that are inside the frame, one cycle after `word_index`."""
        bits = exact_log2(self._width)
        last_bit, last_word = self.extent.last_column[:bits], self.extent.last_column[bits:]
        all_cells = C(-1, self._width)
        last_cells = add_delay(
            m, ~(all_cells << 1 << last_bit)[: self._width], 1, f"{name}_last_cells"
        )
        is_full = add_delay(m, word_index < last_word, 1, f"{name}_is_full")
        is_last = add_delay(m, word_index == last_word, 1, f"{name}_is_last")
        return Mux(is_full, all_cells, Mux(is_last, last_cells, 0))

    def _select_inputs(
        self, m: Module, valid: Value, inside: Value, is_saved_row: Value
    ) -> tuple[Value, Value, Value]:
        """Register the morphology's input, and two words that bypass it. All are 0 when idle.

        | operation     | morphology_input | bypass_a   | bypass_b     |
        | BARRIER       | edges            | foreground | strong edges |
        | FLOOD, REMOVE |                  | allowed    | region       |
        | ERODE, CORE   | region           | foreground | strong edges |
        | MASK          | saved component  | foreground |              |

        ERODE_COMPLEMENT uses only `morphology_input`, for the region's complement.
        """
        morphology_input = Signal(self._width, reset_less=True)
        bypass_a = Signal(self._width, reset_less=True)
        bypass_b = Signal(self._width, reset_less=True)
        words = self.read.words
        m.d.sync += [morphology_input.eq(0), bypass_a.eq(0), bypass_b.eq(0)]
        with m.If(valid), m.Switch(self.command.operation):
            with m.Case(Operation.BARRIER):
                level_low, level_high, class_low, class_high = words
                edges = Array([level_low | level_high, level_high, level_low & level_high])
                classes = [Mux(bit, inside, 0) for bit in self.summary.foreground_classes]
                low_half = classes[0] & ~class_low | classes[1] & class_low
                high_half = classes[2] & ~class_low | classes[3] & class_low
                m.d.sync += [
                    morphology_input.eq(edges[self.summary.noise_level] & inside),
                    bypass_a.eq(low_half & ~class_high | high_half & class_high),
                    bypass_b.eq(level_low & level_high),
                ]
            with m.Case(Operation.FLOOD, Operation.REMOVE):
                m.d.sync += [bypass_a.eq(words[_ALLOWED]), bypass_b.eq(words[_REGION])]
            with m.Case(Operation.ERODE_COMPLEMENT):
                m.d.sync += morphology_input.eq(~words[_REGION] & inside)
            with m.Case(Operation.ERODE, Operation.CORE):
                m.d.sync += [
                    morphology_input.eq(words[_REGION]),
                    bypass_a.eq(words[_FOREGROUND]),
                    bypass_b.eq(words[_SAVED]),
                ]
            with m.Case(Operation.MASK):
                m.d.sync += [
                    morphology_input.eq(Mux(is_saved_row, words[_SAVED], 0)),
                    bypass_a.eq(words[_FOREGROUND]),
                ]
        return morphology_input, bypass_a, bypass_b

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command = self.command
        m.submodules.morphology = morphology = Morphology(self._width)
        m.submodules.flood = flood = FloodFill(self._width)
        m.submodules.statistics = statistics = RegionStatistics(self._size)
        is_running, address = self._generate_addresses(m, command.stop_early & statistics.has_ended)

        pipeline = Pipeline(m, is_running)
        pipeline.skip_stages(PlaneStore.LATENCY - 1)
        address = pipeline.align_from(0, address, "address")
        inside = self._mask_columns(m, address.word, "input")
        is_in_bounds = (address.row >= self.saved_bounds.top) & (
            address.row <= self.saved_bounds.bottom
        )
        is_saved_row = pipeline.add_stage(is_saved_row=is_in_bounds & (self.kind == Kind.FIGURE))
        morphology_input, bypass_a, bypass_b = self._select_inputs(
            m, pipeline.valid, inside, is_saved_row
        )
        address = add_delay(m, address, 2)
        uses_square = command.operation.matches(Operation.ERODE, Operation.MASK)
        m.d.comb += [
            morphology.word.eq(morphology_input),
            morphology.word_index.eq(address.word),
            morphology.square.eq(add_delay(m, uses_square, 1, "uses_square")),
        ]

        # The flood fill starts later, so that its result is aligned with the morphology's.
        flood_delay = Morphology.LATENCY - FloodFill.LATENCY
        bypass_a, bypass_b, address = (
            add_delay(m, value, flood_delay) for value in (bypass_a, bypass_b, address)
        )
        m.d.comb += [
            flood.allowed.eq(bypass_a),
            flood.region.eq(bypass_b),
            flood.word_index.eq(address.word),
            flood.is_backward.eq(add_delay(m, command.is_backward, 1, "is_backward")),
            flood.request_seed.eq(self.start & command.add_seed),
        ]
        bypass_a, bypass_b = (
            add_delay(m, word, FloodFill.LATENCY) for word in (bypass_a, bypass_b)
        )
        address = add_delay(m, address, FloodFill.LATENCY - 1)
        inside = self._mask_columns(m, address.word, "output")
        is_border_row = ~address.row.any() | (address.row == self.extent.last_row)
        is_border_row = add_delay(m, is_border_row, 1, "is_border_row")
        bits = exact_log2(self._width)
        last_cell = add_delay(
            m, (1 << self.extent.last_column[:bits])[: self._width], 1, "last_cell"
        )
        is_last_word = add_delay(
            m, address.word == self.extent.last_column[bits:], 1, "is_last_word"
        )
        address = add_delay(m, address, 1)
        border = Mux(is_border_row, inside, Mux(is_last_word, last_cell, 0) | ~address.word.any())
        pipeline.skip_stages(1 + Morphology.LATENCY)

        words = self.write.words
        measured = Signal(self._width, reset_less=True)
        has_grown = Signal()
        m.d.sync += [self.write.enable.eq(0), has_grown.eq(0)]

        def write_planes(values: dict[int, Value | int], planes: Value | int = -1) -> None:
            """Write `values` to the planes that are its keys and whose bits are set in `planes`."""
            m.d.sync += self.write.enable.eq(sum(1 << plane for plane in values) & planes)
            m.d.sync += [words[plane].eq(value) for plane, value in values.items()]

        with m.If(pipeline.valid):
            m.d.sync += self.write.address.eq(address)
            with m.Switch(command.operation):
                with m.Case(Operation.BARRIER):
                    allowed = ~(morphology.dilated | bypass_a) & inside
                    write_planes(
                        {
                            _ALLOWED: allowed,
                            _REGION: border,
                            _FOREGROUND: bypass_a,
                            _SAVED: bypass_b,
                        }
                    )
                with m.Case(Operation.FLOOD):
                    write_planes({_REGION: flood.grown})
                    m.d.sync += [measured.eq(flood.grown), has_grown.eq(flood.grown != bypass_b)]
                with m.Case(Operation.ERODE_COMPLEMENT, Operation.ERODE):
                    write_planes({_REGION: morphology.eroded})
                with m.Case(Operation.CORE):
                    region = morphology.centre
                    core = morphology.eroded | bypass_a | region & bypass_b
                    write_planes({_ALLOWED: core, _REGION: 0, _FOREGROUND: bypass_a | region})
                with m.Case(Operation.REMOVE):
                    planes = Mux(command.save, -1, ~(1 << _SAVED))
                    write_planes(
                        {_ALLOWED: bypass_a & ~bypass_b, _REGION: 0, _SAVED: bypass_b}, planes
                    )
                with m.Case(Operation.MASK):
                    photo = Mux(self.kind == Kind.PHOTO, inside, 0)
                    mask = morphology.dilated & bypass_a | photo
                    write_planes({_ALLOWED: mask, _REGION: morphology.eroded | photo})
                    m.d.sync += measured.eq(mask)
        pipeline.skip_stages(1)

        m.d.comb += [
            statistics.clear.eq(self.start),
            statistics.i.valid.eq(pipeline.valid),
            statistics.i.payload.address.eq(self.write.address),
            statistics.i.payload.bits.eq(measured),
            self.area.eq(statistics.area),
            self.bounds.eq(statistics.bounds),
            self.is_empty.eq(statistics.is_empty),
        ]
        m.d.sync += self.has_changed.eq((self.has_changed | has_grown) & ~self.start)
        has_drained = add_delay(m, pipeline.valid, 1) & ~pipeline.valid
        m.d.comb += self.done.eq(
            add_delay(m, has_drained, RegionStatistics.LATENCY - 1, "has_drained")
        )
        return m
