"""Verifier against the model, with models of its pyramid and of its SDRAM port."""

from collections import deque

import numpy as np
import pytest
from amaranth.sim import Simulator

from striate_hw.detection.ports import SAMPLE, SAMPLE_LATENCY
from striate_hw.detection.verification import Verifier
from striate_model.detection import verification
from striate_model.detection.geometry import ANGLE_BITS, POSITION_FRACTION, Pose
from striate_model.detection.gradients import DIRECTION_BITS, MAGNITUDE_BITS
from striate_model.detection.pyramid import LEVEL_COUNT, GradientPyramid
from striate_model.detection.registers import Operation
from striate_model.detection.verification import (
    EDGE_POINT_COUNT,
    INTERIOR_POINT_COUNT,
    MAX_POSE_LOG_RADIUS,
    MIN_POSE_LOG_RADIUS,
    PASSES,
    transform_points,
    verify_poses,
)
from striate_model.detection.words import (
    GAINS,
    POINT,
    POINT_FRACTION,
    WEIGHTS,
    pack_words,
    unpack_words,
)
from support.detection_ports import ReadPortModel

FRAME_SIZE = 96
SOURCE_ADDRESS = 1000
TIMEOUT_CYCLES = 20_000
MAX_AGREEMENT = 0xFFFF


def make_pose(rng, log_radius):
    x, y = rng.integers(20 << POSITION_FRACTION, FRAME_SIZE - 20 << POSITION_FRACTION, 2).tolist()
    return Pose(x, y, int(rng.integers(1 << ANGLE_BITS)), log_radius)


class VerifierBench:
    """A frame with every magnitude and some covered cells, and a random table of weights."""

    def __init__(self, seed, word_probability=0.7):
        self.rng = rng = np.random.default_rng(seed)
        contrasts = np.kron(2.0 ** -rng.integers(0, 7, (12, 12)), np.ones((8, 8)))
        self.pyramid = GradientPyramid(
            (rng.integers(0, 256, (FRAME_SIZE, FRAME_SIZE)) * contrasts).astype(np.uint8)
        )
        self.pyramid.coverage[:] = rng.random(self.pyramid.coverage.shape) < 0.15
        self.weights = rng.integers(0, 1 << 15, 1 << MAGNITUDE_BITS)
        self.weights[0] = pack_words(WEIGHTS, edge=0, interior=9)
        self.verifier = Verifier()
        self.memory = ReadPortModel(self.verifier.memory, rng, word_probability)

    async def serve_pyramid(self, ctx):
        verifier = self.verifier
        queues = [deque([0] * (SAMPLE_LATENCY - 1)) for _ in verifier.pyramid]
        signals = [signal for port in verifier.pyramid for signal in (port.valid, port.request)]
        async for _, _, cover, *values in ctx.tick().sample(verifier.cover, *signals):
            if cover:
                assert values[0]
                self.pyramid.cover_cells(np.array([values[1].x]), np.array([values[1].y]))
            for index, (port, queue) in enumerate(zip(verifier.pyramid, queues, strict=True)):
                is_valid, request = values[2 * index : 2 * index + 2]
                queue.append(self.sample_pyramid(request) if is_valid else -1)
                ctx.set(port.sample.as_value(), queue.popleft())

    def sample_pyramid(self, request):
        samples = self.pyramid.sample_gradients(request.x, request.y, request.level)
        if not samples.is_visible:
            samples = samples._replace(direction=self.rng.integers(1 << DIRECTION_BITS))
        fields = {name: int(value) for name, value in samples._asdict().items()}
        return SAMPLE.const(fields).as_bits()

    def run_testbench(self, testbench):
        async def write_weights_and_run(ctx):
            write = self.verifier.weight_write
            for magnitude, word in enumerate(self.weights.tolist()):
                ctx.set(write, {"magnitude": magnitude, "go": 1})
                ctx.set(write.weights.as_value(), word)
                await ctx.tick()
            ctx.set(write.go, 0)
            await testbench(ctx)

        simulator = Simulator(self.verifier)
        simulator.add_clock(1e-8)
        simulator.add_process(self.serve_pyramid)
        simulator.add_process(self.memory.serve_port)
        simulator.add_testbench(write_weights_and_run)
        simulator.run()

    async def run_job(self, ctx, operation, argument, pose, words, level=0):
        """Return the job's cycle count."""
        verifier = self.verifier
        self.memory.words = dict(enumerate(words.tolist(), SOURCE_ADDRESS))
        job = {"operation": operation, "argument": argument, "level": level}
        ctx.set(verifier.job, job | {"source": SOURCE_ADDRESS})
        ctx.set(verifier.pose, pose._asdict())
        ctx.set(verifier.start, 1)
        await ctx.tick()
        for signal in (verifier.start, verifier.job.as_value(), verifier.pose.as_value()):
            ctx.set(signal, 0)
        for cycle_count in range(TIMEOUT_CYCLES):
            if not ctx.get(verifier.busy):
                assert self.memory.is_idle
                return cycle_count
            await ctx.tick()
        pytest.fail(f"{job} timed out after {TIMEOUT_CYCLES} cycles")

    def make_template(self, max_coordinate, max_gain):
        rng = self.rng
        point_count = EDGE_POINT_COUNT + INTERIOR_POINT_COUNT
        x, y = rng.integers(-max_coordinate, max_coordinate, (2, point_count))
        points = pack_words(POINT, x=x, y=y) | rng.integers(0, 1 << 11, point_count) << 20
        columns = rng.integers(-max_gain, max_gain, (len(GAINS.fields), EDGE_POINT_COUNT))
        names = [field.name for field in GAINS.fields]
        gains = pack_words(GAINS, **dict(zip(names, columns, strict=True)))
        return np.column_stack([points[:EDGE_POINT_COUNT], gains]), points[EDGE_POINT_COUNT:]

    def run_model(self, pose, level, template, min_agreement):
        arrays = (np.array([value]) for value in (pose, level, *template))
        result = verify_poses(self.pyramid, *arrays, self.weights, min_agreement)
        return np.column_stack(result)[0].tolist()

    async def check_verification(self, ctx, pose, level, template, min_agreement):
        """Return the cycle count and the results."""
        verifier = self.verifier
        words = np.concatenate([array.ravel() for array in template])
        cycle_count = await self.run_job(ctx, Operation.VERIFY, min_agreement, pose, words, level)
        signals = [
            *(verifier.refined_pose[name] for name in Pose._fields),
            verifier.edge_agreement,
            verifier.edge_count,
            verifier.point_count,
            *(verifier.energies[name] for name in ("expected", "actual", "cross")),
        ]
        results = [ctx.get(signal) for signal in signals]
        assert results == self.run_model(pose, level, template, min_agreement)
        return cycle_count, results


