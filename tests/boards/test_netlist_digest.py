import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_boards.netlist_digest import compute_netlist_digest
from striate_hw.memory.ram import add_ram
from striate_hw.pathway.log_filter import LogFilter
from striate_hw.stream.buffers import LineBuffer
from support.source_patches import patch_method_source


class Accumulator(wiring.Component):
    def __init__(self):
        super().__init__({"a": In(4), "b": In(4), "total": Out(8)})

    def elaborate(self, platform):
        m = Module()
        difference = Signal(4, init=1)
        write, read = add_ram(m, "table", 4, 16)
        m.d.sync += difference.eq(self.a - self.b)
        m.d.comb += [write.en.eq(1), write.addr.eq(self.a), write.data.eq(difference)]
        m.d.comb += read.addr.eq(self.b)
        m.d.sync += self.total.eq(self.total + read.data)
        return m


class RefactoredAccumulator(Accumulator):
    """The same logic with other names, another statement order, a submodule and a wire."""

    def elaborate(self, platform):
        m = Module()
        m.submodules.inner = inner = Module()
        delta = Signal(4, init=1)
        address = Signal(4)
        write, read = add_ram(inner, "history", 4, 16)
        m.d.sync += self.total.eq(self.total + read.data)
        m.d.comb += [address[:2].eq(self.b[:2]), address[2:].eq(self.b[2:])]
        inner.d.comb += [read.addr.eq(address), write.data.eq(delta), write.addr.eq(self.a)]
        inner.d.comb += write.en.eq(1)
        inner.d.sync += delta.eq(self.a - self.b)
        return m


def test_names_order_and_hierarchy_do_not_change_the_digest():
    assert compute_netlist_digest(Accumulator()) == compute_netlist_digest(RefactoredAccumulator())


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("self.a - self.b", "self.a + self.b"),
        ("self.a - self.b", "self.b - self.a"),
        ("init=1", "init=2"),
        ("init=1", "init=1, reset_less=True"),
        ("m.d.sync += difference", "m.d.comb += difference"),
        ("write.addr.eq(self.a)", "write.addr.eq(self.a.rotate_left(1))"),
    ],
    ids=["operator", "operand order", "initial value", "reset", "register", "RAM address bits"],
)
def test_a_change_of_logic_changes_the_digest(monkeypatch, original, replacement):
    original_digest = compute_netlist_digest(Accumulator())
    patch_method_source(monkeypatch, Accumulator, "elaborate", original, replacement)
    assert compute_netlist_digest(Accumulator()) != original_digest


def test_one_operator_in_a_submodule_changes_the_digest_of_a_core(monkeypatch):
    original_digest = compute_netlist_digest(LogFilter(32))
    patch_method_source(monkeypatch, LineBuffer, "elaborate", "read_count + 1", "read_count - 1")
    assert compute_netlist_digest(LogFilter(32)) != original_digest
