"""The associative memory. `striate_model.pathway.memory` explains its number format."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.map_format import MapFormat
from striate_model.pathway.memory import (
    COARSE_SHIFT,
    FINE_DROPPED_BITS,
    MANTISSA_WIDTH,
    OVERLAP_FRACTION,
)
from striate_model.pathway.pooling import SIGNATURE_WIDTH
from striate_model.validation import check_argument

from ..dsp.arithmetic import round_shift
from ..memory.ram import add_ram, make_table_port
from ..stream.buffers import add_output_fifo, fires
from ..stream.pipeline import Pipeline

LANE_COUNT = 4
"""The number of signature values that are compared per cycle."""
OVERLAP_SHAPE = signed(32)
"""The similarity of two signatures, with OVERLAP_FRACTION fraction bits. It is at most 1."""
_LANE_BITS = exact_log2(LANE_COUNT)
_VALUE_PAIR = data.ArrayLayout(SIGNATURE_WIDTH, 2)
_WORD = data.ArrayLayout(MANTISSA_WIDTH + 1, LANE_COUNT)
"""A RAM word, which has one result of `_encode_value` per lane."""


def _encode_value(value: Value) -> Value:
    """Return a signature value as a rounded, saturated mantissa and an `is_coarse` bit above it."""
    fine = round_shift(value, FINE_DROPPED_BITS)
    coarse = round_shift(value, FINE_DROPPED_BITS + COARSE_SHIFT)
    is_coarse = fine[MANTISSA_WIDTH:].any()
    saturated_coarse = Mux(coarse[MANTISSA_WIDTH:].any(), -1, coarse)
    return Cat(Mux(is_coarse, saturated_coarse, fine)[:MANTISSA_WIDTH], is_coarse)


def _decode_value(encoded: Value) -> Value:
    """Return a result of `_encode_value` in units of the fine step."""
    mantissa = encoded[:-1]
    is_coarse = encoded[-1]
    return Mux(is_coarse, mantissa.shift_left(COARSE_SHIFT), mantissa)


def make_result_layout(max_entries: int) -> data.StructLayout:
    """Return the layout of the result for one entry of a search.

    - `entry`, `overlap`: the entry's index, and its similarity to the query;
    - `winner`, `best`: the first entry with the largest similarity so far, and that similarity;
    - `last`: this is the search's last result.
    """
    return data.StructLayout(
        {
            "entry": range(max_entries),
            "overlap": OVERLAP_SHAPE,
            "winner": range(max_entries),
            "best": OVERLAP_SHAPE,
            "last": 1,
        }
    )


class AssociativeMemory(wiring.Component):
    """Compares a query signature with stored signatures, and finds the most similar.

    The similarity is `1 - distance**2 / 2`, or 0 if either signature is all zeros after rounding.

    It accepts one query value per cycle. Each entry then takes `signature_length / LANE_COUNT`
    cycles, and the last result has a further latency of 12 cycles. It uses LANE_COUNT
    multipliers.

    Parameters
    ----------
    map_format : MapFormat
        Specifies `signature_length`.
    max_entries : int
        The capacity in signatures, at least 1.

    Members
    -------
    i : In(stream.Signature(SIGNATURE_WIDTH))
        The query's values, as `Pooling` outputs them. The last value starts the search.
    again : In(1)
        A pulse while `idle` repeats the search with the last query, for another page of entries.
    table : In(make_table_port(...))
        The stored signatures, one after another, with two values per word. Write it only while
        `idle`.
    entries : In(range(max_entries + 1))
        The number of entries to search, starting at entry 0. Change it only while `idle`.
    o : Out(stream.Signature(make_result_layout(max_entries)))
        One result per entry. The result with `last` set has the final `winner`.
    idle : Out(1)
        No search is in progress.
    """

    def __init__(self, map_format: MapFormat, max_entries: int = 64) -> None:
        check_argument(max_entries >= 1, f"max_entries must be at least 1, not {max_entries}")
        self._signature_length = map_format.signature_length
        self._words_per_signature = self._signature_length // LANE_COUNT
        self._max_entries = max_entries
        pair_count = max_entries * self._signature_length // 2
        super().__init__(
            {
                "i": In(stream.Signature(SIGNATURE_WIDTH)),
                "again": In(1),
                "table": In(make_table_port(_VALUE_PAIR, pair_count)),
                "entries": In(range(max_entries + 1)),
                "o": Out(stream.Signature(make_result_layout(max_entries))),
                "idle": Out(1),
            }
        )

    def _add_entry_ram(self, m: Module) -> ReadPort:
        """Add the RAM that holds the encoded values from `table`, and return its read port."""
        depth = self._max_entries * self._words_per_signature
        write, read = add_ram(m, "entries", _WORD, depth, granularity=2)
        pipeline = Pipeline(m, self.table.valid, "table")
        address, pair = pipeline.add_stage(
            table_address=self.table.payload.address, table_pair=self.table.payload.data
        )
        address, encoded_pair = pipeline.add_stage(
            table_address=address, encoded_pair=Cat(_encode_value(value) for value in pair)
        )
        m.d.comb += [
            write.en.eq(pipeline.valid << address[0]),
            write.addr.eq(address[1:]),
            write.data.eq(encoded_pair.replicate(2)),
        ]
        return read

    def _add_query_ram(self, m: Module, input_index: Value) -> ReadPort:
        """Add the RAM that holds the encoded values from `i`, and return its read port."""
        write, read = add_ram(m, "query", _WORD, self._words_per_signature, granularity=1)
        pipeline = Pipeline(m, fires(self.i), "input")
        index, encoded = pipeline.add_stage(
            input_index=input_index, encoded_input=_encode_value(self.i.payload)
        )
        m.d.comb += [
            write.en.eq(pipeline.valid << index[:_LANE_BITS]),
            write.addr.eq(index[_LANE_BITS:]),
            write.data.eq(encoded.replicate(LANE_COUNT)),
        ]
        return read

    def _accumulate_similarity(
        self, m: Module, pipeline: Pipeline, word_index: Value, query: Value, entry: Value
    ) -> tuple[Pipeline, Value]:
        """Compare the RAM words `query` and `entry`, one cycle after they enter `pipeline`.

        Returns a pipeline that has one item per entry, and that entry's similarity.
        """
        pipeline.skip_stages(1)  # the RAMs' read ports
        query, entry = pipeline.add_stage(query_word=query, entry_word=entry)
        word_latency = pipeline.latency
        words_nonzero = Cat(query.as_value().any(), entry.as_value().any())
        differences = pipeline.add_stage(
            difference=[
                _decode_value(query_value) - _decode_value(entry_value)
                for query_value, entry_value in zip(query, entry, strict=True)
            ]
        )
        squares = pipeline.add_stage(square=[difference * difference for difference in differences])
        (square_sum,) = pipeline.add_adder_trees([squares], name="square_sum")
        is_first_word, is_last_word = pipeline.align_from(
            0, Cat(~word_index.any(), word_index.all()), "word_flags"
        )
        words_nonzero = pipeline.align_from(word_latency, words_nonzero, "words_nonzero")

        # OVERLAP_FRACTION has one bit more than the squares have, which halves their sum.
        accumulator = Signal(OVERLAP_SHAPE, reset_less=True)
        signatures_nonzero = Signal(2, reset_less=True)
        with m.If(pipeline.valid):
            m.d.sync += [
                accumulator.eq(Mux(is_first_word, 1 << OVERLAP_FRACTION, accumulator) - square_sum),
                signatures_nonzero.eq(Mux(is_first_word, 0, signatures_nonzero) | words_nonzero),
            ]
        results = Pipeline(m, pipeline.valid & is_last_word, "result")
        results.skip_stages(1)  # the accumulator
        return results, results.add_stage(similarity=Mux(signatures_nonzero.all(), accumulator, 0))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        input_index = Signal(range(self._signature_length))
        word_index = Signal(range(self._words_per_signature))
        entry_index = Signal.like(self.entries, name="entry_index")
        read_enable = Signal()
        result_count = Signal.like(self.entries, name="result_count")
        result = Signal.like(self.o.payload, name="result", reset_less=True)

        entry_address = Cat(word_index, entry_index)
        entry_read = self._add_entry_ram(m)
        query_read = self._add_query_ram(m, input_index)
        m.d.comb += [
            query_read.addr.eq(word_index),
            query_read.en.eq(read_enable),
            entry_read.addr.eq(entry_address),
            entry_read.en.eq(read_enable),
        ]
        results, similarity = self._accumulate_similarity(
            m, Pipeline(m, read_enable, "compare"), word_index, query_read.data, entry_read.data
        )

        with m.If(results.valid):
            m.d.sync += [
                result_count.eq(result_count + 1),
                result.entry.eq(result_count),
                result.overlap.eq(similarity),
                result.last.eq(result_count + 1 == self.entries),
            ]
            with m.If(~result_count.any() | (similarity > result.best)):
                m.d.sync += [result.winner.eq(result_count), result.best.eq(similarity)]
        results.skip_stages(1)  # the `result` register
        starts_entry = read_enable & ~word_index.any()
        has_credit = add_output_fifo(m, results, result, starts_entry, self.o)

        with m.FSM():
            with m.State("RECEIVE_QUERY"):
                m.d.comb += [self.i.ready.eq(1), self.idle.eq(1)]
                m.d.sync += [entry_index.eq(0), result_count.eq(0)]
                with m.If(self.i.valid):
                    m.d.sync += input_index.eq(input_index + 1)
                with m.If((self.i.valid & input_index.all()) | self.again):
                    m.next = "WRITE_LAST_VALUE"
            with m.State("WRITE_LAST_VALUE"):
                m.next = "SEARCH"
            with m.State("SEARCH"):
                with m.If(entry_index == self.entries):
                    m.next = "FLUSH"
                with m.Elif(word_index.any() | has_credit):
                    m.d.comb += read_enable.eq(1)
                    m.d.sync += entry_address.eq(entry_address + 1)
            last_result_sent = fires(self.o) & self.o.payload.last
            with m.State("FLUSH"), m.If(~self.entries.any() | last_result_sent):
                m.next = "RECEIVE_QUERY"
        return m
