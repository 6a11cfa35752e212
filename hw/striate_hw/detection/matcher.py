"""The matcher, which schedules the correlation of each anchor with the descriptors in its range."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from striate_model.detection.descriptor import HARMONIC_COUNT
from striate_model.detection.matcher import MATCHES_PER_DESCRIPTOR, MAX_ANCHORS, MAX_DESCRIPTORS

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..memory.ram import add_lut_fifo
from ..stream.buffers import fires
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .anchor_reader import BANK_COUNT, DEFAULT_COMMAND_WORDS, AnchorReader
from .correlator import Correlator
from .descriptor_store import DESCRIPTOR_WRITE, DescriptorStore
from .match_table import MATCH_WORD, MatchTable

_PAIR = data.StructLayout({"descriptor": range(MAX_DESCRIPTORS), "is_in_range": 1, "is_last": 1})
"""A descriptor for the current anchor. The last one is queued even if it is out of range."""
_PAIR_FIFO_DEPTH = 16
_TAG = data.StructLayout({"descriptor": range(MAX_DESCRIPTORS), "anchor": range(MAX_ANCHORS + 1)})
_MAX_PAIRS_IN_FLIGHT = (DescriptorStore.ROW_LATENCY + Correlator.LATENCY) // HARMONIC_COUNT + 2


class AnchorMatcher(wiring.Component):
    """The model's `match_descriptors`, for the stored descriptors and for anchors in the SDRAM.

    A pair in range takes HARMONIC_COUNT cycles. The radii are compared at one descriptor per cycle,
    and the next anchor is read, at the same time as the correlation. A job has a further latency of
    about 300 cycles, most of which clear the matches. It uses 30 multipliers and 5 block RAMs.

    Parameters
    ----------
    command_words : int
        The length of the longest SDRAM command, a power of two.

    Members
    -------
    start : In(1)
        Starts a job, and samples the next three members. Pulse it only while `busy` is low.
    source : In(WORD_ADDRESS)
        The address of the words from `pack_anchors`. Every value must be within +-MAX_VALUE.
    anchor_count : In(range(MAX_ANCHORS + 1))
    descriptor_count : In(range(MAX_DESCRIPTORS + 1))
        The job uses the descriptors below this index, which must be at least 1.
    busy : Out(1)
        High from the cycle after `start` until the matches can be read.
    descriptor_write : In(DESCRIPTOR_WRITE)
        Only while `busy` is low.
    memory : Out(READ_PORT)
    match_descriptor : In(range(MAX_DESCRIPTORS))
    match_rank : In(range(MATCHES_PER_DESCRIPTOR))
    match : Out(MATCH_WORD)
        The last job's word that was selected MATCH_LATENCY cycles before, if `busy` was low then.
    """

    MATCH_LATENCY = MatchTable.READ_LATENCY

    def __init__(self, command_words: int = DEFAULT_COMMAND_WORDS) -> None:
        self._command_words = command_words
        super().__init__(
            {
                "start": In(1),
                "source": In(WORD_ADDRESS),
                "anchor_count": In(range(MAX_ANCHORS + 1)),
                "descriptor_count": In(range(MAX_DESCRIPTORS + 1)),
                "busy": Out(1),
                "descriptor_write": In(DESCRIPTOR_WRITE),
                "memory": Out(READ_PORT),
                "match_descriptor": In(range(MAX_DESCRIPTORS)),
                "match_rank": In(range(MATCHES_PER_DESCRIPTOR)),
                "match": Out(MATCH_WORD),
            }
        )

    def _add_pair_selection(
        self, m: Module, reader: AnchorReader, store: DescriptorStore
    ) -> stream.Interface:
        """Compare each header with every descriptor's radius, and return the stream of _PAIR."""
        m.submodules.pair_fifo = fifo = SyncFIFOBuffered(width=_PAIR.size, depth=_PAIR_FIFO_DEPTH)
        last_index = Signal(range(MAX_DESCRIPTORS), reset_less=True)
        scan_index = Signal(range(MAX_DESCRIPTORS), reset_less=True)
        is_scanning = Signal()
        has_space = Signal()

        with m.If(self.start):
            m.d.sync += last_index.eq(self.descriptor_count - 1)
        with m.If(reader.header.valid):
            m.d.sync += [
                scan_index.eq(0),
                is_scanning.eq(1),
            ]
        with m.Elif(is_scanning & has_space):
            m.d.sync += [
                scan_index.eq(scan_index + 1),
                is_scanning.eq(scan_index != last_index),
            ]

        header = reader.header.payload
        pipeline = Pipeline(m, is_scanning & has_space, "scan")
        index, is_last, log_radius = pipeline.add_stage(
            index=scan_index, is_last=scan_index == last_index, log_radius=store.log_radius
        )
        index, is_last, is_in_range = pipeline.add_stage(
            index=index,
            is_last=is_last,
            is_in_range=(log_radius >= header.min_log_radius)
            & (log_radius <= header.max_log_radius),
        )
        m.d.sync += has_space.eq(fifo.level < _PAIR_FIFO_DEPTH - pipeline.latency - 1)

        pairs = stream.Signature(_PAIR).create(path=("pairs",))
        m.d.comb += [
            store.radius_descriptor.eq(scan_index),
            reader.can_accept_header.eq(~is_scanning),
            fifo.w_en.eq(pipeline.valid & (is_in_range | is_last)),
            fifo.w_data.eq(Cat(index, is_in_range, is_last)),
            fifo.r_en.eq(pairs.ready),
            pairs.valid.eq(fifo.r_rdy),
            pairs.payload.eq(fifo.r_data),
        ]
        return pairs

    def _add_row_reads(
        self,
        m: Module,
        pairs: stream.Interface,
        reader: AnchorReader,
        store: DescriptorStore,
        table: MatchTable,
    ) -> data.View:
        """Read the rows of each pair that is in range. Return the _TAG of the current pair."""
        tag = Signal(_TAG, reset_less=True)
        harmonic = Signal(range(HARMONIC_COUNT))
        is_reading = Signal()
        bank = Signal(range(BANK_COUNT))
        next_bank = Signal(range(BANK_COUNT))
        next_anchor = Signal.like(self.anchor_count, reset_less=True)
        is_last_pair = Signal()

        is_finishing = ~is_reading | (harmonic == HARMONIC_COUNT - 1)
        is_bank_released = is_finishing & is_last_pair
        m.d.comb += [
            pairs.ready.eq(
                is_finishing & reader.is_loaded.bit_select(next_bank, 1) & ~table.is_clearing
            ),
            reader.release.eq(is_bank_released << bank),
        ]
        with m.If(is_reading):
            m.d.sync += harmonic.eq(harmonic + 1)
        with m.If(is_finishing):
            m.d.sync += [
                tag.descriptor.eq(pairs.payload.descriptor),
                tag.anchor.eq(next_anchor),
                bank.eq(next_bank),
                is_reading.eq(fires(pairs) & pairs.payload.is_in_range),
                is_last_pair.eq(fires(pairs) & pairs.payload.is_last),
            ]
        with m.If(self.start):
            m.d.sync += next_anchor.eq(0)
        with m.Elif(fires(pairs) & pairs.payload.is_last):
            m.d.sync += [
                next_anchor.eq(next_anchor + 1),
                next_bank.eq(~next_bank),
            ]

        # The anchor's row is requested later, so that both rows arrive in the same cycle. A
        # released bank is not written until several cycles after that.
        skew = store.ROW_LATENCY - reader.ROW_LATENCY
        m.d.comb += [
            store.row_read.eq(is_reading),
            store.row_descriptor.eq(tag.descriptor),
            store.row_harmonic.eq(harmonic),
            reader.row_read.eq(add_delay(m, is_reading, skew)),
            reader.row_bank.eq(add_delay(m, bank, skew)),
            reader.row_harmonic.eq(add_delay(m, harmonic, skew)),
        ]
        return tag

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.store = store = DescriptorStore()
        m.submodules.reader = reader = AnchorReader(self._command_words)
        m.submodules.correlator = correlator = Correlator()
        m.submodules.table = table = MatchTable()
        wiring.connect(m, reader.memory, wiring.flipped(self.memory))
        pairs = self._add_pair_selection(m, reader, store)
        tag = self._add_row_reads(m, pairs, reader, store, table)

        in_flight_count = Signal(range(_MAX_PAIRS_IN_FLIGHT + 1))
        is_last_row = store.row_harmonic == HARMONIC_COUNT - 1  # the harmonic is 0 when idle
        has_peak = correlator.o.valid
        m.d.sync += in_flight_count.eq(
            in_flight_count + Mux(has_peak, Mux(is_last_row, 0, -1), is_last_row)
        )
        peak_tag = _TAG(
            add_lut_fifo(m, "tags", is_last_row, tag.as_value(), has_peak, _MAX_PAIRS_IN_FLIGHT)
        )
        m.d.sync += self.busy.eq(self.start | reader.busy | in_flight_count.any() | table.busy)
        m.d.comb += [
            store.write.eq(self.descriptor_write),
            reader.start.eq(self.start),
            reader.source.eq(self.source),
            reader.anchor_count.eq(self.anchor_count),
            correlator.i.valid.eq(add_delay(m, reader.row_read, reader.ROW_LATENCY, "row_valid")),
            correlator.i.payload.descriptor.eq(store.row),
            correlator.i.payload.anchor.eq(reader.row),
            table.clear.eq(self.start),
            table.i.valid.eq(has_peak),
            table.i.payload.descriptor.eq(peak_tag.descriptor),
            table.i.payload.match.anchor.eq(peak_tag.anchor),
            table.i.payload.match.rotation.eq(correlator.o.payload.rotation),
            table.i.payload.match.correlation.eq(correlator.o.payload.correlation),
            table.descriptor.eq(self.match_descriptor),
            table.rank.eq(self.match_rank),
            self.match.eq(table.match),
        ]
        return m
