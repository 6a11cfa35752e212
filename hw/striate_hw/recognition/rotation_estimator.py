"""The rotation estimator. `striate_model.recognition.rotation` explains the method."""

import math

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.map_format import REDUCED_FORMAT
from striate_model.pathway.spectrum import LOW_MANTISSA_WIDTH
from striate_model.recognition.rotation import (
    ANGLE_COUNT,
    COARSE_STEP,
    COSINES,
    FINE_OFFSETS,
    PHASE_WIDTH,
    SINES,
    TWIDDLE_FRACTION,
)

from ..dsp.arithmetic import make_partial_products, truncate_signed
from ..memory.ram import add_ram, add_rom, connect_table, make_table_port
from ..pathway.spectrum import LOW_BIN_WIDTH
from ..stream.buffers import fires
from ..stream.pipeline import Pipeline
from .shortlister import make_candidate_layout

_BIN_COUNT = math.prod(REDUCED_FORMAT.low_shape)
_ROW_BITS, _COLUMN_BITS = map(exact_log2, REDUCED_FORMAT.low_shape)
_PRODUCT_WIDTH = 13
_HARMONIC = data.ArrayLayout(signed(_PRODUCT_WIDTH - 2), 2)
"""The real and imaginary parts of one column's sum of query * conj(entry), divided by 4."""
_SCORE_WIDTH = 22


