"""The accept or reject decision. The model is `striate_model.recognition.decision`."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.decision import (
    MAX_DISTANCE,
    RATIO_FRACTION,
    SCALE_FRACTION,
    SCALE_WIDTH,
)
from striate_model.recognition.shortlist import DISTANCE_FRACTION, SHORTLIST_LENGTH
from striate_model.recognition.verification import CENTRAL_ENERGY_FLOOR
from striate_model.registers import CANDIDATE, DECISION_RULE, LIMIT

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import select_minimum
from ..dsp.bit_serial import SerialDivider, SerialMultiplier, SerialOperation, add_serial_states
from ..memory.lookup import make_lookup_port, serve_lookup
from ..memory.ram import add_ram, connect_table, make_table_port
from ..pathway.memory import OVERLAP_SHAPE
from ..stream.buffers import make_valid_only_stream
from .block_matcher import MISMATCHES
from .normaliser import RADIUS_WIDTH
from .shortlister import make_candidate_layout

RULE = data.StructLayout(
    {**make_register_layout(DECISION_RULE).members, "min_overlap": OVERLAP_SHAPE}
)
"""The fields of the register `decision_rule`, and `min_overlap`, which applies if `by_overlap`."""
DECISION = data.StructLayout(
    {
        "is_accepted": 1,
        "entry": 8,
        "angle": 8,
        "scale": SCALE_WIDTH,
        "distance": DISTANCE_FRACTION,
        "max_distance": DISTANCE_FRACTION,
        "overlap": OVERLAP_SHAPE,
    }
)
"""The fields of the model's `Decision`, and the signature `overlap` of the nearest entry."""
_LIMIT = make_register_layout(LIMIT)
_RECORD = make_register_layout(CANDIDATE)


def _clamp_unsigned(value: Value, width: int) -> Value:
    return Mux(value[width:].any(), -1, value)[:width]


