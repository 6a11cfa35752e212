"""The multiplexer of the shared RAM's word ports."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model import registers
from striate_model.registers import RESULT_WIDTH, get_shared_ram_depth
from striate_model.settings import Build, get_size_bits

from ..bus.register_file import make_window_port
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from .shared_ram import SharedRam, make_read_port, make_write_port
from .tile_port import LANE_BITS

_HOST_CELL_WIDTH = 16


def make_result_stream(size: int) -> wiring.Signature:
    """Return a stream of a stage's output: each `value`, with its `index` in the result window."""
    fields = {"index": range(size**2), "value": RESULT_WIDTH}
    return make_valid_only_stream(data.StructLayout(fields))


def _get_word_address(size: int, pair_index: Value) -> Value:
    """Return the address of a pair of CNN cells, which `pair_index` counts in raster order."""
    row_bit = get_size_bits(size) - 1
    return Cat(
        pair_index[: LANE_BITS - 1],
        pair_index[row_bit],
        pair_index[LANE_BITS - 1 : row_bit],
        pair_index[row_bit + 1 :],
    )


class SharedRamMultiplexer(wiring.Component):
    """Shares the RAM's word ports between the pathway and the host. It adds no latency.

    Grant: fixed priority, in the order `state_window`, `result_window`, `result`, and then the
    spectrum core. A client that loses is not stalled. The clients are mutually exclusive, because
    the register file rejects accesses to windows during a job; the `ownership` proof checks that.

    Parameters
    ----------
    build : Build

    Members
    -------
    spectrum_read, spectrum_write : In
        The spectrum core's working data. Only with a pathway.
    result : In(make_result_stream(...))
        The output of the job's last stage. Only with a pathway.
    result_window : In(make_window_port(RESULT))
        The host's access, one value per bus word.
    state_window : In(make_window_port(STATE))
        The host's access to the CNN's state, two 16-bit cells per bus word.
    ram_read, ram_write : Out
        Connect these to the SharedRam.
    """

    def __init__(self, build: Build) -> None:
        self._build = build
        depth = get_shared_ram_depth(build)
        members = {
            "result_window": In(make_window_port(registers.RESULT, build)),
            "state_window": In(make_window_port(registers.STATE, build)),
            "ram_read": Out(make_read_port(depth)),
            "ram_write": Out(make_write_port(depth)),
        }
        if build.pathway:
            members["spectrum_read"] = In(make_read_port(depth))
            members["spectrum_write"] = In(make_write_port(depth))
            members["result"] = In(make_result_stream(build.map_format.size))
        super().__init__(members)

    def _write_results(self, m: Module) -> None:
        window = self.result_window
        valid = window.write
        index = window.address
        value = window.data[:RESULT_WIDTH]
        if self._build.pathway:
            index = Mux(window.write, index, self.result.payload.index)
            value = Mux(window.write, value, self.result.payload.value)
            valid |= self.result.valid
        with m.If(valid):
            m.d.comb += [
                self.ram_write.mask.eq(1 << index[0]),
                self.ram_write.address.eq(index[1:]),
                self.ram_write.data.eq(value.replicate(2)),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        read = self.ram_read
        write = self.ram_write
        results = self.result_window
        state = self.state_window
        state_address = _get_word_address(self._build.size, state.address)

        # Later assignments have the higher priority.
        if self._build.pathway:
            wiring.connect(m, wiring.flipped(self.spectrum_read), wiring.flipped(read))
            wiring.connect(m, wiring.flipped(self.spectrum_write), wiring.flipped(write))
        self._write_results(m)
        with m.If(state.write):
            m.d.comb += [
                write.mask.eq(-1),
                write.address.eq(state_address),
                *(write.data[i].eq(state.data.word_select(i, _HOST_CELL_WIDTH)) for i in range(2)),
            ]
        for window, address in ((results, results.address[1:]), (state, state_address)):
            m.d.comb += window.done.eq(add_delay(m, window.read, SharedRam.LATENCY))
            with m.If(window.read):
                m.d.comb += [
                    read.enable.eq(1),
                    read.address.eq(address),
                ]

        m.d.comb += [
            results.result.eq(read.data[results.address[0]]),
            state.result.eq(Cat(cell[:_HOST_CELL_WIDTH] for cell in read.data)),
        ]
        return m
