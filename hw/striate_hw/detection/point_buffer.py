"""The verifier's buffer for a template's points."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.verification import (
    EDGE_POINT_COUNT,
    INTERIOR_POINT_COUNT,
    TAP_PULLS,
)
from striate_model.detection.words import GAINS, POINT

from ..bus.register_file import make_register_layout
from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..memory.ram import add_ram, make_table_port
from ..stream.buffers import fires, make_valid_only_stream
from ..stream.pipeline import Pipeline

POINT_COUNT_BITS = 16
_ADDRESS_BITS = (EDGE_POINT_COUNT + INTERIOR_POINT_COUNT).bit_length()
PAIR_INDEX = range(len(TAP_PULLS))
LOAD = data.StructLayout({"address": WORD_ADDRESS, "word_count": POINT_COUNT_BITS, "has_gains": 1})
"""At least one word. With `has_gains`, a GAINS follows each POINT."""
SCAN = data.StructLayout(
    {"first_index": POINT_COUNT_BITS, "point_count": POINT_COUNT_BITS, "last_pair": PAIR_INDEX}
)
"""At least one point, each of which is output for the pairs of taps from 0 to `last_pair`."""
POINT_PAIR = data.StructLayout(
    {"point": make_register_layout(POINT), "pair": PAIR_INDEX, "is_last_pair": 1}
)
GAINS_PORT = make_table_port(make_register_layout(GAINS), EDGE_POINT_COUNT)


class PointBuffer(wiring.Component):
    """Loads points from the SDRAM, and scans any range of them, even while they are arriving.

    A scan outputs one item per cycle, with a latency of 3 cycles, and waits for each point that
    has not arrived. The RAM is circular and holds the points of one verification. A longer load
    needs a scan with one pair per point, which must start before the RAM is full.

    Members
    -------
    clear : In(1)
        The next point that is loaded has the index 0.
    load : In(make_valid_only_stream(LOAD))
        Appends points. It is allowed while `is_loading` is low.
    is_loading : Out(1)
        High from the cycle after `load` until its last word has been received.
    memory : Out(READ_PORT)
    gains : Out(GAINS_PORT)
        Each GAINS, with its point's index.
    scan : In(make_valid_only_stream(SCAN))
        It is allowed after the previous scan's `scan_done`.
    o : Out(make_valid_only_stream(POINT_PAIR))
    scan_done : Out(1)
        Pulses with a scan's last item.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "clear": In(1),
                "load": In(make_valid_only_stream(LOAD)),
                "is_loading": Out(1),
                "memory": Out(READ_PORT),
                "gains": Out(GAINS_PORT),
                "scan": In(make_valid_only_stream(SCAN)),
                "o": Out(make_valid_only_stream(POINT_PAIR)),
                "scan_done": Out(1),
            }
        )

    def _receive_words(self, m: Module) -> tuple[Value, Value, Value]:
        """Return whether a word is valid, the word, and whether it belongs to a pair of words."""
        command = self.memory.command
        load = self.load.payload
        words_remaining = Signal(POINT_COUNT_BITS, reset_less=True)
        has_gains = Signal()
        m.d.comb += self.memory.data.ready.eq(self.is_loading)
        with m.If(command.ready):
            m.d.sync += command.valid.eq(0)
        with m.If(self.load.valid):
            m.d.sync += [
                command.valid.eq(1),
                command.payload.address.eq(load.address),
                command.payload.word_count.eq(load.word_count),
                words_remaining.eq(load.word_count),
                has_gains.eq(load.has_gains),
                self.is_loading.eq(1),
            ]
        with m.Elif(fires(self.memory.data)):
            m.d.sync += [
                words_remaining.eq(words_remaining - 1),
                self.is_loading.eq(words_remaining != 1),
            ]
        pipeline = Pipeline(m, fires(self.memory.data), "word")
        word = pipeline.add_stage(word=self.memory.data.payload)
        return pipeline.valid, word, has_gains

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "points", make_register_layout(POINT), 1 << _ADDRESS_BITS)
        write_address = Signal(_ADDRESS_BITS)
        is_gains = Signal()
        has_word, word, has_gains = self._receive_words(m)
        m.d.comb += [
            write.en.eq(has_word & ~is_gains),
            write.addr.eq(write_address),
            write.data.eq(word),
            self.gains.valid.eq(has_word & is_gains),
            self.gains.payload.address.eq(write_address),
            self.gains.payload.data.eq(word),
        ]
        with m.If(self.clear):
            m.d.sync += write_address.eq(0)
        with m.Elif(has_word):
            with m.If(has_gains & ~is_gains):
                m.d.sync += is_gains.eq(1)
            with m.Else():
                m.d.sync += [is_gains.eq(0), write_address.eq(write_address + 1)]

        scan = self.scan.payload
        is_scanning = Signal()
        read_address = Signal(_ADDRESS_BITS, reset_less=True)
        points_remaining = Signal(POINT_COUNT_BITS, reset_less=True)
        pair = Signal(PAIR_INDEX)
        last_pair = Signal(PAIR_INDEX)
        can_read = is_scanning & (read_address != write_address)
        is_last_pair = pair == last_pair
        is_last_item = is_last_pair & (points_remaining == 1)
        with m.If(self.scan.valid):
            m.d.sync += [
                is_scanning.eq(1),
                read_address.eq(scan.first_index),
                points_remaining.eq(scan.point_count),
                last_pair.eq(scan.last_pair),
            ]
        with m.Elif(can_read):
            m.d.sync += [pair.eq(Mux(is_last_pair, 0, pair + 1)), is_scanning.eq(~is_last_item)]
            with m.If(is_last_pair):
                m.d.sync += [
                    read_address.eq(read_address + 1),
                    points_remaining.eq(points_remaining - 1),
                ]

        pipeline = Pipeline(m, can_read, "point")
        address, tags = pipeline.add_stage(
            address=read_address,
            tag={"pair": pair, "is_last_pair": is_last_pair, "is_last_item": is_last_item},
        )
        point, tags = pipeline.read_ram(read, address, "point", tag=tags)
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.point.eq(point),
            self.o.payload.pair.eq(tags["pair"]),
            self.o.payload.is_last_pair.eq(tags["is_last_pair"]),
            self.scan_done.eq(pipeline.valid & tags["is_last_item"]),
        ]
        return m
