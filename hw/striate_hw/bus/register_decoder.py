"""A decoder for a peripheral that has only registers."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import batched
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from striate_model.registers import Access, Register

from ..stream.delay import add_delay
from .axi_lite import make_word_bus_signature
from .register_file import decode_register, make_register_members

_GROUP_SIZE = 8
"""The number of registers among which one stage of the read multiplexer selects."""


class RegisterDecoder(wiring.Component):
    """Decodes accesses to `registers`, with no errors.

    An address that is not readable reads as 0. If a register's last field is signed, a read
    extends its sign. A write changes the register's member after 1 cycle.

    Parameters
    ----------
    registers : Sequence[Register]
        By increasing address.
    is_pipelined : bool
        Increases the latency of a read from 1 cycle to 3. The value is then that of the cycle
        after `read`.
    write_latency : int
        The cycles from `write` to `done`, in which the write's effects can reach other registers.
    reset_values : Mapping[str, Mapping[str, int]], optional
        The reset value of each field, by the register's name; otherwise 0. A read-only register
        that is not driven keeps that value.

    Members
    -------
    bus : In(make_word_bus_signature(...))
    one per register
        As in RegisterFile.
    """

    def __init__(
        self,
        registers: Sequence[Register],
        *,
        is_pipelined: bool = False,
        write_latency: int = 1,
        reset_values: Mapping[str, Mapping[str, int]] | None = None,
    ) -> None:
        self._registers = registers
        self._stage_latency = int(is_pipelined)
        self._write_latency = write_latency
        bus = make_word_bus_signature(registers[-1].address.bit_length())
        members = make_register_members(registers)
        for name, fields in (reset_values or {}).items():
            members[name] = members[name].flow(members[name].shape, init=fields)
        super().__init__({"bus": In(bus), **members})

    def _select_value(self, m: Module, register: Register) -> Value:
        """Return the value of `register` if the bus addresses it, and otherwise 0."""
        is_addressed = self.bus.address == register.address // 4
        is_selected = add_delay(m, is_addressed, self._stage_latency, f"{register.name}_selected")
        value = getattr(self, register.name).as_value()
        if register.fields[-1].signed:
            value = Cat(value, value[-1].replicate(len(self.bus.result) - len(value)))
        return Mux(is_selected, value, 0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus = self.bus
        for register in self._registers:
            decode_register(m, self, register, locked=Const(0))
        values = [
            self._select_value(m, register)
            for register in self._registers
            if register.access is not Access.WRITE
        ]
        is_reading = add_delay(m, bus.read, self._stage_latency, "is_reading")
        if self._stage_latency:
            groups = list(batched(values, _GROUP_SIZE, strict=False))
            values = [
                Signal.like(bus.result, reset_less=True, name=f"group_value_{index}")
                for index in range(len(groups))
            ]
            with m.If(is_reading):
                m.d.sync += [
                    value.eq(reduce(or_, group))
                    for value, group in zip(values, groups, strict=True)
                ]
            is_reading = add_delay(m, is_reading, 1)
        with m.If(is_reading):
            m.d.sync += bus.result.eq(reduce(or_, values))
        is_written = add_delay(m, bus.write, self._write_latency - 1, "is_written")
        m.d.sync += bus.done.eq(is_reading | is_written)
        return m
