"""The compact Gabor core of a `low_area` build, which applies one weight per cycle."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.compact_gabor import TAPS, WEIGHT_COUNT
from striate_model.pathway.gabor import ENERGY_WIDTH, ROUNDED_BITS
from striate_model.pathway.gabor_fold import INPUT_WIDTH, OPERAND_WIDTH, WEIGHT_WIDTH
from striate_model.settings import get_size_bits
from striate_model.validation import check_argument

from ..dsp.arithmetic import select_constant, truncate_signed
from ..dsp.bit_serial import SerialSquareRoot
from ..memory.ram import add_ram, connect_table, make_table_port
from ..stream.buffers import fires
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from ..stream.tap_scanner import TapScanner
from .gabor.passes import SQUARED_ENERGY_WIDTH, SUM_WIDTH

_OFFSETS = [*(offset for x, y in TAPS for offset in ((-x, -y), (x, y))), (0, 0)]
"""Each pair of opposite taps, and then the centre."""
_WEIGHT_INDICES = [*(1 + i + part * len(TAPS) for i in range(len(TAPS)) for part in (0, 1)), 0]
"""The weight that is applied with each of _OFFSETS: real at an even index, and imaginary at an odd
one."""
_CENTRE_TAP = len(_OFFSETS) - 1


class SerialGabor(wiring.Component):
    """Computes the same energies as CompactGabor, with two multipliers and two RAMs.

    Each pixel takes 37 cycles per orientation, and 33 more. That is also the latency from the last
    input that a row needs to its first output. It accepts no input while it computes a row.

    Parameters
    ----------
    size : int
        Pixels per row.
    max_orientations : int
        The capacity of `table`, at least 1.

    Members
    -------
    i, table, groups, rows, o
        As in CompactGabor.
    """

    def __init__(self, size: int = 64, max_orientations: int = 4) -> None:
        check_argument(
            max_orientations >= 1, f"max_orientations must be at least 1, not {max_orientations}"
        )
        self._size = 1 << get_size_bits(size)
        self._max_orientations = max_orientations
        super().__init__(
            {
                "i": In(stream.Signature(signed(INPUT_WIDTH))),
                "table": In(make_table_port(WEIGHT_WIDTH, max_orientations * WEIGHT_COUNT)),
                "groups": In(range(max_orientations + 1)),
                "rows": In(range(size + 1)),
                "o": Out(stream.Signature(ENERGY_WIDTH)),
            }
        )

    def _multiply_taps(self, m: Module, taps: stream.Interface) -> tuple[Pipeline, Value, Value]:
        """Return a pipeline with one item per tap, the tap's product, and its index."""
        write, read = add_ram(m, "table", WEIGHT_WIDTH, self._max_orientations * WEIGHT_COUNT)
        connect_table(m, write, self.table)
        orientation_address = Signal(len(read.addr))
        with m.If(~taps.valid):
            m.d.sync += orientation_address.eq(0)
        with m.Elif(taps.payload.tap == _CENTRE_TAP):
            m.d.sync += orientation_address.eq(orientation_address + WEIGHT_COUNT)

        pipeline = Pipeline(m, taps.valid, "tap")
        pixel, tap, is_centre, address = pipeline.add_stage(
            pixel=taps.payload.pixel,
            tap=taps.payload.tap,
            is_centre=taps.payload.tap == _CENTRE_TAP,
            weight_address=orientation_address + select_constant(_WEIGHT_INDICES, taps.payload.tap),
        )
        # A pair's first pixel is added to the next, and is then subtracted from it.
        is_imag = tap[0]
        opposite = Mux(is_imag, ~add_delay(m, pixel, 1), Mux(is_centre, 0, taps.payload.pixel))
        weight, operand, tap = pipeline.read_ram(
            read,
            address,
            "weight",
            operand=truncate_signed(pixel + opposite + is_imag, OPERAND_WIDTH),
            tap=tap,
        )
        product, tap = pipeline.add_stage(product=operand * weight.as_signed(), tap=tap)
        return pipeline, product, tap

    def _compute_energies(self, m: Module, taps: stream.Interface) -> tuple[Pipeline, Value]:
        """Return a pipeline with one item per orientation, and the squared energy."""
        pipeline, product, tap = self._multiply_taps(m, taps)

        # The real and the imaginary sum circulate in two registers. Each starts at half of the
        # response's unit, so that dropping its low bits rounds it.
        total = Signal(signed(SUM_WIDTH), reset_less=True)
        other_total = Signal(signed(SUM_WIDTH), reset_less=True)
        is_first_pair = ~tap[1:].any()
        m.d.sync += [
            total.eq(product + Mux(is_first_pair, 1 << ROUNDED_BITS - 1, other_total)),
            other_total.eq(total),
        ]

        # The imaginary part's square is ready one cycle before the real part's.
        response = total.shift_right(ROUNDED_BITS)
        square = add_delay(m, (response * response)[:SQUARED_ENERGY_WIDTH], 1, "square")
        imag_square = add_delay(m, square, 1)
        energies = Pipeline(m, pipeline.valid & (tap == _CENTRE_TAP), "orientation")
        energies.skip_stages(2)  # `total` and `square`
        return energies, energies.add_stage(energy=(square + imag_square)[:SQUARED_ENERGY_WIDTH])

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner = scanner = TapScanner(
            signed(INPUT_WIDTH),
            self._size,
            _OFFSETS,
            replicate=False,
            max_pass_count=self._max_orientations,
        )
        m.submodules.square_root = square_root = SerialSquareRoot(
            SQUARED_ENERGY_WIDTH, fraction_bits=1
        )
        wiring.connect(m, wiring.flipped(self.i), scanner.i)
        energies, energy = self._compute_energies(m, scanner.o)
        maximum = Signal(SQUARED_ENERGY_WIDTH)
        orientation_count = Signal.like(self.groups, name="orientation_count")
        m.d.comb += [
            scanner.row_count.eq(self.rows),
            scanner.pass_count.eq(self.groups),
            scanner.release.eq(fires(self.o)),
            square_root.a.eq(maximum),
            self.o.payload.eq(square_root.result),
        ]

        with m.FSM():
            with m.State("FIND_MAXIMUM"), m.If(energies.valid):
                m.d.sync += orientation_count.eq(orientation_count + 1)
                with m.If(energy > maximum):
                    m.d.sync += maximum.eq(energy)
                with m.If(orientation_count + 1 == self.groups):
                    m.next = "START_ROOT"
            with m.State("START_ROOT"):
                m.d.comb += square_root.start.eq(1)
                m.d.sync += [maximum.eq(0), orientation_count.eq(0)]
                m.next = "WAIT_FOR_ROOT"
            with m.State("WAIT_FOR_ROOT"), m.If(~square_root.busy):
                m.next = "OUTPUT"
            with m.State("OUTPUT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "FIND_MAXIMUM"
        return m
