"""The placer and the router on a small design with every kind of cell, checked by nextpnr."""

import json
import re
from fractions import Fraction

import numpy as np
import pytest
from amaranth import Cat, Module, Signal, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from striate_boards import place_and_route
from striate_boards.clock_plan import ClockPlan
from striate_boards.ecp5 import Ecp5, synthesise_component
from striate_boards.ecp5_devices import DEVICE_NAMES, Ecp5Part
from striate_boards.nextpnr import Nextpnr, find_clock_ratios
from striate_boards.place_and_route.chip_database import load_chip_database
from striate_boards.place_and_route.equivalence import check_equivalence, extract_logic
from striate_boards.place_and_route.netlist import FLIP_FLOP, LUT, Netlist, get_bel
from striate_boards.place_and_route.placer.global_placement import Placement
from striate_boards.place_and_route.placer.initial_placement import find_array_lanes
from striate_boards.place_and_route.placer.layout import Layout
from striate_boards.place_and_route.placer.netlist_transforms import split_slow_nets
from striate_boards.place_and_route.placer.timing import TimingModel
from striate_boards.place_and_route.timing_graph import TimingGraph
from striate_tools.external import ToolError

PART = Ecp5Part("LFE5U-25F", "BG381", "6")
CLOCK_MHZ = 60
PLAN = ClockPlan({"clk$TRELLIS_IO_IN": Fraction(1), "fast_clk$TRELLIS_IO_IN": Fraction(2)})
PIN_SITES = {"clk": "G2", "fast_clk": "J3", "rst": "R1", "fast_rst": "T1", "i": "M1", "o": "L4"}


class Sample(wiring.Component):
    """Carry chains, both kinds of RAM, and multipliers whose enables share a DSP block."""

    i: In(1)
    o: Out(1)

    def elaborate(self, platform):
        m = Module()
        bits = Signal(64)
        total = Signal(48)
        fast_counter = Signal(24)
        m.d.sync += bits.eq(Cat(self.i, bits))
        m.d.fast += fast_counter.eq(fast_counter + 1)
        terms = []
        for name, depth in (("block_ram", 1024), ("lut_ram", 16)):
            m.submodules[name] = ram = memory.Memory(shape=16, depth=depth, init=[])
            write_port, read_port = ram.write_port(), ram.read_port()
            m.d.comb += [
                write_port.en.eq(bits[0]),
                write_port.addr.eq(bits[1:]),
                write_port.data.eq(bits[11:]),
                read_port.addr.eq(bits[27:]),
            ]
            terms.append(read_port.data)
        for index in range(3):
            product = Signal(signed(36))
            operands = bits[index:][:18], bits[20 + index :][:18]
            m.submodules += Ecp5.make_registered_multiplier(*operands, bits[60 + index], product, 2)
            terms.append(product)
        with m.If(bits[63]):
            m.d.sync += total.eq(total + (Cat(terms[:2]) ^ terms[2] ^ terms[3] ^ terms[4]))
        m.d.comb += self.o.eq(total.xor() ^ fast_counter[-1])
        return m


def read_module(path):
    return json.loads(path.read_text())["modules"]["top"]