class RotationEstimator(wiring.Component):
    """Estimates the rotation from each candidate to the query, by phase correlation.

    It processes one candidate at a time, with a latency of about 810 cycles. Its products are in
    LUTs, so it uses no multipliers. The tables must not be written while a candidate is in flight.

    Parameters
    ----------
    entry_count : int
        The capacity of `phases`, in entries.
    low_area : bool
        Compute the products with six multipliers instead.

    Members
    -------
    bins : In(make_table_port(LOW_BIN_WIDTH, _BIN_COUNT))
        Writes the query's low bins from the spectrum core, in column-major order.
    phases : In(make_table_port(32, entry_count * _BIN_COUNT // 4))
        Writes each entry's phases in the same order, one byte per bin: the real part, then the
        imaginary part, each signed with PHASE_WIDTH bits.
    i : In(stream.Signature(make_candidate_layout(entry_count)))
        The candidates. Their `angle` is ignored.
    o : Out(stream.Signature(make_candidate_layout(entry_count)))
        The candidates, with `angle` set.
    """

    def __init__(self, entry_count: int, low_area: bool = False) -> None:
        self._low_area = low_area
        self._word_count = entry_count * _BIN_COUNT // 4
        candidates = stream.Signature(make_candidate_layout(entry_count))
        super().__init__(
            {
                "bins": In(make_table_port(LOW_BIN_WIDTH, _BIN_COUNT)),
                "phases": In(make_table_port(32, self._word_count)),
                "i": In(candidates),
                "o": Out(candidates),
            }
        )

    def _sum_products(
        self, pipeline: Pipeline, groups: list[list[tuple[Value, Value]]], width: int, name: str
    ) -> list[Value]:
        """Add stages that multiply each pair of factors, and return the sum of each group."""
        if self._low_area:
            terms = pipeline.add_stage(**{name: [[a * b for a, b in pairs] for pairs in groups]})
        else:
            terms = [
                [term for pair in pairs for term in make_partial_products(*pair)]
                for pairs in groups
            ]
        return pipeline.add_adder_trees(terms, width, name)

    def _multiply_phases(
        self, m: Module, valid: Value, index: Value, write: wiring.PureInterface
    ) -> Value:
        """Write each column's sum of query * conj(entry). Return a pulse after the last one."""
        query_write, query_read = add_ram(m, "query_phases", 2 * PHASE_WIDTH, _BIN_COUNT)
        word = self.bins.payload.data
        m.d.comb += [
            query_write.en.eq(self.bins.valid),
            query_write.addr.eq(self.bins.payload.address),
            query_write.data.eq(
                Cat(word.word_select(part, LOW_MANTISSA_WIDTH)[-PHASE_WIDTH:] for part in range(2))
            ),
        ]
        entry_write, entry_read = add_ram(m, "entry_phases", 32, self._word_count)
        connect_table(m, entry_write, self.phases)

        pipeline = Pipeline(m, valid, "product")
        read_index = pipeline.add_stage(read_index=index)
        m.d.comb += [query_read.addr.eq(read_index), query_read.en.eq(pipeline.valid)]
        word, byte_index = pipeline.read_ram(
            entry_read,
            Cat(read_index[2:], self.o.payload.entry),
            "entry_word",
            byte_index=read_index[:2],
        )
        query = pipeline.align_from(pipeline.latency - 1, query_read.data, "query_phase")
        query, entry = pipeline.add_stage(query=query, entry=word.word_select(byte_index, 8))
        # (a + ib)(c - id). The appended 1 centres each part in its quantisation interval.
        a, b, c, d = (
            Cat(1, phase.word_select(part, PHASE_WIDTH)).as_signed()
            for phase in (query, entry)
            for part in range(2)
        )
        ac, bd, bc, ad = self._sum_products(
            pipeline, [[(a, c)], [(b, d)], [(b, c)], [(a, d)]], width=9, name="product"
        )
        terms = pipeline.add_stage(term=[ac + bd, bc - ad])
        index = pipeline.align_from(0, index)
        totals = Signal(data.ArrayLayout(signed(_PRODUCT_WIDTH), 2), reset_less=True)
        with m.If(pipeline.valid):
            for total, term in zip(totals, terms, strict=True):
                m.d.sync += total.eq(Mux(index[:_ROW_BITS].any(), total, 0) + term)
        index = pipeline.add_stage(index=index)
        m.d.comb += [
            write.en.eq(pipeline.valid),
            write.addr.eq(index[_ROW_BITS:]),
            write.data.eq(Cat(total[2:] for total in totals)),
        ]
        return pipeline.valid & index.all()

    def _score_angles(
        self, m: Module, valid: Value, angle: Value, column: Value, read: wiring.PureInterface
    ) -> tuple[Pipeline, Value, Value]:
        """Score each `angle` and its opposite, at one `column` per cycle.

        Returns a pipeline with one item per angle, the higher of the two scores, and its angle.
        """
        twiddle = data.ArrayLayout(signed(TWIDDLE_FRACTION + 2), 2)
        table = add_rom(
            m, "twiddles", twiddle, zip(COSINES.tolist(), (-SINES).tolist(), strict=True)
        )
        phase = Signal.like(angle, reset_less=True)  # angle * column
        with m.If(valid):
            m.d.sync += phase.eq(Mux(column.any(), phase + angle, 0))
        pipeline = Pipeline(m, valid, "harmonic")
        read_column = pipeline.add_stage(read_column=column)
        m.d.comb += [read.addr.eq(read_column), read.en.eq(pipeline.valid)]
        twiddles = pipeline.read_ram(table, phase, "twiddle")
        harmonic = pipeline.align_from(pipeline.latency - 1, read.data, "harmonic")
        factors = list(zip(harmonic, twiddles, strict=True))
        (term,) = self._sum_products(pipeline, [factors], _SCORE_WIDTH, "score_term")
        column = pipeline.align_from(0, column)
        even_sum = Signal(signed(_SCORE_WIDTH), reset_less=True)
        odd_sum = Signal(signed(_SCORE_WIDTH), reset_less=True)
        with m.If(pipeline.valid & column[0]):
            m.d.sync += odd_sum.eq(Mux(column[1:].any(), odd_sum, 0) + term)
        with m.Elif(pipeline.valid):
            m.d.sync += even_sum.eq(Mux(column[1:].any(), even_sum, 0) + term)

        angle = pipeline.align_from(0, angle)
        score_pipeline = Pipeline(m, pipeline.valid & column.all(), "score")
        angle = score_pipeline.add_stage(scored_angle=angle)
        score, angle = score_pipeline.add_stage(
            score=truncate_signed(
                Mux(odd_sum[-1], even_sum - odd_sum, even_sum + odd_sum), _SCORE_WIDTH + 1
            ),
            scored_angle=Cat(angle[:-1], angle[-1] ^ odd_sum[-1]),
        )
        return score_pipeline, score, angle

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "harmonics", _HARMONIC, 1 << _COLUMN_BITS)
        candidate = self.o.payload
        is_multiplying = Signal()
        bin_index = Signal(range(_BIN_COUNT))
        has_multiplied = self._multiply_phases(m, is_multiplying, bin_index, write)
        with m.If(is_multiplying):
            m.d.sync += [bin_index.eq(bin_index + 1), is_multiplying.eq(~bin_index.all())]

        angle = Signal(range(ANGLE_COUNT))
        column = Signal(_COLUMN_BITS)
        is_fine = Signal()
        angles_remaining = Signal(range(ANGLE_COUNT // 2 // COARSE_STEP + 1))
        scores_remaining = Signal.like(angles_remaining)
        is_searching = Signal()
        score_pipeline, score, scored_angle = self._score_angles(
            m, is_searching, angle, column, read
        )
        with m.If(is_searching):
            m.d.sync += column.eq(column + 1)
            with m.If(column.all()):
                m.d.sync += [
                    angle.eq(angle + Mux(is_fine, 1, COARSE_STEP)),
                    angles_remaining.eq(angles_remaining - 1),
                    is_searching.eq(angles_remaining != 1),
                ]
        best_score = Signal.like(score, reset_less=True)
        with m.If(score_pipeline.valid):
            m.d.sync += scores_remaining.eq(scores_remaining - 1)
            with m.If(score > best_score):
                m.d.sync += [best_score.eq(score), candidate.angle.eq(scored_angle)]

        def start_search(first_angle: Value | int, count: int, fine: bool) -> None:
            m.d.sync += [
                angle.eq(first_angle),
                angles_remaining.eq(count),
                scores_remaining.eq(count),
                is_fine.eq(fine),
                is_searching.eq(1),
                best_score.eq(-1 << _SCORE_WIDTH),
            ]

        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(fires(self.i)):
                    m.d.sync += [candidate.eq(self.i.payload), is_multiplying.eq(1)]
                    m.next = "MULTIPLY"
            with m.State("MULTIPLY"), m.If(has_multiplied):
                start_search(0, ANGLE_COUNT // 2 // COARSE_STEP, fine=False)
                m.next = "COARSE"
            with m.State("COARSE"), m.If(~scores_remaining.any()):
                start_search(candidate.angle + FINE_OFFSETS.start, len(FINE_OFFSETS), fine=True)
                m.next = "FINE"
            with m.State("FINE"), m.If(~scores_remaining.any()):
                m.next = "OUTPUT"
            with m.State("OUTPUT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "IDLE"
        return m
