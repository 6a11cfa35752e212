"""Declares properties of a design, and proves them with SymbiYosys."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from amaranth import Module, Mux, ShapeLike, Signal, Value
from amaranth.back import rtlil
from amaranth.hdl import Assert, Assume, Cover

from striate_tools.external import SBY, SMTBMC, WITNESS, YOSYS, ToolError, find_tool, run_tool

_SBY_TEMPLATE = """\
[tasks]
prove
cover

[options]
prove: mode prove
prove: depth {induction_depth}
cover: mode cover
cover: depth {cover_depth}

[engines]
smtbmc --unroll z3

[script]
read_rtlil design.il
hierarchy -top top
{cutpoint_commands}
proc
flatten
memory_collect
memory_map
cd top
{connect_commands}
cd
prep -top top
opt -full

[files]
design.il
"""
_FAILURE_LOCATION = re.compile(r"(?:failed assertion|[Uu]nreached cover).*?(\w+\.py:\d+)")


class ProofError(ToolError):
    """An assertion fails, its induction needs another invariant, or a cover is unreachable."""


@dataclass(frozen=True)
class PropertyCounts:
    assertions: int = 0
    invariants: int = 0
    assumptions: int = 0
    covers: int = 0


class Harness:
    """A module `m` that holds a design and its properties. Reset may be asserted in any cycle.

    `induction_depth` is the k of the k-induction, and `cover_depth` is the maximum length of a
    cover's trace, both in cycles. A property with `when` applies only while `when` is non-zero.
    """

    def __init__(self, induction_depth: int, cover_depth: int) -> None:
        self.m = Module()
        self._induction_depth = induction_depth
        self._cover_depth = cover_depth
        self._free_inputs: list[Signal] = []
        self._internal_signals: dict[str, Signal] = {}
        self._cutpoints: list[str] = []
        self._property_counts = Counter[str]()

    def add_free_inputs(self, *signals: Signal) -> None:
        """Let the solver choose the value of each of `signals` in every cycle."""
        self._free_inputs += map(Value.cast, signals)

    def add_cutpoint(self, submodule_name: str) -> None:
        """Let the solver choose every output of the submodules with this name."""
        self._cutpoints.append(submodule_name)

    def get_internal_signal(self, path: str, shape: ShapeLike = 1) -> Signal:
        """Return the signal at a hierarchical `path`, such as `buffer.fifo.w_en`."""
        name = f"internal_{len(self._internal_signals)}"
        return self._internal_signals.setdefault(path, Signal(shape, name=name))

    def get_past(self, value: Value) -> Value:
        """Return `value` delayed by one cycle. It is zero in the cycle after a reset."""
        past_value = Signal.like(Value.cast(value), init=0)
        self.m.d.sync += past_value.eq(value)
        return past_value

    def capture_value(self, enable: Value, value: Value) -> Value:
        """Return a register that loads `value` when `enable` is high, and resets to zero."""
        captured_value = Signal.like(Value.cast(value), init=0)
        self.m.d.sync += captured_value.eq(Mux(enable, value, captured_value))
        return captured_value

    def add_counter(self, width: int, increment: Value, decrement: Value | int = 0) -> Value:
        """Return a wrapping up-down counter of `width` bits, which resets to zero."""
        count = Signal(width)
        self.m.d.sync += count.eq(count + increment - decrement)
        return count

    def _add_property(
        self, kind: str, statement_type: type, condition: Value, when: Value | None
    ) -> None:
        self._property_counts[kind] += 1
        if when is not None:
            condition = ~when.any() | condition
        # A failure is reported at the line that called the public method.
        self.m.d.comb += statement_type(condition, src_loc_at=2)

    def add_assertion(self, condition: Value, when: Value | None = None) -> None:
        self._add_property("assertions", Assert, condition, when)

    def add_invariant(self, condition: Value, when: Value | None = None) -> None:
        """Add an assertion whose only purpose is to strengthen the induction hypothesis."""
        self._add_property("invariants", Assert, condition, when)

    def add_assumption(self, condition: Value, when: Value | None = None) -> None:
        self._add_property("assumptions", Assume, condition, when)

    def add_cover(self, condition: Value) -> None:
        self._add_property("covers", Cover, condition, None)

    def assert_stable_while_stalled(self, valid: Value, ready: Value, payload: Value) -> None:
        """Assert that `valid` stays high and `payload` stays constant until `ready` is high."""
        self.add_assertion(
            valid & (payload == self.get_past(payload)), when=self.get_past(valid & ~ready)
        )

    def run_proof(self, output_directory: Path) -> PropertyCounts:
        """Prove every assertion and reach every cover, or raise ProofError.

        The logs, and a counterexample's waveform, are written under `output_directory`.
        """
        self._write_project(output_directory)
        tools = {"--yosys": YOSYS, "--smtbmc": SMTBMC, "--witness": WITNESS}
        options = [part for flag, names in tools.items() for part in (flag, find_tool(names))]
        for task, failure in (("prove", "cannot prove"), ("cover", "cannot reach")):
            try:
                run_tool(SBY, [*options, "-f", "proof.sby", task], output_directory)
            except ToolError:
                log_path = output_directory / f"proof_{task}" / "logfile.txt"
                log_text = log_path.read_text() if log_path.exists() else ""
                locations = sorted(set(_FAILURE_LOCATION.findall(log_text)))
                if not locations:
                    raise
                raise ProofError(f"{failure} {', '.join(locations)}; see {log_path}") from None
        return PropertyCounts(**self._property_counts)

    def _write_project(self, output_directory: Path) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        # Each internal signal is emitted as an input port, which the script rewires to its path.
        ports = [*self._free_inputs, *self._internal_signals.values()]
        design = rtlil.convert(self.m, platform="formal", ports=ports)
        (output_directory / "design.il").write_text(design)
        connect_commands = (
            f"delete -input {signal.name}; connect -nomap -set {signal.name} \\{path}"
            for path, signal in self._internal_signals.items()
        )
        cutpoint_commands = (
            f"select -assert-min 1 c:{name}; cutpoint c:{name}" for name in self._cutpoints
        )
        script = _SBY_TEMPLATE.format(
            induction_depth=self._induction_depth,
            cover_depth=self._cover_depth,
            cutpoint_commands="\n".join(cutpoint_commands),
            connect_commands="\n".join(connect_commands),
        )
        (output_directory / "proof.sby").write_text(script)
