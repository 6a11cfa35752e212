"""The transfer of anchors from the SDRAM into a double buffer."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.detection.descriptor import HARMONIC_COUNT
from striate_model.detection.matcher import ANCHOR_WORDS, MAX_ANCHORS
from striate_model.detection.words import ANCHOR_HEADER

from ..bus.register_file import make_register_layout
from ..camera.memory_ports import MAX_TRANSFER_WORDS, READ_PORT, WORD_ADDRESS
from ..dsp.arithmetic import multiply_constant
from ..memory.ram import add_ram
from ..stream.buffers import fires, make_valid_only_stream
from ..stream.pipeline import Pipeline
from .descriptor_store import COMPLEX_VALUE, PACKED_ROW, pack_value

BANK_COUNT = 2
HEADER = make_register_layout(ANCHOR_HEADER)
DEFAULT_COMMAND_WORDS = (MAX_TRANSFER_WORDS + 1) // 2
_WORD_BITS = 32
_WORD = data.ArrayLayout(COMPLEX_VALUE, _WORD_BITS // COMPLEX_VALUE.size)
_VALUE_WORDS = ANCHOR_WORDS - 1


class AnchorReader(wiring.Component):
    """Reads a job's anchors in order, and writes them to two banks of LUT RAM alternately.

    It accepts one word per cycle. Each anchor waits until its bank has been released. The banks
    continue to alternate from one job to the next.

    Parameters
    ----------
    command_words : int
        The length of the longest command, a power of two.

    Members
    -------
    start : In(1)
    source : In(WORD_ADDRESS)
    anchor_count : In(range(MAX_ANCHORS + 1))
        `start` samples both.
    busy : Out(1)
        High from the cycle after `start` until every anchor has been released.
    memory : Out(READ_PORT)
    can_accept_header : In(1)
        The next anchor may begin. It must stay high until `header.valid`.
    header : Out(make_valid_only_stream(HEADER))
        Precedes the anchor's values. The payload is constant until the next header.
    is_loaded : Out(BANK_COUNT)
        A bit for each bank that holds a complete anchor.
    release : In(BANK_COUNT)
        A pulse on a bit frees that bank.
    row_read : In(1)
    row_bank : In(range(BANK_COUNT))
    row_harmonic : In(range(HARMONIC_COUNT))
    row : Out(PACKED_ROW)
        The selected row, with a latency of ROW_LATENCY. The imaginary parts are the `low` fields.
    """

    ROW_LATENCY = 1

    def __init__(self, command_words: int = DEFAULT_COMMAND_WORDS) -> None:
        self._command_bits = exact_log2(command_words)
        super().__init__(
            {
                "start": In(1),
                "source": In(WORD_ADDRESS),
                "anchor_count": In(range(MAX_ANCHORS + 1)),
                "busy": Out(1),
                "memory": Out(READ_PORT),
                "can_accept_header": In(1),
                "header": Out(make_valid_only_stream(HEADER)),
                "is_loaded": Out(BANK_COUNT),
                "release": In(BANK_COUNT),
                "row_read": In(1),
                "row_bank": In(range(BANK_COUNT)),
                "row_harmonic": In(range(HARMONIC_COUNT)),
                "row": Out(PACKED_ROW),
            }
        )

    def _add_commands(self, m: Module) -> None:
        """Request the job's words, which can exceed the length of one command."""
        command = self.memory.command
        words_remaining = Signal(range(MAX_ANCHORS * ANCHOR_WORDS + 1))
        full_command_count = words_remaining[self._command_bits :]
        last_word_count = words_remaining[: self._command_bits]
        command_words = 1 << self._command_bits

        with m.If(self.start):
            m.d.sync += [
                command.payload.address.eq(self.source),
                words_remaining.eq(multiply_constant(self.anchor_count, ANCHOR_WORDS)),
            ]
        with m.Elif(command.valid):
            with m.If(command.ready):
                m.d.sync += [
                    command.valid.eq(0),
                    command.payload.address.eq(command.payload.address + command_words),
                ]
        with m.Elif(full_command_count.any()):
            m.d.sync += [
                command.valid.eq(1),
                command.payload.word_count.eq(command_words),
                full_command_count.eq(full_command_count - 1),
            ]
        with m.Else():
            m.d.sync += [
                command.valid.eq(last_word_count.any()),
                command.payload.word_count.eq(last_word_count),
                last_word_count.eq(0),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words = self.memory.data
        anchors_remaining = Signal.like(self.anchor_count)
        bank = Signal(range(BANK_COUNT))
        word_index = Signal(range(_VALUE_WORDS))
        is_value_accepted = Signal()
        completed_banks = Signal(BANK_COUNT)
        self._add_commands(m)

        m.d.sync += [
            self.header.valid.eq(0),
            completed_banks.eq(0),
            self.is_loaded.eq((self.is_loaded | completed_banks) & ~self.release),
        ]
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += anchors_remaining.eq(self.anchor_count)
                m.next = "CHECK_COUNT"

            with m.State("CHECK_COUNT"):
                m.d.sync += anchors_remaining.eq(anchors_remaining - 1)
                with m.If(anchors_remaining.any()):
                    m.next = "WAIT_FOR_BANK"
                with m.Else():
                    m.next = "IDLE"

            with m.State("WAIT_FOR_BANK"):
                is_bank_free = ~self.is_loaded.bit_select(bank, 1)
                with m.If(is_bank_free & self.can_accept_header):
                    m.d.sync += words.ready.eq(1)
                    m.next = "HEADER"

            with m.State("HEADER"), m.If(words.valid):
                m.d.sync += [
                    self.header.valid.eq(1),
                    self.header.payload.eq(words.payload),
                ]
                m.next = "VALUES"

            with m.State("VALUES"), m.If(fires(words)):
                m.d.comb += is_value_accepted.eq(1)
                m.d.sync += word_index.eq(word_index + 1)
                with m.If(word_index == _VALUE_WORDS - 1):
                    m.d.sync += [
                        words.ready.eq(0),
                        completed_banks.eq(1 << bank),
                        bank.eq(~bank),
                    ]
                    m.next = "CHECK_COUNT"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") | self.is_loaded.any())

        write, read = add_ram(m, "banks", PACKED_ROW, BANK_COUNT * HARMONIC_COUNT, _WORD.length)
        words_per_row = len(write.en)
        column_bits = exact_log2(words_per_row)
        pipeline = Pipeline(m, is_value_accepted)
        address, packed_word = pipeline.add_stage(
            address=Cat(word_index[column_bits:], bank),
            packed_word=Cat(pack_value(value.imag, value.real) for value in _WORD(words.payload)),
        )
        m.d.sync += write.en.eq(Mux(is_value_accepted, 1 << word_index[:column_bits], 0))
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(packed_word.replicate(words_per_row)),
            read.en.eq(self.row_read),
            read.addr.eq(Cat(self.row_harmonic, self.row_bank)),
            self.row.eq(read.data),
        ]
        return m
