"""A builder for pipelines, which adds one register stage at a time."""

from collections.abc import Sequence
from typing import Any

from amaranth import C, Module, Signal, Value, ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out

from ..platform import SynthesisPlatform
from .delay import add_delay


class _SimulationEnable(wiring.Component):
    """A clock enable that exists only in simulation, which can then skip idle stages.

    In synthesis, an enable for thousands of registers would be the slowest net, and would keep the
    router from converging.

    Members
    -------
    valid : In(1)
        The stage's input is valid.
    enable : Out(1)
        `valid` in simulation, with no latency; constant 1 on a SynthesisPlatform.
    """

    def __init__(self) -> None:
        super().__init__({"valid": In(1), "enable": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.enable.eq(1 if isinstance(platform, SynthesisPlatform) else self.valid)
        return m


class Pipeline:
    """Adds register stages to a module, and tracks their `valid` bit and total `latency`.

    A stage loads only when its input is valid, which saves power and simulation time. In waveforms,
    the register for `x` in stage N is `x_qN`, and the stage's valid bit is `name_valid_qN`.

    Parameters
    ----------
    m : Module
    valid : Value
        High in each cycle in which an item enters.
    name : str
        Distinguishes the valid bits of several pipelines in one module.
    advance : Value, optional
        Every stage holds while this is low. Without it the pipeline never stalls, so the producer
        must reserve space for each result first; see `CreditFifo`.
    omit_enables : bool
        In synthesis, every stage loads in every cycle. The contents of an idle stage are then
        undefined.
    reset_less : bool
        The valid bits have no reset, so `valid` must stay low for `latency` cycles to clear them.
    """

    def __init__(
        self,
        m: Module,
        valid: Value,
        name: str = "",
        *,
        advance: Value | None = None,
        omit_enables: bool = False,
        reset_less: bool = False,
    ) -> None:
        self._m = m
        self._valid_name = f"{name}_valid" if name else "valid"
        self._omit_enables = omit_enables
        self._reset_less = reset_less
        self.advance = C(1) if advance is None else advance
        self.valid = valid
        self.latency = 0

    @classmethod
    def with_backpressure(cls, m: Module, valid: Value, output: stream.Interface) -> Pipeline:
        """Return a pipeline that stalls as a whole while `output` is stalled. Keep it short."""
        return cls(m, valid, advance=output.ready | ~output.valid)

    def add_stage(self, **values: Any) -> Any:
        """Register each keyword's value, which may be a nested list or dict of values.

        Returns the registers in the same structure: a list in keyword order, or the only item.
        """
        suffix = f"_q{self.latency + 1}"
        enable = self.valid
        if self._omit_enables and values:
            gate = _SimulationEnable()
            self._m.submodules[f"{self._valid_name}{suffix}_enable"] = gate
            self._m.d.comb += gate.valid.eq(self.valid)
            enable = gate.enable
        with self._m.If(enable & self.advance):
            registers = [self._add_register(value, name, suffix) for name, value in values.items()]
        valid = Signal(name=self._valid_name + suffix, reset_less=self._reset_less)
        with self._m.If(self.advance):
            self._m.d.sync += valid.eq(self.valid)
        self.valid = valid
        self.latency += 1
        return registers[0] if len(registers) == 1 else registers

    def _add_register(self, value: Any, name: str, suffix: str) -> Any:
        if isinstance(value, list | tuple):
            return [
                self._add_register(item, f"{name}_{index}", suffix)
                for index, item in enumerate(value)
            ]
        if isinstance(value, dict):
            return {
                key: self._add_register(
                    item, f"{name}_{key if isinstance(key, str) else index}", suffix
                )
                for index, (key, item) in enumerate(value.items())
            }
        register = Signal(value.shape(), reset_less=True, name=name + suffix)
        self._m.d.sync += register.eq(value)
        return register

    def skip_stages(self, cycles: int) -> None:
        """Delay only `valid`, to match `cycles` of latency in logic outside the pipeline."""
        for _ in range(cycles):
            self.add_stage()

    def read_ram(self, port: ReadPort, address: ValueLike, name: str, /, **values: Any) -> Any:
        """Add two stages that read a RAM and register its output as `name`.

        `values` go through both stages. Returns the word and then `values`, as `add_stage` does.
        """
        self._m.d.comb += [
            port.addr.eq(address),
            port.en.eq(self.valid & self.advance),
        ]
        registers = self.add_stage(**values)
        delayed = zip(values, [registers] if len(values) == 1 else registers, strict=True)
        return self.add_stage(**{name: port.data}, **dict(delayed))

    def align_from(self, latency: int, value: ValueLike, name: str | None = None) -> ValueLike:
        """Delay `value`, which belongs to the stage at `latency`, to the current stage.

        `name` is as in `add_delay`. The delay does not stall, so `advance` must be unused.
        """
        return add_delay(self._m, value, self.latency - latency, name)

    def add_adder_level(
        self, groups: Sequence[Sequence[Value]], width: int | None = None, name: str = "sum"
    ) -> list[list[Value]]:
        """Add one stage that sums each group's values in pairs, to at most `width` signed bits."""

        def sum_pair(pair: Sequence[Value]) -> Value:
            total = sum(pair[1:], pair[0])
            return total[:width].as_signed() if width and len(total) > width else total

        sums = [[sum_pair(group[i : i + 2]) for i in range(0, len(group), 2)] for group in groups]
        return list(self.add_stage(**{name: sums}))

    def add_adder_trees(
        self, groups: Sequence[Sequence[Value]], width: int | None = None, name: str = "sum"
    ) -> list[Value]:
        """Return the sum of each group, with one stage per level of the deepest tree."""
        while any(len(group) > 1 for group in groups):
            groups = self.add_adder_level(groups, width, name)
        return [group[0] for group in groups]