class Decider(wiring.Component):
    """Finds the nearest candidate and the nearest of another label, and applies the thresholds.

    The arithmetic is bit-serial, with no multipliers. Each candidate takes about 80 cycles, and the
    latency from the last candidate to `done` is about 50 cycles more. The tables, `rule` and the
    query's properties must be constant from the first candidate until `done`.

    Parameters
    ----------
    entry_count : int
        The number of rows in `limits` and `radii`.

    Members
    -------
    limits : In(make_table_port(LIMIT, entry_count))
        Writes each entry's label and maximum accepted distances.
    radii : In(make_table_port(RADIUS_WIDTH, entry_count))
        Writes each entry's RMS radius, with GRID_FRACTION fraction bits.
    rule : In(RULE)
        The thresholds that do not depend on the entry.
    radius : In(RADIUS_WIDTH)
        The query's RMS radius, in the format of `radii`.
    is_blank : In(1)
        The query has no object, and is rejected.
    is_grey : In(1)
        The query has no chroma, which selects each entry's `max_grey_distance`.
    clear : In(1)
        A pulse starts a query, and resets `decision` to a rejection.
    i : In(make_valid_only_stream(...))
        A `candidate` and its `mismatches`. The payload must hold until the next item.
    decision : Out(DECISION)
        Valid from `done` until `clear`.
    done : Out(1)
        Pulses after the candidate with `is_last` has been processed.
    candidates : In(make_lookup_port(SHORTLIST_LENGTH))
        Reads each candidate's CANDIDATE word, in the order of the shortlist.
    """

    def __init__(self, entry_count: int) -> None:
        self._entry_count = entry_count
        item = {"candidate": make_candidate_layout(entry_count), "mismatches": MISMATCHES}
        super().__init__(
            {
                "limits": In(make_table_port(_LIMIT, entry_count)),
                "radii": In(make_table_port(RADIUS_WIDTH, entry_count)),
                "rule": In(RULE),
                "radius": In(RADIUS_WIDTH),
                "is_blank": In(1),
                "is_grey": In(1),
                "clear": In(1),
                "i": In(make_valid_only_stream(data.StructLayout(item))),
                "decision": Out(DECISION),
                "done": Out(1),
                "candidates": In(make_lookup_port(SHORTLIST_LENGTH)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        candidate, mismatches = self.i.payload.candidate, self.i.payload.mismatches
        decision = self.decision
        m.submodules.divider = divider = SerialDivider(RADIUS_WIDTH + SCALE_FRACTION, RADIUS_WIDTH)
        m.submodules.multiplier = multiplier = SerialMultiplier(
            DISTANCE_FRACTION, RATIO_FRACTION + 1
        )
        limit_write, limit_read = add_ram(m, "limits", _LIMIT, self._entry_count)
        radius_write, radius_read = add_ram(m, "radii", RADIUS_WIDTH, self._entry_count)
        record_write, record_read = add_ram(m, "records", _RECORD, SHORTLIST_LENGTH)
        connect_table(m, limit_write, self.limits)
        connect_table(m, radius_write, self.radii)
        serve_lookup(m, self.candidates, record_read)

        rank = Signal(range(SHORTLIST_LENGTH))
        whole_ratio = Signal(DISTANCE_FRACTION, reset_less=True)
        central_ratio = Signal(DISTANCE_FRACTION, reset_less=True)
        excess = Signal(DISTANCE_FRACTION, reset_less=True)
        penalty = Signal(DISTANCE_FRACTION, reset_less=True)
        subtotal = Signal(DISTANCE_FRACTION + 2, reset_less=True)
        distance = Signal(DISTANCE_FRACTION, reset_less=True)
        runner_up_distance = Signal(DISTANCE_FRACTION, reset_less=True)
        nearest_limit = Signal(_LIMIT, reset_less=True)
        entry_radius = Signal(RADIUS_WIDTH, reset_less=True)
        entry_limit = Signal(DISTANCE_FRACTION, reset_less=True)
        has_other_label = Signal()
        has_enough_overlap = Signal()
        m.d.comb += [
            limit_read.addr.eq(candidate.entry),
            radius_read.addr.eq(decision.entry),
            record_write.addr.eq(rank),
            record_write.data.entry.eq(candidate.entry),
            record_write.data.angle.eq(candidate.angle),
            record_write.data.distance.eq(distance),
        ]
        m.d.sync += [
            has_other_label.eq(rank.any() & (limit_read.data.label_id != nearest_limit.label_id)),
            has_enough_overlap.eq(decision.overlap >= self.rule.min_overlap),
            # A radius of 0 becomes 1, because it is a divisor.
            entry_radius.eq(
                Cat(radius_read.data[0] | ~radius_read.data.any(), radius_read.data[1:])
            ),
            entry_limit.eq(
                Mux(self.is_grey, nearest_limit.max_grey_distance, nearest_limit.max_distance)
            ),
            self.done.eq(0),
        ]

        def divide_mismatch(mismatch: data.View, floor: int, ratio: Value) -> SerialOperation:
            return (
                divider,
                mismatch.difference << DISTANCE_FRACTION,
                mismatch.energy + floor,
                lambda quotient: ratio.eq(_clamp_unsigned(quotient, DISTANCE_FRACTION)),
            )

        ratio_operations = [
            divide_mismatch(mismatches.whole, 1, whole_ratio),
            divide_mismatch(mismatches.central, CENTRAL_ENERGY_FLOOR, central_ratio),
        ]
        final_operations: list[SerialOperation] = [
            (
                multiplier,
                runner_up_distance,
                self.rule.max_ratio,
                lambda product: decision.max_distance.eq(
                    select_minimum(product[RATIO_FRACTION:], entry_limit)
                ),
            ),
            (
                divider,
                self.radius << SCALE_FRACTION,
                entry_radius,
                lambda quotient: decision.scale.eq(_clamp_unsigned(quotient, SCALE_WIDTH)),
            ),
        ]
        with m.FSM():
            with m.State("IDLE"), m.If(self.i.valid):
                m.next = "DIVIDE"
            add_serial_states(m, "DIVIDE", ratio_operations, "EXCESS")
            # The next three states compute the model's `combine_distances`.
            with m.State("EXCESS"):
                m.d.sync += excess.eq(
                    Mux(central_ratio > whole_ratio, central_ratio - whole_ratio, 0)
                )
                m.next = "PENALTY"
            with m.State("PENALTY"):
                m.d.sync += penalty.eq(Mux(excess > whole_ratio[1:], excess - whole_ratio[1:], 0))
                m.d.sync += subtotal.eq(whole_ratio + excess[1:] + candidate.colour_distance)
                m.next = "COMBINE"
            with m.State("COMBINE"):
                m.d.sync += distance.eq(
                    _clamp_unsigned(subtotal + (penalty << 2), DISTANCE_FRACTION)
                )
                m.next = "RANK"
            with m.State("RANK"):
                m.d.comb += record_write.en.eq(1)
                m.d.sync += rank.eq(rank + 1)
                with m.If(~rank.any() | (distance < decision.distance)):
                    m.d.sync += [
                        decision.entry.eq(candidate.entry),
                        decision.angle.eq(candidate.angle),
                        decision.overlap.eq(candidate.overlap),
                        decision.distance.eq(distance),
                        nearest_limit.eq(limit_read.data),
                    ]
                    with m.If(has_other_label):
                        m.d.sync += runner_up_distance.eq(decision.distance)
                with m.Elif(has_other_label & (distance < runner_up_distance)):
                    m.d.sync += runner_up_distance.eq(distance)
                with m.If(candidate.is_last):
                    m.next = "FINISH"
                with m.Else():
                    m.next = "IDLE"
            add_serial_states(m, "FINISH", final_operations, "DECIDE")
            with m.State("DECIDE"):
                is_near = decision.distance <= decision.max_distance
                is_accepted = Mux(self.rule.by_overlap, has_enough_overlap, is_near)
                m.d.sync += [decision.is_accepted.eq(is_accepted & ~self.is_blank), self.done.eq(1)]
                m.next = "IDLE"
        with m.If(self.clear):
            m.d.sync += [decision.eq(0), rank.eq(0), runner_up_distance.eq(MAX_DISTANCE)]
        return m
