"""The partial sums that accumulate over the passes of one step."""

from amaranth import Array, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out

from striate_model.cnn.formats import SUM_SHIFTS, SUM_WIDTH
from striate_model.settings import Build

from ..dsp.arithmetic import truncate_signed
from ..dsp.multipliers import SUM
from ..memory.ram import add_ram
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .layouts import INSTRUCTION, Grid, assign_cells, unpack_cells


def make_sum_write_signature(grid: Grid) -> wiring.Signature:
    """Return the signature of a write of the next tile's partial sums.

    Members
    -------
    request : Out(1)
        High in the cycle before `sums` are valid.
    sums : Out(SUM_WIDTH).array(grid.tile_cell_count)
    """
    return wiring.Signature({"request": Out(1), "sums": Out(SUM_WIDTH).array(grid.tile_cell_count)})


class PartialSums(wiring.Component):
    """Stores one partial sum per cell, and adds it to the next pass's kernel sum.

    All the passes of a step visit the same tiles in the same order, so both addresses are counters,
    which start at `instruction.sums`. A stored sum is signed, and is shifted left by
    `SUM_SHIFTS[instruction.sum_shift]` to the scale of a kernel sum.

    The latency from `read` to `totals` is READ_LATENCY cycles. In that last cycle, `totals` depend
    combinationally on `kernel_sums` and `masked`. CellArray states when `instruction` may change.

    Parameters
    ----------
    build : Build
        `build.sum_cells` is the capacity, and must not be zero.

    Members
    -------
    start : In(1)
        Pulses before a pass, to load both address counters.
    instruction : In(INSTRUCTION)
    read : In(1)
        Read the next tile's stored sums.
    kernel_sums : In(SUM).array(build.lanes)
    masked : In(1).array(build.lanes)
        The cells whose kernel sum is taken as zero.
    totals : Out(SUM).array(build.lanes)
        The kernel sum plus the stored sum. Bit 0 of `instruction.adds` enables the stored sum for
        the cells that are not masked, and bit 1 for the cells that are.
    write : In(make_sum_write_signature(grid))
    """

    READ_LATENCY = 4

    def __init__(self, build: Build) -> None:
        self._grid = grid = Grid.from_build(build)
        self._depth = build.sum_cells // build.lanes
        super().__init__(
            {
                "start": In(1),
                "instruction": In(INSTRUCTION),
                "read": In(1),
                "kernel_sums": In(SUM).array(build.lanes),
                "masked": In(1).array(build.lanes),
                "totals": Out(SUM).array(build.lanes),
                "write": In(make_sum_write_signature(grid)),
            }
        )

    def _add_address_counter(self, m: Module, increment: Value, name: str) -> Value:
        """Return the address for each `increment`, one cycle after it.

        The extra register gives the address time to reach block RAMs all over the device.
        """
        address = Signal(range(self._depth), name=name)
        with m.If(self.start):
            m.d.sync += address.eq(self.instruction.sums)
        with m.Elif(increment):
            m.d.sync += address.eq(address + 1)
        return add_delay(m, address, 1)

    def _read_sums(self, m: Module, port: ReadPort, settings: list[data.View]) -> list[Value]:
        """Return the stored sums at the scale of a kernel sum, READ_LATENCY cycles after `read`."""
        pipeline = Pipeline(m, self.read & self.instruction.adds.any(), "read", omit_enables=True)
        address = self._add_address_counter(m, self.read, "read_address")
        pipeline.skip_stages(1)
        m.d.comb += [port.addr.eq(address), port.en.eq(pipeline.valid)]
        pipeline.skip_stages(1)
        stored_sums = unpack_cells(pipeline.add_stage(stored_sums=port.data), signed(SUM_WIDTH))
        scaled_sums: list[Value] = pipeline.add_stage(
            scaled_sum=[
                Value.cast(Array(stored.shift_left(bits) for bits in SUM_SHIFTS)[setting.shift])
                for stored, setting in zip(stored_sums, settings, strict=True)
            ]
        )
        assert pipeline.latency == self.READ_LATENCY
        return scaled_sums

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grid = self._grid
        write, read = add_ram(m, "sums", SUM_WIDTH * grid.tile_cell_count, self._depth)
        m.d.comb += [
            write.en.eq(add_delay(m, self.write.request, 1, "write_request")),
            write.addr.eq(self._add_address_counter(m, self.write.request, "write_address")),
            write.data.eq(Cat(self.write.sums)),
        ]

        settings = grid.distribute_settings(
            m, "settings", adds=self.instruction.adds, shift=self.instruction.sum_shift
        )
        scaled_sums = self._read_sums(m, read, settings)
        zero_bits = min(SUM_SHIFTS)  # These low bits of a scaled sum are zero, and need no adder.
        totals = []
        for index, is_masked in enumerate(self.masked):
            kernel_sum = Mux(is_masked, 0, self.kernel_sums[index])
            stored_sum = Mux(settings[index].adds.bit_select(is_masked, 1), scaled_sums[index], 0)
            total = Cat(kernel_sum[:zero_bits], kernel_sum[zero_bits:] + stored_sum[zero_bits:])
            totals.append(truncate_signed(total, SUM.width))
        assign_cells(m, self.totals, totals)
        return m
