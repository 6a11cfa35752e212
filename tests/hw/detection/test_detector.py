"""One job of each of the detector's cores, through its registers, on a small frame."""

import numpy as np
import pytest

from striate_hw.detection.detector import Detector
from striate_model.detection.blobs import propose_blobs
from striate_model.detection.descriptor import (
    DESCRIPTOR_SHAPE,
    MAX_VALUE,
    compute_harmonics,
    quantise_descriptors,
)
from striate_model.detection.geometry import POSITION_FRACTION, Pose, encode_logarithm
from striate_model.detection.gradients import DIRECTION_BITS, count_noisy_pixels
from striate_model.detection.matcher import match_descriptors, pack_anchors
from striate_model.detection.noise import NOISE_PROFILES
from striate_model.detection.pyramid import GradientPyramid
from striate_model.detection.regions import propose_regions
from striate_model.detection.registers import REGISTERS, Operation
from striate_model.detection.verification import (
    EDGE_POINT_COUNT,
    INTERIOR_POINT_COUNT,
    transform_points,
    verify_poses,
)
from striate_model.detection.words import (
    ANCHOR_HEADER,
    POINT,
    POINT_FRACTION,
    PROPOSAL,
    WEIGHTS,
    pack_words,
    unpack_words,
)
from support.detection_jobs import run_simulation, store_image
from support.detection_ports import ReadPortModel

WIDTH = 32
HEIGHT = 24
IMAGE_ADDRESSES = (1000, 2000)
GALLERY_ADDRESS = 3000
MAX_ACCESS_CYCLES = 5
MAX_POLL_COUNT = 3000
MAX_SETTLING_CYCLES = 70
REGISTERS_BY_NAME = {register.name: register for register in REGISTERS}
WEIGHT_WORDS = NOISE_PROFILES[0].weight_words
POSE = Pose(15 << POSITION_FRACTION, 11 << POSITION_FRACTION, 300, encode_logarithm(6))


def draw_frame(rng):
    """Return a bright disc with a little noise."""
    rows, columns = np.indices((HEIGHT, WIDTH))
    is_inside = np.hypot(columns - 14.5, rows - 10.5) < 3.5
    return (40 + 150 * is_inside + rng.integers(0, 4, is_inside.shape)).astype(np.uint8)


