"""A video core's registers and tables, and the transfer of its settings to the datapath."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from striate_model.registers import Register
from striate_model.video.core import VideoCore
from striate_model.video.registers import ADDRESS_WIDTH, CONTROL, COUNTERS, SETTING_ADDRESS, Table

from ..bus.axi_lite import BYTE_OFFSET_WIDTH, make_word_bus_signature
from ..bus.register_decoder import RegisterDecoder
from ..stream.delay import add_delay
from .datapath import SETTLING_CYCLES, make_setting_members
from .setting_table import SettingTable


def _match_table(address: Value, table: Table) -> Value:
    index_width = ceil_log2(table.length)
    assert table.address // 4 % (1 << index_width) == 0, f"{table.name} is not aligned"
    is_in_block = address[index_width:] == table.address // 4 >> index_width
    return is_in_block & (address[:index_width] < table.length)


class RegisterBank(wiring.Component):
    """Decodes the register map of a video core, and applies its settings between frames.

    A write changes a shadow copy. Unless `control.hold` is set, `start_enable` then falls, and once
    the datapath is empty, every setting is applied. That takes about SETTLING_CYCLES plus one cycle
    per entry of the longest table, during which a bus access waits. Otherwise the latency of an
    access is at most 7 cycles. A frame that is waiting starts before the next write takes effect,
    so continuous writes cannot block the video.

    These accesses return an error and change nothing: an unmapped address, a write to a read-only
    register, and a partial write to a table.

    Parameters
    ----------
    core : VideoCore

    Members
    -------
    bus : In(make_word_bus_signature(ADDRESS_WIDTH))
    start_enable : Out(1)
        A frame may start.
    is_drained : In(1)
        `start_enable` was low in the previous cycle, and no frame is starting or in progress.
    one per counter of COUNTERS : In
        The count.
    settings_changed, and one per setting register and table : Out
        See `make_setting_members`.
    """

    def __init__(self, core: VideoCore) -> None:
        self._core = core
        super().__init__(
            {
                "bus": In(make_word_bus_signature(ADDRESS_WIDTH)),
                "start_enable": Out(1),
                "is_drained": In(1),
                **{counter.name: In(counter.fields[0].width) for counter in COUNTERS},
                **{name: member.flip() for name, member in make_setting_members(core).items()},
            }
        )

    def _add_decoder(self, m: Module, name: str, registers: Sequence[Register]) -> RegisterDecoder:
        """Add a decoder that compares only the address bits in which `registers` differ."""
        all_values = self._core.reset_values
        reset_values = {register.name: all_values[register.name] for register in registers}
        decoder = RegisterDecoder(registers, is_pipelined=True, reset_values=reset_values)
        m.submodules[name] = decoder
        base = registers[0].address // 4
        mask = reduce(or_, (register.address // 4 ^ base for register in registers))
        address = add_delay(m, self.bus.address & mask, 1, f"{name}_address")
        m.d.comb += decoder.bus.address.eq(address | base & ~mask)
        return decoder

    def _add_fixed_registers(self, m: Module) -> RegisterDecoder:
        core = self._core
        registers = [register for register in core.registers if register.address < SETTING_ADDRESS]
        decoder = self._add_decoder(m, "fixed", registers)
        for counter in COUNTERS:
            m.d.comb += getattr(decoder, counter.name).count.eq(getattr(self, counter.name))
        return decoder

    def _add_setting_registers(self, m: Module, apply: Value) -> RegisterDecoder:
        """Add the shadow registers, which are copied to this component's outputs on `apply`."""
        decoder = self._add_decoder(m, "shadow", self._core.setting_registers)
        m.d.sync += self.settings_changed.eq(apply)
        for register in self._core.setting_registers:
            shadow = getattr(decoder, register.name).as_value()
            active = Signal(len(shadow), reset_less=True, name=f"{register.name}_active")
            m.d.comb += getattr(self, register.name).eq(active)
            with m.If(apply):
                m.d.sync += active.eq(shadow)
        return decoder

    def _add_table(self, m: Module, table: Table, apply: Value) -> SettingTable:
        component = SettingTable(table, self._core.default_settings.tables[table.name])
        m.submodules[f"{table.name}_shadow"] = component
        m.d.comb += [
            component.send.eq(apply),
            component.bus.address.eq(self.bus.address),
        ]
        wiring.connect(m, component.o, wiring.flipped(getattr(self, table.name)))
        return component

    def _decode_address(self, m: Module, is_write: Value) -> list[Value]:
        """Return whether the fixed registers, the settings and each table accept the access.

        The results are valid two cycles after the access starts.
        """
        core = self._core
        address = self.bus.address
        low_width = core.registers[-1].address.bit_length() - BYTE_OFFSET_WIDTH
        is_low = add_delay(m, ~address[low_width:].any(), 1, "is_low")
        is_whole_word = add_delay(m, self.bus.strobe.all(), 1, "is_whole_word")

        def match_registers(registers: Sequence[Register], name: str) -> Value:
            addresses = (register.address // 4 for register in registers)
            return is_low & add_delay(m, address[:low_width].matches(*addresses), 1, name)

        is_setting = match_registers(core.setting_registers, "is_setting")
        is_readable = match_registers(core.registers, "is_register") & ~is_setting
        hits = [Mux(is_write, match_registers([CONTROL], "is_control"), is_readable), is_setting]
        for table in core.tables:
            is_table = add_delay(m, _match_table(address, table), 1, f"is_{table.name}")
            hits.append(is_table & (is_whole_word | ~is_write))
        return [add_delay(m, hit, 1, f"is_target_{index}") for index, hit in enumerate(hits)]

    def _route_access(self, m: Module, start: Value, targets: list[wiring.PureInterface]) -> None:
        """On `start`, pass the access to one of `targets`, in the order of `_decode_address`."""
        bus = self.bus
        is_write = Signal()
        with m.If(bus.read | bus.write):
            m.d.sync += is_write.eq(bus.write)
        hits = self._decode_address(m, is_write)
        for target, is_hit in zip(targets, hits, strict=True):
            m.d.sync += [
                target.read.eq(start & is_hit & ~is_write),
                target.write.eq(start & is_hit & is_write),
            ]
            m.d.comb += [target.data.eq(bus.data), target.strobe.eq(bus.strobe)]

        is_rejected = add_delay(m, start & ~Cat(hits).any(), 1, "is_rejected")
        m.d.sync += [
            bus.done.eq(Cat(is_rejected, *(target.done for target in targets)).any()),
            bus.error.eq(is_rejected),
            bus.result.eq(reduce(or_, (Mux(target.done, target.result, 0) for target in targets))),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus = self.bus
        apply = Signal()
        start_access = Signal()
        has_request = Signal()
        is_pending = Signal()
        needs_update = Signal()
        can_apply = Signal()
        settling_timer = Signal(range(SETTLING_CYCLES))
        fixed = self._add_fixed_registers(m)
        shadow = self._add_setting_registers(m, apply)
        tables = [self._add_table(m, table, apply) for table in self._core.tables]
        setting_buses = [shadow.bus, *(table.bus for table in tables)]
        self._route_access(m, start_access, [fixed.bus, *setting_buses])

        m.d.comb += fixed.status.pending.eq(is_pending)
        # These two flags reflect a write by the time that the state returns to IDLE.
        m.d.sync += [
            needs_update.eq(is_pending & ~fixed.control.hold),
            can_apply.eq(needs_update & self.is_drained & ~self.start_enable),
        ]
        m.d.sync += [apply.eq(0), start_access.eq(0), self.start_enable.eq(0)]
        with m.If(bus.read | bus.write):
            m.d.sync += has_request.eq(1)
        with m.If(start_access):
            m.d.sync += has_request.eq(0)
        with m.If(Cat(target.write for target in setting_buses).any()):
            m.d.sync += is_pending.eq(1)

        with m.FSM() as fsm:
            with m.State("APPLY"):
                m.d.sync += [apply.eq(1), is_pending.eq(0)]
                m.next = "SETTLE"
            with m.State("SETTLE"):
                with m.If(settling_timer == SETTLING_CYCLES - 1):
                    m.next = "IDLE"
            with m.State("IDLE"):
                m.d.sync += self.start_enable.eq(~needs_update)
                with m.If(can_apply):
                    m.next = "APPLY"
                with m.Elif(has_request):
                    m.d.sync += start_access.eq(1)
                    m.next = "ACCESS"
            with m.State("ACCESS"):
                m.d.sync += self.start_enable.eq(~needs_update)
                with m.If(bus.done):
                    m.next = "IDLE"

        is_busy = Cat(apply, ~fsm.ongoing("SETTLE"), *(table.busy for table in tables)).any()
        m.d.sync += settling_timer.eq(Mux(is_busy, 0, settling_timer + 1))
        return m
