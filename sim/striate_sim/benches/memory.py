"""An associative memory whose size is not a power of two, with zero, equal and one-hot entries."""

from dataclasses import replace
from typing import Any

import cocotb
import numpy as np

from striate_hw.pathway.memory import LANE_COUNT, AssociativeMemory
from striate_model.fixed import Ints, quantise_values
from striate_model.map_format import MapFormat
from striate_model.pathway.memory import compute_overlaps
from striate_model.pathway.pooling import SIGNATURE_FRACTION

from ..drivers import Driver, TrafficPattern, paced, start

SIZE = 64
ENTRY_COUNT = 21
FORMAT = MapFormat.from_frame_size(SIZE)
SIGNATURE_LENGTH = FORMAT.signature_length
MAX_OVERHEAD_CYCLES = 16
"""Cycles allowed per query, in addition to loading it and reading the entries."""


def create_design() -> AssociativeMemory:
    return AssociativeMemory(FORMAT, ENTRY_COUNT)


async def _load_random_entries(driver: Driver, core: AssociativeMemory) -> Ints:
    values = driver.random.random((ENTRY_COUNT, SIGNATURE_LENGTH)) ** 8
    unit_vectors = values / np.linalg.norm(values, axis=1, keepdims=True)
    entries = quantise_values(unit_vectors, SIGNATURE_FRACTION)
    entries[2] = 0
    entries[7] = entries[4]
    # A one-hot entry saturates its lane's encoder.
    entries[[9, 12]] = np.eye(SIGNATURE_LENGTH)[[5, 6]] * 2**SIGNATURE_FRACTION
    await driver.load_table(core.table, entries.reshape(-1, 2).tolist())
    return entries


def _predict_results(query: Ints, entries: Ints) -> list[dict[str, int]]:
    overlaps = compute_overlaps(query, entries).tolist()
    results = []
    for entry, overlap in enumerate(overlaps):
        best_overlap = max(overlaps[: entry + 1])
        results.append(
            {
                "entry": entry,
                "overlap": overlap,
                "best": best_overlap,
                "winner": overlaps.index(best_overlap),
                "last": entry == len(overlaps) - 1,
            }
        )
    return results


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    entries = await _load_random_entries(driver, core)
    queries = np.array([entries[4], entries[2], entries[10] + 7, entries[9], entries[12]])
    # Results are several cycles apart, so backpressure needs a higher stall rate.
    traffic = replace(traffic, stall_rate=traffic.stall_rate**0.2)
    for entry_count in (ENTRY_COUNT, 1):
        driver.set_port(core.entries, entry_count)
        expected = [
            result for query in queries for result in _predict_results(query, entries[:entry_count])
        ]
        search_cycles = entry_count * SIGNATURE_LENGTH // LANE_COUNT
        max_cycles = len(queries) * (SIGNATURE_LENGTH + search_cycles + MAX_OVERHEAD_CYCLES)
        await driver.stream(core.i, queries.ravel().tolist(), core.o, expected, traffic, max_cycles)


@cocotb.test()
async def repeated_search_uses_new_entries_and_previous_query(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core, entries=0)
    query = (await _load_random_entries(driver, core))[0]
    await driver.stream(core.i, query.tolist(), core.o, [], TrafficPattern())
    assert driver.get_port(core.idle)
    entries = await _load_random_entries(driver, core)
    driver.set_port(core.entries, ENTRY_COUNT)
    await driver.pulse_port(core.again)
    await driver.clock_edge
    assert not driver.get_port(core.idle)
    await driver.expect_items(core.o, _predict_results(query, entries))