class DetectorBench:
    """Each access starts in the cycle after the previous one ends."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.pyramid = GradientPyramid(draw_frame(self.rng))
        self.detector = Detector(WIDTH, HEIGHT)
        self.images = ReadPortModel(self.detector.image_port, self.rng, 0.8)
        self.gallery = ReadPortModel(self.detector.gallery_port, self.rng, 0.8)

    async def serve_write_port(self, ctx):
        port = self.detector.image_write_port
        for signal in (port.command.ready, port.data.ready, port.is_idle):
            ctx.set(signal, 1)
        signals = (port.command.valid, port.command.payload, port.data.valid, port.data.payload)
        addresses = []
        words = []
        async for _, _, has_command, command, has_word, word in ctx.tick().sample(*signals):
            if has_command:
                addresses += range(command.address, command.address + command.word_count)
            if has_word:
                words.append(word)
            while addresses and words:
                self.images.words[addresses.pop(0)] = words.pop(0)

    def run_testbench(self, testbench):
        ports = (self.images.serve_port, self.gallery.serve_port, self.serve_write_port)
        run_simulation(self.detector, testbench, *ports)

    async def access_register(self, ctx, name, pulse):
        bus = self.detector.bus
        ctx.set(bus.address, REGISTERS_BY_NAME[name].address // 4)
        ctx.set(pulse, 1)
        for _ in range(MAX_ACCESS_CYCLES):
            *_, done, result, is_idle = await ctx.tick().sample(
                bus.done, bus.result, self.detector.is_idle
            )
            assert not is_idle
            ctx.set(pulse, 0)
            if done:
                return result
        pytest.fail(f"the access to {name} timed out after {MAX_ACCESS_CYCLES} cycles")

    async def write_register(self, ctx, name, **fields):
        bus = self.detector.bus
        ctx.set(bus.data, int(pack_words(REGISTERS_BY_NAME[name], **fields)))
        ctx.set(bus.strobe, 0b1111)
        await self.access_register(ctx, name, bus.write)

    async def read_word(self, ctx, name):
        return await self.access_register(ctx, name, self.detector.bus.read)

    async def read_fields(self, ctx, name):
        return REGISTERS_BY_NAME[name].unpack_fields(await self.read_word(ctx, name))

    async def read_signed_value(self, ctx, name):
        return int(np.uint32(await self.read_word(ctx, name)).view(np.int32))

    async def run_job(self, ctx, core_name, **settings):
        await self.write_register(ctx, f"{core_name}_start", go=1, **settings)
        for poll_count in range(MAX_POLL_COUNT):
            if not (await self.read_fields(ctx, "status"))[f"{core_name}_busy"]:
                assert poll_count > 0
                return
        pytest.fail(f"{core_name} is still busy after {MAX_POLL_COUNT} polls")

    async def drain_queue(self, ctx, queue_name, *register_names):
        rows = []
        while (await self.read_fields(ctx, "status"))[f"has_{queue_name}"]:
            rows.append(tuple([await self.read_word(ctx, name) for name in register_names]))
            await self.write_register(ctx, "dequeue", **{queue_name: 1})
            assert len(rows) < MAX_POLL_COUNT
        return rows

    async def store_gallery(self, ctx, *arrays):
        words = np.concatenate(arrays, axis=None).tolist()
        self.gallery.words = dict(enumerate(words, GALLERY_ADDRESS))
        await self.write_register(ctx, "gallery_source", address=4 * GALLERY_ADDRESS)

    async def load_frame(self, ctx):
        frame = self.pyramid.images[0]
        for magnitude, word in enumerate(WEIGHT_WORDS.tolist()):
            fields = WEIGHTS.unpack_fields(word)
            await self.write_register(ctx, "weights", magnitude=magnitude, go=1, **fields)
        store_image(self.images.words, IMAGE_ADDRESSES[0], frame)
        await self.write_register(ctx, "image_source", address=4 * IMAGE_ADDRESSES[0])
        await self.write_register(ctx, "image_destination", address=4 * IMAGE_ADDRESSES[1])
        await self.run_job(ctx, "loader", level=0)
        for index, count in enumerate(count_noisy_pixels(frame)):
            assert await self.read_word(ctx, f"noise_count_{index}") == count

    async def check_proposers(self, ctx):
        threshold = NOISE_PROFILES[0].edge_threshold
        await self.run_job(ctx, "regions", threshold=threshold)
        regions = propose_regions(self.pyramid.levels[0] >> DIRECTION_BITS, threshold)
        rows = await self.drain_queue(ctx, "region", "region", "region_proposal")
        assert sorted(rows) == sorted(zip(*regions, strict=True)) != []

        await self.write_register(ctx, "image_source", address=4 * IMAGE_ADDRESSES[1])
        await self.run_job(ctx, "blobs", level=1)
        blobs = [word for (word,) in await self.drain_queue(ctx, "blob", "blob")]
        assert blobs == propose_blobs(self.pyramid.images[1], 1).tolist() != []

    async def check_matches(self, ctx):
        fields = {"x": 28, "y": 25, "log_radius": 60}
        proposals = pack_words(PROPOSAL, **fields)[None]
        await self.write_register(ctx, "proposal", **fields)
        await self.run_job(ctx, "describer", index=0)
        headers = pack_words(ANCHOR_HEADER, max_log_radius=np.full(3, 100))
        anchors = self.rng.integers(-MAX_VALUE, MAX_VALUE + 1, (3, *DESCRIPTOR_SHAPE))
        await self.store_gallery(ctx, pack_anchors(headers, anchors))
        await self.run_job(ctx, "matcher", anchor_count=len(headers), descriptor_count=1)
        descriptors = quantise_descriptors(compute_harmonics(self.pyramid, proposals, WEIGHT_WORDS))
        for rank, word in enumerate(match_descriptors(proposals, descriptors, headers, anchors)[0]):
            await self.write_register(ctx, "match_index", rank=rank)
            assert await self.read_word(ctx, "match") == word

    def make_points(self, count):
        x, y = self.rng.integers(-150, 150, (2, count))
        return pack_words(POINT, x=x, y=y) | self.rng.integers(0, 1 << 11, count) << 20

    async def check_coverage(self, ctx):
        words = self.make_points(4)
        points = unpack_words(POINT, words)
        await self.store_gallery(ctx, words)
        await self.run_job(ctx, "verifier", operation=Operation.COVER, argument=len(words))
        self.pyramid.cover_cells(
            *transform_points(np.array([POSE]), points["x"], points["y"], POINT_FRACTION)
        )
        for (row, column), is_covered in np.ndenumerate(self.pyramid.coverage):
            await self.write_register(ctx, "probe", column=column, row=row)
            assert (await self.read_fields(ctx, "status"))["is_probe_covered"] == is_covered

    async def check_verification(self, ctx):
        gains = self.rng.integers(0, 1 << 32, EDGE_POINT_COUNT) & 0x0F0F0F0F
        edges = np.column_stack([self.make_points(EDGE_POINT_COUNT), gains])
        interiors = self.make_points(INTERIOR_POINT_COUNT)
        await self.store_gallery(ctx, edges, interiors)
        await self.run_job(ctx, "verifier", operation=Operation.VERIFY)
        arrays = (np.array([value]) for value in (POSE, 0, edges, interiors))
        expected = np.column_stack(verify_poses(self.pyramid, *arrays, WEIGHT_WORDS, 0))[0]
        names = ("point_count", "expected_energy", "actual_energy", "cross_energy")
        assert expected.tolist() == [
            *[await self.read_signed_value(ctx, f"refined_{name}") for name in Pose._fields],
            *(await self.read_fields(ctx, "edge_sums")).values(),
            *[await self.read_signed_value(ctx, name) for name in names],
        ]


@pytest.mark.slow
def test_every_core_runs_through_the_registers():
    bench = DetectorBench()

    async def run_jobs(ctx):
        await bench.write_register(ctx, "pose_x", value=-5)
        assert await bench.read_signed_value(ctx, "pose_x") == -5
        await bench.load_frame(ctx)
        await bench.check_proposers(ctx)
        await bench.check_matches(ctx)
        for name, value in POSE._asdict().items():
            await bench.write_register(ctx, f"pose_{name}", value=value)
        await bench.check_coverage(ctx)
        await bench.check_verification(ctx)

        await bench.write_register(ctx, "regions_start", threshold=8, go=1)
        await ctx.tick().repeat(MAX_SETTLING_CYCLES)
        assert not ctx.get(bench.detector.is_idle)
        await ctx.tick().repeat(2 * WIDTH * HEIGHT)
        assert ctx.get(bench.detector.is_idle)
        assert (await bench.read_fields(ctx, "status"))["has_region"]

    bench.run_testbench(run_jobs)
