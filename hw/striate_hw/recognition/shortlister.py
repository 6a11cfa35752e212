"""The shortlister. `striate_model.recognition.shortlist` explains the cost."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.recognition.normalisation import NO_CHROMA
from striate_model.recognition.shortlist import (
    CHROMA_WEIGHT,
    COLOUR_COST_SHIFT,
    DISTANCE_FRACTION,
    LUMA_WEIGHT,
    MAX_COLOUR_DISTANCE,
    MAX_LUMA_DIFFERENCE,
    SHORTLIST_LENGTH,
)

from ..dsp.arithmetic import multiply_constant, select_minimum
from ..memory.lookup import make_lookup_port, serve_lookup
from ..memory.ram import add_ram, connect_table, make_table_port
from ..pathway.memory import OVERLAP_SHAPE
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .normaliser import COLOUR_LAYOUT

_RECORD = data.StructLayout({"cost": 31, "colour_distance": DISTANCE_FRACTION})
"""An entry's `cost`, with OVERLAP_FRACTION fraction bits, and its `colour_distance`."""


def make_candidate_layout(entry_count: int) -> data.StructLayout:
    """Return the layout of a shortlisted entry.

    `entry` is its index, `overlap` and `colour_distance` compare it with the query, and `is_last`
    ends the shortlist. The RotationEstimator sets `angle`, in steps of 1 / ANGLE_COUNT clockwise.
    """
    return data.StructLayout(
        {
            "entry": range(entry_count),
            "overlap": OVERLAP_SHAPE,
            "colour_distance": DISTANCE_FRACTION,
            "is_last": 1,
            "angle": 8,
        }
    )