@pytest.fixture(scope="module")
def nextpnr(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    synthesise_component(Sample(), directory)
    (directory / "top.json").rename(directory / "striate.json")
    constraints = [f'LOCATE COMP "{name}" SITE "{site}";\n' for name, site in PIN_SITES.items()]
    (directory / "striate.lpf").write_text("".join(constraints))
    flow = Nextpnr(directory, PART, lane_count=0, clock_plan=PLAN)
    flow.pack_netlist()
    return flow


@pytest.fixture
def packed_module(nextpnr):
    return read_module(nextpnr.build_directory / "packed.json")


def list_lut_permutations(module):
    """Return each (cell mode, physical input, logical input) that the routes use."""
    modes = {}
    for cell in module["cells"].values():
        if cell["type"] == LUT:
            x, y, site = get_bel(cell)
            slot = 2 * "ABCD".index(site[5]) + int(site[-1])
            modes[x, y, slot] = cell["parameters"].get("MODE", "LOGIC")
    routes = ";".join(net["attributes"].get("ROUTING", "") for net in module["netnames"].values())
    pips = re.findall(r"X(\d+)/Y(\d+)/0_0_([A-D])(\d)->0_0_([A-D])\d_SLICE", routes)
    return {(modes[int(x), int(y), int(slot)], source, sink) for x, y, source, slot, sink in pips}


def test_nextpnr_accepts_the_placement_and_the_routes(nextpnr):
    timing = nextpnr.place_and_route(CLOCK_MHZ, seed=1)
    directory = nextpnr.build_directory
    assert timing.list_violations(CLOCK_MHZ) == []

    # nextpnr routes only the clocks and, within a DSP block, the enables that it adds.
    nextpnr_log = (directory / "nextpnr-1.log").read_text()
    assert "remapped to CE" in nextpnr_log
    assert int(re.search(r"Routing (\d+) arcs", nextpnr_log)[1]) <= 5

    log = (directory / "place-1.log").read_text()
    assert "equivalence check" in log
    estimated_length = float(re.findall(r"critical path ([\d.]+)", log)[-1])
    assert estimated_length == pytest.approx(CLOCK_MHZ / timing.fmax_mhz, rel=0.04)

    permutations = list_lut_permutations(read_module(directory / "seed-1.json"))
    exchanges = {(mode, "".join(sorted(pins))) for mode, *pins in permutations if len({*pins}) > 1}
    assert {mode for mode, _, _ in permutations} == {"LOGIC", "CCU2", "DPRAM", "RAMW_BLOCK"}
    assert {pins for mode, pins in exchanges if mode == "CCU2"} <= {"AB", "CD"}
    assert {mode for mode, _ in exchanges} == {"LOGIC", "CCU2"}


def test_each_clock_has_its_own_period(packed_module):
    netlist = Netlist(packed_module)
    wire_delays = np.ones(len(netlist.arcs))
    ratios = find_clock_ratios(packed_module, PLAN)
    lengths = TimingGraph(netlist, CLOCK_MHZ, ratios).find_path_lengths(wire_delays)
    single_clock_lengths = TimingGraph(netlist, CLOCK_MHZ, {}).find_path_lengths(wire_delays)
    for prefix, ratio in (("fast_counter", 2), ("total", 1)):
        arcs = [
            netlist.cell_types[arc.load] == FLIP_FLOP
            and arc.load_pin == "DI"
            and netlist.cell_names[arc.load].startswith(prefix)
            for arc in netlist.arcs
        ]
        assert lengths[arcs].max() == pytest.approx(ratio * single_clock_lengths[arcs].max())


def test_added_drivers_keep_the_logic(packed_module):
    """A random placement has enough slow nets to need both types of added driver."""
    original = extract_logic(packed_module)
    netlist = Netlist(packed_module)
    layout = Layout.from_database(load_chip_database(PART.device))
    timing = TimingModel(netlist, TimingGraph(netlist, 2 * CLOCK_MHZ, {}))
    random = np.random.default_rng(1)
    positions = random.uniform(1, 48, (2, netlist.node_count))
    split_slow_nets(packed_module, Placement(netlist, layout, timing, positions, random))
    check_equivalence(original, packed_module)
    cells = packed_module["cells"]
    assert {cells[name]["type"] for name in cells.keys() - original.keys()} == {LUT, FLIP_FLOP}


def test_placer_that_changes_the_logic_fails_the_build(nextpnr, monkeypatch):
    def place_module(module, *_):
        cell = next(cell for cell in module["cells"].values() if cell["type"] == FLIP_FLOP)
        cell["parameters"]["CLKMUX"] = "INV"

    monkeypatch.setattr(place_and_route, "place_module", place_module)
    with pytest.raises(ToolError, match="changed the design's logic"):
        nextpnr.place_and_route(CLOCK_MHZ, seed=2)
    assert not list(nextpnr.build_directory.glob("seed-2.*"))


@pytest.mark.parametrize("device", DEVICE_NAMES)
def test_layout_has_the_capacity_of_the_device(device):
    layout = Layout.from_database(load_chip_database(device))
    capacity = Ecp5Part(device, "BG381", "8").die.capacity
    assert 8 * layout.is_logic_tile.sum() == capacity.luts
    site_counts = [len(sites) for sites in layout.block_sites.values()]
    assert site_counts == [capacity.multipliers, capacity.block_rams]


def test_placer_fails_if_no_cell_matches_the_lane_pattern():
    names = ["core.soc.frame.bank_0", "core.soc.array.lane_1", "core.soc.array.lane_0"]
    assert find_array_lanes(names, 2) == {1: 1, 0: 2}
    with pytest.raises(ToolError, match=r"0 cells .* not 2"):
        find_array_lanes([name.replace("lane", "product") for name in names], 2)
