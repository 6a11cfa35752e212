from collections import deque

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring

from striate_hw.detection.moment_accumulator import MomentAccumulator
from striate_hw.detection.ports import SAMPLE_LATENCY
from striate_hw.detection.region_proposer import RegionProposer
from striate_hw.detection.regions import QUEUE_DEPTH, RegionFinder
from striate_hw.detection.run_labeller import RunLabeller
from striate_hw.detection.run_scanner import RunScanner
from striate_model.detection import regions as model
from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH, POSITION_FRACTION
from support.streams import run_stream, run_testbenches

WIDTH = 12
HEIGHT = 11


def make_pyramid_testbench(port, get_magnitudes):
    """Return a testbench that answers `port` from `get_magnitudes()`, until that returns None."""

    async def answer_requests(ctx):
        responses = deque([0] * (SAMPLE_LATENCY - 1))
        async for _, _, valid, request in ctx.tick().sample(port.valid, port.request):
            if (magnitudes := get_magnitudes()) is None:
                return
            index = (request.y >> POSITION_FRACTION, request.x >> POSITION_FRACTION)
            responses.append(int(magnitudes[index]) if valid else 0)
            ctx.set(port.sample.magnitude, responses.popleft())

    return answer_requests


def make_edge_masks():
    rows, columns = np.indices((HEIGHT, WIDTH))
    depth = np.minimum.reduce([rows, columns, HEIGHT - 1 - rows, WIDTH - 1 - columns])
    rings = depth % 2 == 0
    spiral = rings ^ ((rows == columns + 1) & (rows < HEIGHT // 2))
    generator = np.random.default_rng(0)
    return [
        (rows + columns) % 2 == 0,
        columns % 2 == 0,
        rings,
        ~rings,
        spiral,
        rows < 0,
        rows >= 0,
        *(generator.random((HEIGHT, WIDTH)) < density for density in (0.3, 0.4, 0.5, 0.6) * 2),
    ]


def test_every_component_of_consecutive_frames_has_the_models_moments(monkeypatch):
    monkeypatch.setattr(model, "MIN_REGION_AREA", 1)
    m = Module()
    m.submodules.scanner = scanner = RunScanner(WIDTH, HEIGHT, fifo_depth=32)
    m.submodules.labeller = labeller = RunLabeller(WIDTH, HEIGHT)
    m.submodules.accumulator = accumulator = MomentAccumulator(WIDTH, HEIGHT, min_area=1)
    wiring.connect(m, scanner.o, labeller.i)
    wiring.connect(m, labeller.o, accumulator.i)
    m.d.comb += [
        scanner.threshold.eq(1),
        labeller.start.eq(scanner.start),
        labeller.has_credit.eq(accumulator.has_credit),
    ]
    is_edge = np.zeros((HEIGHT, WIDTH), bool)

    async def check_frames(ctx):
        nonlocal is_edge
        generator = np.random.default_rng(1)
        output = accumulator.o
        for index, is_edge in enumerate(make_edge_masks()):
            ctx.set(scanner.start, 1)
            await ctx.tick()
            ctx.set(scanner.start, 0)
            actual = []
            while ctx.get(labeller.busy) or ctx.get(accumulator.busy):
                # The first frame's stalls fill every FIFO.
                ready = generator.random() < (0.02 if index == 0 else 0.5)
                ctx.set(output.ready, int(ready))
                _, _, valid, item = await ctx.tick().sample(output.valid, output.payload)
                if valid and ready:
                    moments = [item.moments[name] for name in model.Components._fields[2:]]
                    actual.append((item.is_smooth, item.touches_border, *moments))
            assert sorted(actual) == sorted(zip(*model.measure_components(is_edge), strict=True))
        is_edge = None

    run_testbenches(m, check_frames, make_pyramid_testbench(scanner.pyramid, lambda: is_edge))


def test_proposals_equal_the_models_from_the_smallest_region_to_the_whole_frame():
    rows, columns = np.indices((HALF_HEIGHT, HALF_WIDTH))
    masks = [
        rows < 0,
        (rows == HALF_HEIGHT - 1) | (np.hypot(rows - 30, columns - 300) < 4.1),
        (rows // 97 + columns // 141) % 2 == 0,
    ]
    items, expected = [], []
    for is_edge in masks:
        for is_smooth, touches_border, *sums in zip(
            *(column.tolist() for column in model.measure_components(is_edge)), strict=True
        ):
            moments = dict(zip(model.Components._fields[2:], sums, strict=True))
            items.append(
                {"is_smooth": is_smooth, "touches_border": touches_border, "moments": moments}
            )
        expected += zip(*model.propose_regions(is_edge, 1), strict=True)
    results = run_stream(RegionProposer(HALF_WIDTH, HALF_HEIGHT), items, len(items), 0.3, 0.5)
    assert [(item.region.as_bits(), item.proposal.as_bits()) for item in results] == expected


def test_queue_holds_the_models_results_when_busy_falls():
    width, height = 16, 12
    rows, columns = np.indices((height, width))
    magnitudes = np.minimum.reduce([rows, columns, height - 1 - rows, width - 1 - columns]) + 4
    finder = RegionFinder(width, height)

    async def check_jobs(ctx):
        nonlocal magnitudes
        for threshold in (5, 6, 0):
            ctx.set(finder.threshold, threshold)
            ctx.set(finder.start, 1)
            await ctx.tick()
            ctx.set(finder.start, 0)
            ctx.set(finder.threshold, 31)
            while ctx.get(finder.busy):
                await ctx.tick()
            actual = []
            ctx.set(finder.o.ready, 1)
            while ctx.get(finder.o.valid):
                item = ctx.get(finder.o.payload)
                actual.append((item.region.as_bits(), item.proposal.as_bits()))
                await ctx.tick()
            ctx.set(finder.o.ready, 0)
            expected = sorted(zip(*model.propose_regions(magnitudes, threshold), strict=True))
            assert 0 < len(expected) <= QUEUE_DEPTH
            assert sorted(actual) == expected
        magnitudes = None

    run_testbenches(finder, check_jobs, make_pyramid_testbench(finder.pyramid, lambda: magnitudes))


@pytest.mark.parametrize("fifo_depth", [16, 48])
def test_scanner_rejects_an_invalid_fifo_depth(fifo_depth):
    with pytest.raises(ValueError, match=f"fifo_depth must be .* not {fifo_depth}"):
        RunScanner(WIDTH, HEIGHT, fifo_depth)
