"""Shortlist, rotation, verification and decision, on a crop store and a sampler."""

from dataclasses import asdict, replace
from typing import Any

import cocotb
import numpy as np
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from striate_host.recogniser import pack_entry_words, unpack_candidate
from striate_hw.pathway.sampler import Sampler
from striate_hw.ports import forward_ports
from striate_hw.recognition.crop_store import CROP_PIXEL, CropStore
from striate_hw.recognition.matcher import Matcher
from striate_hw.recognition.shortlister import Shortlister
from striate_hw.stream.buffers import make_valid_only_stream
from striate_model.map_format import REDUCED_FORMAT
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.decision import DecisionRule
from striate_model.recognition.descriptor import EntryTable, pack_colour
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.shortlist import compute_colour_distances, compute_costs
from striate_model.settings import Kind, Settings

from ..drivers import Driver, start, test_with_timeout
from ..recogniser_stimuli import make_entries, make_object_frame, rotate_frame

ENTRY_COUNT = 19
SHAPE = (64, 64)
SETTINGS = Settings()


class MatcherWithCrop(wiring.Component):
    """A Matcher whose `points` and `samples` connect to a crop that the bench writes."""

    def __init__(self) -> None:
        self._matcher = Matcher(ENTRY_COUNT)
        members = self._matcher.signature.members
        self._names = [name for name in members if name not in ("points", "samples")]
        crop_members = {"crop": In(make_valid_only_stream(CROP_PIXEL)), "swap": In(1)}
        super().__init__({name: members[name] for name in self._names} | crop_members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.matcher = matcher = self._matcher
        m.submodules.crops = crops = CropStore()
        m.submodules.sampler = sampler = Sampler(REDUCED_FORMAT.size)
        forward_ports(m, self, matcher, self._names)
        wiring.connect(m, wiring.flipped(self.crop), crops.write)
        wiring.connect(m, sampler.frame, crops.quads)
        wiring.connect(m, matcher.points, sampler.i)
        m.d.comb += [
            crops.swap.eq(self.swap),
            sampler.found.kind.eq(Kind.FIGURE),
            sampler.o.ready.eq(1),
            matcher.samples.valid.eq(sampler.o.valid),
            matcher.samples.payload.eq(sampler.o.payload),
        ]
        return m


def create_design() -> MatcherWithCrop:
    return MatcherWithCrop()


async def _read_words(driver: Driver, port: Any, count: int) -> list[int]:
    return [await driver.look_up_word(port, address) for address in range(count)]


async def _load_entries(driver: Driver, core: Any, entries: EntryTable) -> None:
    for region, words in pack_entry_words(entries).items():
        table = getattr(core, region.name)
        layout = table.payload.shape()
        address_width = len(table.payload.address)
        items = (
            layout.from_bits(word << address_width | index)
            for index, word in enumerate(words.tolist())
        )
        await driver.send_items(table, items)


async def _load_query(driver: Driver, core: Any, trace: RecogniserTrace) -> None:
    measurement = trace.measurement
    driver.set_port(
        core.query,
        {
            "kind": measurement.kind,
            "radius": measurement.radius,
            "colour": asdict(measurement.colour),
        },
    )
    await driver.send_items(
        core.crop,
        ({"x": x, "y": y, "value": int(value)} for (y, x), value in np.ndenumerate(trace.crop)),
    )
    await driver.pulse_port(core.swap)
    await driver.load_table(core.bins, trace.pathway.low_words.T.ravel().tolist())


async def _check_match(
    driver: Driver, core: Any, trace: RecogniserTrace, entries: EntryTable, rule: DecisionRule
) -> bool:
    """Check the decision, the candidates and the costs, and return whether it is accepted."""
    expected = trace.match_entries(entries, rule)
    by_overlap = rule.min_overlap is not None
    driver.set_port(
        core.rule,
        {
            "max_ratio": rule.max_ratio,
            "by_overlap": by_overlap,
            "min_overlap": rule.min_overlap or 0,
        },
    )
    driver.set_port(core.entries, len(entries))
    await driver.pulse_port(core.clear)
    scores = enumerate(expected.overlaps.tolist())
    await driver.send_items(
        core.scores, ({"entry": entry, "overlap": score} for entry, score in scores), gap_rate=0.5
    )
    await driver.wait_cycles(Shortlister.COST_LATENCY)
    await driver.pulse_port(core.start)
    await driver.get_handle(core.done).rising_edge
    await driver.clock_edge

    decision = driver.get_port(core.decision)
    assert {name: decision[name] for name in asdict(expected.decision)} == asdict(expected.decision)
    assert decision.overlap == expected.overlaps[decision.entry]
    words = await _read_words(driver, core.candidates, len(expected.candidates))
    assert [unpack_candidate(word) for word in words] == expected.candidates
    colour_distances = compute_colour_distances(
        pack_colour(trace.measurement.colour), entries.colours
    )
    costs = compute_costs(expected.overlaps, colour_distances)
    assert await _read_words(driver, core.costs, len(entries)) == costs.tolist()
    return expected.decision.is_accepted


async def _forbid_patch_output(driver: Driver, core: Any) -> None:
    await driver.get_handle(core.patch.valid).rising_edge
    raise AssertionError("patch.valid rose without start_patch")


@test_with_timeout()
async def decisions_equal_model(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    cocotb.start_soon(_forbid_patch_output(driver, core))
    random = driver.random
    frames = [
        make_object_frame(random, SHAPE, has_colour=index != 2) for index in range(ENTRY_COUNT - 3)
    ]
    blank = ColourFrame(np.zeros(SHAPE, np.uint8))
    noise = ColourFrame(random.integers(256, size=SHAPE, dtype=np.uint8))
    entries = make_entries(random, [*frames, frames[0], blank, noise], SETTINGS)
    entries.colours[4, :2] = 127  # its colour distance saturates
    await _load_entries(driver, core, entries)
    retextured_luma = rotate_frame(frames[1]).luma.copy()
    retextured_luma[26:38:3, 24:40] ^= 0x80
    acceptance_flags = set()
    for frame, entry_count, rule in (
        (rotate_frame(frames[0]), ENTRY_COUNT, DecisionRule(256)),
        (replace(rotate_frame(frames[3]), chroma=None), 5, DecisionRule(200)),
        (ColourFrame(retextured_luma), 3, DecisionRule(40)),
        (make_object_frame(random, SHAPE), 1, DecisionRule(511)),
        (rotate_frame(noise), ENTRY_COUNT, DecisionRule(0, 0)),
        (frames[1], 2, DecisionRule(0, 1 << 23)),
        (frames[1], 1, DecisionRule(256, 1 << 23)),
        (blank, 2, DecisionRule(256, 0)),
    ):
        trace = RecogniserTrace(frame, SETTINGS)
        await _load_query(driver, core, trace)
        active_entries = entries.select_rows(slice(entry_count))
        acceptance_flags.add(await _check_match(driver, core, trace, active_entries, rule))
    assert acceptance_flags == {False, True}


@test_with_timeout()
@cocotb.parametrize(reset_first=[False, True])
async def query_patch_equals_model(dut: Any, reset_first: bool) -> None:
    core = create_design()
    driver = await start(dut, core)
    trace = RecogniserTrace(make_object_frame(driver.random, SHAPE), SETTINGS)
    if reset_first:
        await driver.pulse_port(core.start_patch)
        await driver.wait_cycles(300)
        await driver.pulse_reset()
    await _load_query(driver, core, trace)
    await driver.pulse_port(core.start_patch)
    gradients = trace.compute_descriptor().patch.reshape(2, -1).T.tolist()
    await driver.expect_items(
        core.patch, [{"index": index, "gradient": pair} for index, pair in enumerate(gradients)]
    )