class Shortlister(wiring.Component):
    """Computes each entry's cost, and outputs up to SHORTLIST_LENGTH entries, lowest cost first.

    It accepts one score per cycle, and stores the cost after COST_LATENCY cycles. Each candidate
    then needs one scan of the costs, so its latency is `entries` plus about 5 cycles. It uses no
    multipliers.

    Parameters
    ----------
    entry_count : int
        The capacity of `colours`, in entries.

    Members
    -------
    colours : In(make_table_port(COLOUR_LAYOUT, entry_count))
        Writes each entry's colour.
    colour : In(COLOUR_LAYOUT)
        The query's colour. It must be constant while scores are in flight.
    scores : In(make_valid_only_stream(...))
        Each `entry` and its `overlap`, from the associative memory.
    entries : In(range(entry_count + 1))
        The number of entries in use. It must be constant from `start` until the last candidate.
    start : In(1)
        A pulse starts the shortlist. Raise it at least COST_LATENCY cycles after the last score,
        and only if `entries` is not 0.
    o : Out(stream.Signature(make_candidate_layout(entry_count)))
        The candidates. The lower index wins a tie.
    costs : In(make_lookup_port(entry_count))
        Reads an entry's cost while no shortlist is in progress.
    """

    COST_LATENCY = 9

    def __init__(self, entry_count: int) -> None:
        self._entry_count = entry_count
        score = data.StructLayout({"entry": range(entry_count), "overlap": OVERLAP_SHAPE})
        super().__init__(
            {
                "colours": In(make_table_port(COLOUR_LAYOUT, entry_count)),
                "colour": In(COLOUR_LAYOUT),
                "scores": In(make_valid_only_stream(score)),
                "entries": In(range(entry_count + 1)),
                "start": In(1),
                "o": Out(stream.Signature(make_candidate_layout(entry_count))),
                "costs": In(make_lookup_port(entry_count)),
            }
        )

    def _compute_record(self, m: Module) -> tuple[Value, Value, Value]:
        """Return a valid flag, an entry, and its _RECORD."""
        write, read = add_ram(m, "colours", COLOUR_LAYOUT, self._entry_count)
        connect_table(m, write, self.colours)
        score = self.scores.payload
        pipeline = Pipeline(m, self.scores.valid, "cost")
        colour = pipeline.read_ram(read, score.entry, "entry_colour")
        differences = pipeline.add_stage(
            difference=[colour[name] - self.colour[name] for name, _ in COLOUR_LAYOUT]
        )
        has_chroma = (colour.blue != NO_CHROMA) & (self.colour.blue != NO_CHROMA)
        blue, red, luma, relative_luma = pipeline.add_stage(
            magnitude=[abs(difference)[:8] for difference in differences]
        )
        chroma, luma = pipeline.add_stage(
            chroma=Mux(pipeline.align_from(2, has_chroma, "has_chroma"), blue + red, 0),
            luma=select_minimum(luma, relative_luma << 1),
        )
        chroma, luma = pipeline.add_stage(
            chroma=multiply_constant(chroma, CHROMA_WEIGHT),
            luma=multiply_constant(select_minimum(luma, MAX_LUMA_DIFFERENCE), LUMA_WEIGHT),
        )
        total = chroma + luma
        distance, signature_cost = pipeline.add_stage(
            colour_distance=Mux(total[DISTANCE_FRACTION:].any(), MAX_COLOUR_DISTANCE, total),
            signature_cost=(1 << OVERLAP_FRACTION)
            - pipeline.align_from(0, score.overlap, "overlap"),
        )
        distance = distance[:DISTANCE_FRACTION]
        cost = signature_cost + (distance << COLOUR_COST_SHIFT)
        record = pipeline.add_stage(record=Cat(cost[: _RECORD["cost"].width], distance))
        assert pipeline.latency + 1 == self.COST_LATENCY
        return pipeline.valid, pipeline.align_from(0, score.entry, "scored_entry"), record

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "records", _RECORD, self._entry_count)
        is_scored, scored_entry, record = self._compute_record(m)
        m.d.comb += [write.en.eq(is_scored), write.addr.eq(scored_entry), write.data.eq(record)]

        # A key is the cost and then the index, so no two are equal.
        is_scanning = Signal()
        index = Signal.like(self.o.payload.entry)
        rank = Signal(range(SHORTLIST_LENGTH + 1))
        previous_key = Signal(len(index) + _RECORD["cost"].width, reset_less=True)
        best_key = Signal.like(previous_key, reset_less=True)
        best_distance = Signal(DISTANCE_FRACTION, reset_less=True)
        is_last_index = index + 1 == self.entries
        serve_lookup(m, self.costs, read, lambda record: record.cost)
        with m.If(is_scanning):
            m.d.comb += [read.addr.eq(index), read.en.eq(1)]
        scan = Pipeline(m, is_scanning, "scan")
        entry, is_last = scan.add_stage(entry=index, is_last=is_last_index)
        record, entry, is_last = scan.add_stage(record=read.data, entry=entry, is_last=is_last)
        key = Cat(entry, record.cost)
        key, distance, is_eligible, is_last = scan.add_stage(
            key=key,
            distance=record.colour_distance,
            is_eligible=~rank.any() | (key > previous_key),
            is_last=is_last,
        )
        with m.If(scan.valid & is_eligible & (key < best_key)):
            m.d.sync += [best_key.eq(key), best_distance.eq(distance)]

        candidate = self.o.payload
        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += rank.eq(0)
                m.next = "PREPARE"
            with m.State("PREPARE"):
                m.d.sync += [best_key.eq(-1), index.eq(0), is_scanning.eq(1)]
                m.next = "SCAN"
            with m.State("SCAN"):
                m.d.sync += index.eq(index + 1)
                with m.If(is_last_index):
                    m.d.sync += is_scanning.eq(0)
                with m.If(scan.valid & is_last):
                    m.d.sync += rank.eq(rank + 1)
                    m.next = "SELECT"
            with m.State("SELECT"):
                signature_cost = best_key[len(index) :] - (best_distance << COLOUR_COST_SHIFT)
                m.d.sync += [
                    previous_key.eq(best_key),
                    candidate.entry.eq(best_key),
                    candidate.overlap.eq((1 << OVERLAP_FRACTION) - signature_cost),
                    candidate.colour_distance.eq(best_distance),
                    candidate.is_last.eq((rank == self.entries) | (rank == SHORTLIST_LENGTH)),
                ]
                m.next = "OUTPUT"
            with m.State("OUTPUT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready & candidate.is_last):
                    m.next = "IDLE"
                with m.Elif(self.o.ready):
                    m.next = "PREPARE"
        return m
