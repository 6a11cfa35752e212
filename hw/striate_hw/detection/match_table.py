"""The table of each descriptor's best matches."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.matcher import MATCHES_PER_DESCRIPTOR, MAX_DESCRIPTORS
from striate_model.detection.words import MATCH

from ..bus.register_file import make_register_layout
from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline

MATCH_WORD = make_register_layout(MATCH)
CANDIDATE = data.StructLayout({"descriptor": range(MAX_DESCRIPTORS), "match": MATCH_WORD})
_ADDRESS = data.StructLayout(
    {"rank": range(MATCHES_PER_DESCRIPTOR), "descriptor": range(MAX_DESCRIPTORS)}
)


class MatchTable(wiring.Component):
    """Keeps the MATCHES_PER_DESCRIPTOR largest words of each descriptor, in one block RAM.

    Members
    -------
    clear : In(1)
        Sets every word to 0, at one address per cycle. The table is undefined until then.
    is_clearing : Out(1)
        High from the cycle after `clear`. No candidate may arrive while it is high.
    i : In(make_valid_only_stream(CANDIDATE))
        At most one in 8 cycles. Each descriptor's candidates must be in the order of their anchors.
    busy : Out(1)
        The table is being cleared, or a candidate of an earlier cycle is being inserted.
    descriptor : In(range(MAX_DESCRIPTORS))
    rank : In(range(MATCHES_PER_DESCRIPTOR))
    match : Out(MATCH_WORD)
        The selected word, with a latency of READ_LATENCY, if `busy` is low.
    """

    READ_LATENCY = 3

    def __init__(self) -> None:
        super().__init__(
            {
                "clear": In(1),
                "is_clearing": Out(1),
                "i": In(make_valid_only_stream(CANDIDATE)),
                "busy": Out(1),
                "descriptor": In(range(MAX_DESCRIPTORS)),
                "rank": In(range(MATCHES_PER_DESCRIPTOR)),
                "match": Out(MATCH_WORD),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "matches", MATCH_WORD.size, 1 << _ADDRESS.size)
        candidate = Signal(CANDIDATE, reset_less=True)
        read_address = Signal(_ADDRESS, reset_less=True)
        is_scanning = Signal()
        stored = Signal(MATCH_WORD.size, reset_less=True)
        is_displacing = Signal()  # the candidate has replaced the word of a lower rank index
        displaced = Signal(MATCH_WORD.size, reset_less=True)

        with m.If(self.i.valid):
            m.d.sync += [
                candidate.eq(self.i.payload),
                read_address.descriptor.eq(self.i.payload.descriptor),
                read_address.rank.eq(0),
                is_scanning.eq(1),
            ]
        with m.Elif(is_scanning):
            m.d.sync += [
                read_address.rank.eq(read_address.rank + 1),
                is_scanning.eq(read_address.rank != MATCHES_PER_DESCRIPTOR - 1),
            ]
        with m.Else():
            m.d.sync += read_address.eq(Cat(self.rank, self.descriptor))
        m.d.sync += stored.eq(read.data)
        m.d.comb += [
            read.addr.eq(read_address),
            self.match.eq(stored),
        ]

        pipeline = Pipeline(m, is_scanning)
        rank = read_address.rank
        for _ in range(self.READ_LATENCY - 1):
            rank = pipeline.add_stage(rank=rank)
        # The candidate has the largest anchor so far, so it wins if the other fields are equal.
        anchor_bits = MATCH_WORD["anchor"].width
        word = candidate.match.as_value()
        rank, is_better, previous = pipeline.add_stage(
            rank=rank, is_better=word[anchor_bits:] >= stored[anchor_bits:], previous=stored
        )
        m.d.sync += is_displacing.eq(pipeline.valid & is_better)
        with m.If(pipeline.valid):
            m.d.sync += displaced.eq(previous)

        with m.If(self.clear | self.is_clearing):
            is_last_address = self.is_clearing & write.addr.all()
            m.d.sync += [
                self.is_clearing.eq(~is_last_address),
                write.en.eq(~is_last_address),
                write.addr.eq(Mux(self.is_clearing, write.addr + 1, 0)),
                write.data.eq(0),
            ]
        with m.Else():
            m.d.sync += [
                write.en.eq(pipeline.valid & is_better),
                write.addr.eq(Cat(rank, candidate.descriptor)),
                write.data.eq(Mux(is_displacing, displaced, word)),
            ]

        # An insertion's last write is in the cycle after `pipeline.valid` falls.
        is_last_rank = pipeline.valid & (rank == MATCHES_PER_DESCRIPTOR - 1)
        is_inserting = Signal()
        m.d.sync += is_inserting.eq(self.i.valid | is_inserting & ~is_last_rank)
        m.d.comb += self.busy.eq(is_inserting | write.en)
        return m