def test_screening_passes_a_job_at_exactly_its_minimum_agreement():
    bench = VerifierBench(0)
    pose = make_pose(bench.rng, 1200)
    template = bench.make_template(max_coordinate=256, max_gain=64)
    agreement = bench.run_model(pose, 1, template, MAX_AGREEMENT)[4]

    async def run_jobs(ctx):
        cycle_count, results = await bench.check_verification(ctx, pose, 1, template, agreement)
        assert all(results)
        tap_count = sum(step.point_count * step.pair_count for step in PASSES)
        assert cycle_count < tap_count + INTERIOR_POINT_COUNT + 50 * (len(PASSES) + 1)
        _, results = await bench.check_verification(ctx, pose, 1, template, agreement + 1)
        assert results[-4:] == [0] * 4

    bench.run_testbench(run_jobs)


def test_large_corrections_saturate(monkeypatch):
    """Identical points all pull in the same direction."""
    bench = VerifierBench(2)
    gains = pack_words(GAINS, x=127, y=-128, angle=-128, log_radius=127)
    _, interiors = bench.make_template(max_coordinate=1, max_gain=1)
    template = (np.tile([interiors[0], gains], (EDGE_POINT_COUNT, 1)), interiors)
    jobs = [(make_pose(bench.rng, 800), 0, template, MAX_AGREEMENT) for _ in range(20)]
    with monkeypatch.context() as patch:
        patch.setattr(verification, "saturate_signed", lambda values, _: values)
        unsaturated = [bench.run_model(*job) for job in jobs]
    saturating_jobs = [
        job for job, row in zip(jobs, unsaturated, strict=True) if bench.run_model(*job) != row
    ]

    async def run_job(ctx):
        await bench.check_verification(ctx, *saturating_jobs[0])

    bench.run_testbench(run_job)


def test_area_operations_count_and_cover_more_points_than_the_buffer_holds():
    bench = VerifierBench(1, word_probability=1)
    pose = make_pose(bench.rng, 1100)
    words = bench.rng.integers(0, 1 << 32, 530)
    points = unpack_words(POINT, words)
    x, y = transform_points(np.array([pose]), points["x"], points["y"], POINT_FRACTION)
    is_covered = bench.pyramid.sample_gradients(x, y, 0).is_covered[0]
    expected = GradientPyramid(bench.pyramid.images[0])
    expected.coverage[:] = bench.pyramid.coverage
    expected.cover_cells(x[:, :60], y[:, :60])

    async def run_jobs(ctx):
        for point_count in (len(words), 0, 1):
            await bench.run_job(ctx, Operation.COUNT_COVERED, point_count, pose, words)
            assert ctx.get(bench.verifier.point_count) == is_covered[:point_count].sum()
        assert (bench.pyramid.coverage != expected.coverage).any()
        await bench.run_job(ctx, Operation.COVER, 60, pose, words)

    bench.run_testbench(run_jobs)
    np.testing.assert_array_equal(bench.pyramid.coverage, expected.coverage)


@pytest.mark.slow
@pytest.mark.parametrize("level", range(LEVEL_COUNT))
def test_extreme_jobs_equal_the_model_with_a_slow_memory(level):
    bench = VerifierBench(level, word_probability=0.1)

    async def run_jobs(ctx):
        for log_radius, max_coordinate, min_agreement in (
            (MIN_POSE_LOG_RADIUS, 512, 0),
            (MAX_POSE_LOG_RADIUS, 64, MAX_AGREEMENT),
        ):
            pose = make_pose(bench.rng, log_radius)
            template = bench.make_template(max_coordinate, max_gain=128)
            await bench.check_verification(ctx, pose, level, template, min_agreement)

    bench.run_testbench(run_jobs)
