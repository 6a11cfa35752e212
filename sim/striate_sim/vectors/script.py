"""The transactions of a test: the testbench's commands, and the beats of each stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from amaranth import Value
from amaranth.lib import stream, wiring

from striate_hw.ports import FlatPorts, flatten_ports
from striate_model.registers import Register
from striate_model.video.synchroniser import Beat

from .packing import pack_values

RATE_SCALE = 256
"""A gap rate or a stall rate is a probability per cycle, in units of 1 / RATE_SCALE."""
GAP_RATE = 32
STALL_RATE = 48
DEFAULT_TIMEOUT_CYCLES = 5000
WORD_MASK = 0xFFFF_FFFF
_SIDEBAND_SIGNALS = ("tuser", "tlast")


class Opcode(IntEnum):
    """The first word of a command. `testbench.v.jinja` documents the three operands."""

    WRITE = 1
    READ = 2
    SET = 3
    AWAIT = 4
    SEND = 5
    EXPECT = 6
    DRAIN = 7
    DELAY = 8
    RESET = 9
    END = 10


class Command(NamedTuple):
    opcode: Opcode
    operands: tuple[int, int, int]
    comment: str


@dataclass
class StreamBeats:
    """The beats of the AXI4-Stream port whose signal names start with `prefix`."""

    prefix: str
    is_input: bool
    has_ready: bool
    payload_signals: list[str]
    """The signals that a beat concatenates, from its most significant bit."""
    width: int
    """The total width of `payload_signals`."""
    words: list[int] = field(default_factory=list)


class Script:
    """Records the transactions that test the exported core `top`.

    A port is given by its flat name or by its Amaranth value, and a stream by the prefix of its
    flat names or by its Amaranth interface. Values are converted by `pack_values`.

    Attributes
    ----------
    ports
        The members of the testbench's signals, by name.
    indexed_ports, streams
        The ports and streams that the commands use. A command refers to one by its index.
    frame_store, frame_store_port
        The neighbour from `connect_frame_store`, or None, and its port that the core drives.
    """

    def __init__(self, top: FlatPorts) -> None:
        self.top = top
        self.ports = dict(top.signature.members.items())
        self.commands: list[Command] = []
        self.indexed_ports: list[str] = []
        self.streams: dict[str, StreamBeats] = {}
        self.frame_store: FlatPorts | None = None
        self.frame_store_port = ""
        self._names_by_id: dict[int, str] = {}
        self._register_names(top.core, "")

    def _register_names(self, core: wiring.Component, prefix: str) -> None:
        for name, (_, value) in flatten_ports(core).items():
            self._names_by_id[id(value)] = prefix + name

    def connect_frame_store(self, store: wiring.Component, port_name: str) -> None:
        """Connect the core's `frame` to `port_name` of `store`, whose other ports become usable."""
        self.frame_store = FlatPorts(store)
        self.frame_store_port = port_name
        self._register_names(store, "store_")
        for name, member in self.frame_store.signature.members.items():
            if not name.startswith(("aclk", "aresetn", f"{port_name}_")):
                self.ports[f"store_{name}"] = member

    def _add_command(self, opcode: Opcode, *operands: int, comment: str = "") -> None:
        first, second, third = (*operands, 0, 0, 0)[:3]
        self.commands.append(Command(opcode, (first, second, third), comment))

    def _add_port_command(self, opcode: Opcode, port: Any, value: Any, *operands: int) -> None:
        if isinstance(port, str):
            name = port
        else:
            name = self._names_by_id[id(Value.cast(port))]
            value = pack_values(port.shape(), value)
        if name not in self.indexed_ports:
            self.indexed_ports.append(name)
        bits = int(value) % (1 << self.ports[name].shape)
        self._add_command(opcode, self.indexed_ports.index(name), bits, *operands, comment=name)

    def _get_stream(self, prefix: str) -> StreamBeats:
        if prefix not in self.streams:
            names = [f"{prefix}_{signal}" for signal in (*_SIDEBAND_SIGNALS, "tdata")]
            payload_signals = [name for name in names if name in self.ports]
            self.streams[prefix] = StreamBeats(
                prefix,
                is_input=self.ports[f"{prefix}_tvalid"].flow is wiring.In,
                has_ready=f"{prefix}_tready" in self.ports,
                payload_signals=payload_signals,
                width=sum(self.ports[name].shape for name in payload_signals),
            )
        return self.streams[prefix]

    def write_word(self, address: int, word: int, comment: str = "") -> None:
        """Write `word` at the byte `address` of `s_axi`."""
        self._add_command(Opcode.WRITE, address, word & WORD_MASK, comment=comment)

    def expect_word(
        self, address: int, word: int, mask: int = WORD_MASK, comment: str = ""
    ) -> None:
        """Read the byte `address` of `s_axi`, and compare the bits of `mask` with `word`."""
        self._add_command(Opcode.READ, address, word & mask, mask, comment=comment)

    def expect_register(self, register: Register, **fields: int) -> None:
        """Read `register` from `s_axi`, and compare only the given `fields`."""
        field_masks = {
            bit_field.name: (1 << bit_field.width) - 1 << offset
            for bit_field, offset in register.get_field_offsets().items()
        }
        word = register.pack_fields(**dict.fromkeys(field_masks, 0) | fields)
        mask = sum(field_masks[name] for name in fields)
        self.expect_word(register.address, int(word), mask, register.name)

    def set_port(self, port: Any, value: Any) -> None:
        """Drive an input with `value`. The command takes one cycle."""
        self._add_port_command(Opcode.SET, port, value)

    def pulse_port(self, port: Any) -> None:
        """Raise a one-bit input for one cycle."""
        self.set_port(port, 1)
        self.set_port(port, 0)

    def expect_port(self, port: Any, value: Any, timeout_cycles: int = 0) -> None:
        """Wait at most `timeout_cycles` for an output to equal `value`."""
        self._add_port_command(Opcode.AWAIT, port, value, timeout_cycles)

    def queue_beats(self, prefix: str, words: Iterable[int], pause_rate: int | None = None) -> None:
        """Queue `words` to be sent to an input stream, or expected from an output stream.

        `pause_rate` is the stream's gap rate or stall rate. The command does not wait.
        """
        beats = self._get_stream(prefix)
        new_words = [word % (1 << beats.width) for word in words]
        beats.words += new_words
        opcode = Opcode.SEND if beats.is_input else Opcode.EXPECT
        if pause_rate is None:
            pause_rate = GAP_RATE if beats.is_input else STALL_RATE * beats.has_ready
        index = list(self.streams).index(prefix)
        self._add_command(opcode, index, len(new_words), pause_rate, comment=prefix)

    def queue_items(
        self, port: stream.Interface, items: Any, pause_rate: int | None = None
    ) -> None:
        """Call `queue_beats` with `items` in row-major order, packed as the payload of `port`."""
        prefix = self._names_by_id[id(port.valid)].removesuffix("_tvalid")
        words = np.ravel(pack_values(port.payload.shape(), items)).tolist()
        self.queue_beats(prefix, words, pause_rate)

    def queue_video_beats(self, prefix: str, beats: Iterable[Beat]) -> None:
        """Call `queue_beats` for a stream that has `tuser` and `tlast`."""
        data_width = self.ports[f"{prefix}_tdata"].shape
        words = ((beat.tuser << 1 | beat.tlast) << data_width | beat.tdata for beat in beats)
        self.queue_beats(prefix, words)

    def drain_streams(
        self, timeout_cycles: int = DEFAULT_TIMEOUT_CYCLES, is_partial: bool = False
    ) -> None:
        """Wait for every queued beat, with at most `timeout_cycles` between transfers.

        If `is_partial`, wait only for the output beats, and ignore later ones until `reset_core`.
        """
        self._add_command(Opcode.DRAIN, timeout_cycles, is_partial)

    def reset_core(self) -> None:
        """Reset the core for one cycle, and discard the input beats that have not been sent."""
        self._add_command(Opcode.RESET)

    def wait_cycles(self, cycle_count: int) -> None:
        self._add_command(Opcode.DELAY, cycle_count)

    def load_table(self, table: stream.Interface, words: Any, word_count: int) -> None:
        """Write `word_count` words from address 0 through a port of `make_table_port`."""
        self.queue_items(table, {"address": np.arange(word_count), "data": words})
        self.drain_streams()

    def end_test(self) -> None:
        """Check that no further beat is output for 100 cycles, and report success."""
        self.drain_streams()
        self.wait_cycles(100)
        self._add_command(Opcode.END)
