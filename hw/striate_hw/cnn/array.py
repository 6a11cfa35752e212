"""The cell array. One pass over the image computes an Euler step, the biases, or part of either."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.cnn.boundary import Edge
from striate_model.cnn.instructions import Opcode
from striate_model.settings import Build

from ..dsp.multipliers import make_array_port
from ..ports import forward_ports
from ..stream.delay import add_delay
from .dither import ROUNDING
from .fetch import TileFetch
from .layouts import EXTENT, INSTRUCTION, KERNEL, MARGINS, PASS_MODE, Grid
from .plane_ports import forward_plane_ports, make_plane_members
from .row_scheduler import RowScheduler
from .tile_scheduler import TileScheduler
from .update import CellUpdate
from .window import WindowBuilder
from .write_back import WriteBack


def make_resource_members(build: Build) -> dict[str, wiring.Member]:
    """Return CellArray's ports to the RAMs and the multipliers that are outside Machine."""
    planes = make_plane_members(build)
    return {
        "state": planes["state"],
        "grey": planes["grey"],
        "array": Out(make_array_port(build.lanes // 4)),
    }


class CellArray(wiring.Component):
    """Executes one pass of a BIAS or STEPS instruction for each `start`.

    The states are updated in place, by a pipeline that never stalls:

        TileScheduler -> TileFetch -> WindowBuilder -> CellUpdate -> WriteBack

    A tile's own cells go directly from TileFetch to CellUpdate. WriteBack returns the biases and
    the partial sums to CellUpdate, which stores them, and the changes to TileScheduler. A
    `low_area` build has a RowScheduler instead.

    The throughput is one tile of `build.lanes` cells per cycle, on `4 * build.lanes` multipliers.
    The latency of a pass is the scheduler's, which depends on the data, plus the `latency` of each
    of the four stages. Keep `instruction`, `extent` and `margins` constant from ten cycles before
    `start` until `done`, and finish loading `kernel` before `start`.

    Parameters
    ----------
    build : Build

    Members
    -------
    start : In(1)
        Pulse to begin a pass.
    is_first_step : In(1)
        If 1, a STEPS pass reads the instruction's source, and skips no tile. If 0, it reads the
        state. It changes with `instruction`, but may fall as late as the cycle before `start`.
    instruction : In(INSTRUCTION)
    kernel : In(KERNEL)
    rounding : In(ROUNDING)
        It may change as late as the cycle after `start`.
    extent : In(EXTENT)
    margins : In(MARGINS)
    done : Out(1)
        Pulses at the end of the pass.
    changed : Out(1)
        A cell moved in the pass. Valid from `done` until the next `start`.
    changed_in_region : Out(1)
        A cell inside `margins` moved. Valid like `changed`.
    overflowed : Out(1)
        A cell inside `margins` violated the instruction's `guard`. Valid like `changed`.
    state, grey, binary : Out(make_tile_port(...))
        The state RAM, the grey planes and the binary planes.
    array : Out(make_array_port(build.lanes // 4))
        The multipliers.
    """

    def __init__(self, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "start": In(1),
                "is_first_step": In(1),
                "instruction": In(INSTRUCTION),
                "kernel": In(KERNEL),
                "rounding": In(ROUNDING),
                "extent": In(EXTENT),
                "margins": In(MARGINS),
                "done": Out(1),
                "changed": Out(1),
                "changed_in_region": Out(1),
                "overflowed": Out(1),
                "binary": make_plane_members(build)["binary"],
                **make_resource_members(build),
            }
        )

    def _decode_mode(self, m: Module) -> data.View:
        """Return the PASS_MODE flags, which the stages share."""
        instruction = self.instruction
        mode = Signal(PASS_MODE)
        for name, flag in (
            ("is_stepping", instruction.opcode == Opcode.STEPS),
            ("is_fixed", instruction.edge == Edge.FIXED),
            ("is_periodic", instruction.edge == Edge.PERIODIC),
        ):
            m.d.comb += mode[name].eq(add_delay(m, flag, 1, name))
        return mode

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build = self._build
        scheduler_class = RowScheduler if build.low_area else TileScheduler
        m.submodules.scheduler = scheduler = scheduler_class(Grid.from_build(build))
        m.submodules.fetch = fetch = TileFetch(build)
        m.submodules.window = window = WindowBuilder(build)
        m.submodules.update = update = CellUpdate(build, window.latency)
        m.submodules.write_back = write_back = WriteBack(build)
        stages = (fetch, window, update, write_back)

        wiring.connect(m, scheduler.o, fetch.i)
        wiring.connect(m, fetch.rows, window.i)
        wiring.connect(m, fetch.cells, update.cells)
        wiring.connect(m, window.o, update.i)
        wiring.connect(m, update.o, write_back.i)
        wiring.connect(m, write_back.bias_write, update.bias_write)
        wiring.connect(m, write_back.sum_write, update.sum_write)
        wiring.connect(m, write_back.changes, scheduler.changes)

        forward_ports(m, self, scheduler, ["start", "extent"])
        forward_ports(m, self, fetch, ["is_first_step", "extent"])
        forward_ports(m, self, window, ["extent"])
        forward_ports(m, self, update, ["start", "extent", "kernel", "rounding", "array"])
        forward_ports(m, self, write_back, ["start", "margins"])
        forward_ports(m, self, write_back, ["changed", "changed_in_region", "overflowed"])
        forward_plane_ports(m, self, fetch)
        forward_plane_ports(m, self, write_back)

        mode = self._decode_mode(m)
        for stage in stages:
            m.d.comb += [stage.instruction.eq(self.instruction), stage.mode.eq(mode)]
        disable_skip = self.is_first_step | self.instruction.whole
        latency = sum(stage.latency for stage in stages)
        m.d.comb += [
            scheduler.disable_skip.eq(add_delay(m, disable_skip, 1, "disable_skip")),
            scheduler.edge.eq(self.instruction.edge),
            scheduler.column_offset.eq(self.instruction.across),
            self.done.eq(add_delay(m, scheduler.done, latency, "scheduler_done")),
        ]
        return m
