"""Vectors for the frame store, and for the stages that the testbench connects to one."""

from dataclasses import asdict
from typing import Any

import numpy as np

from striate_hw.memory.frame_store import FrameStore
from striate_hw.memory.tile_port import LANES, TILE_LATENCY, flatten_rows
from striate_model.fixed import Frame, Ints
from striate_model.pathway.figure import POSITION_FRACTION, encode_figure_rules, find_figure
from striate_model.pathway.sampler import sample_bilinear
from striate_model.recognition.chain import RecogniserTrace
from striate_model.settings import Build, FigureRules, Kind, Settings

from ..recogniser_stimuli import make_object_frame
from ..stimuli import Random
from .script import DEFAULT_TIMEOUT_CYCLES, Script

RECOGNISER_FRAME_SHAPE = (32, 32)
"""The height and width of the recogniser's test frames, which every build accepts."""
_PIXELS_PER_WORD = 4
_READ_COUNT = 16
_SAMPLED_ROW_COUNT = 16


def make_figure_frame(random: Random, size: int) -> Frame:
    """Return a bright, textured, L-shaped object on a uniform background. No pixel is 0."""
    is_object = make_object_frame(random, (size, size), background=0).luma > 0
    return np.where(is_object, random.integers(120, 256, (size, size)), 40).astype(np.uint8)


def _write_pixels(script: Script, store: FrameStore, size: int, pixels: Any) -> None:
    """Write `pixels` to the top left corner of a frame store whose side length is `size`."""
    words = pixels.reshape(len(pixels), -1, _PIXELS_PER_WORD)
    row, column = np.indices(words.shape[:2])
    address = row * size // _PIXELS_PER_WORD + column
    script.queue_items(store.pixels, {"address": address, "data": words, "strobe": 0b1111})
    script.drain_streams()


def _expect_quads(
    script: Script, store: FrameStore, pixels: Any, mask: Any, positions: Ints
) -> None:
    """Read the 2x2 block at each (y, x) of `positions`, and compare its pixels and mask bits."""
    quads = store.quads
    for y, x in positions.tolist():
        block = np.s_[y : y + 2, x : x + 2]
        script.set_port(quads.y, y)
        script.set_port(quads.x, x)
        script.pulse_port(quads.read)
        script.wait_cycles(store.QUAD_LATENCY - 1)
        cells = {
            row: {
                column: {"pixel": pixels[block][row, column], "mask": mask[block][row, column]}
                for column in range(2)
            }
            for row in range(2)
        }
        script.expect_port(quads.cells, cells)


def _make_strip(pixels: Any, mask: Any) -> dict[int, dict[str, int]]:
    return {lane: {"pixel": pixels[lane], "mask": mask[lane]} for lane in range(LANES)}


def add_frame_store_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Write four rows through `pixels`, `strips` and `tiles`, and read through every read port."""
    pixels = random.integers(256, size=(4, build.size))
    mask = np.zeros_like(pixels)
    _write_pixels(script, core, build.size, pixels)

    strip = np.s_[1, LANES : 2 * LANES]
    strip_address = {"y": 1, "strip": 1}
    pixels[strip], mask[strip] = random.integers([[256], [2]], size=(2, LANES))
    script.set_port(core.strips.target, strip_address)
    script.set_port(core.strips.written, _make_strip(pixels[strip], mask[strip]))
    script.pulse_port(core.strips.write)
    positions = random.integers((3, 2 * LANES - 1), size=(_READ_COUNT, 2))
    _expect_quads(script, core, pixels, mask, positions)
    script.set_port(core.strips.source, strip_address)
    script.pulse_port(core.strips.read)
    script.wait_cycles(core.STRIP_LATENCY - 1)
    script.expect_port(core.strips.cells, _make_strip(pixels[strip], mask[strip]))

    # The tile ports' addresses are 0. Only the even columns of that tile are written.
    tile = pixels[:2, :LANES]
    new_tile = random.integers(256, size=tile.shape)
    tile[:, 0::2] = new_tile[:, 0::2]
    for port, pixel in zip(flatten_rows(core.tiles.written), new_tile.flat, strict=True):
        script.set_port(port, pixel)
    script.set_port(core.tiles.lanes, 0x5555)
    script.set_port(core.tiles.lanes, 0)
    script.set_port(core.tiles.read, 1)
    script.wait_cycles(TILE_LATENCY)
    for port, pixel in zip(flatten_rows(core.tiles.cells), tile.flat, strict=True):
        script.expect_port(port, pixel)


def add_figure_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Segment one frame, and check its geometry and samples of its mask."""
    size = build.size
    store = FrameStore(size)
    script.connect_frame_store(store, "strips")
    frame = make_figure_frame(random, size)
    rules = encode_figure_rules(FigureRules(), border_length=4 * size - 4)
    geometry, masked_image = find_figure(frame, rules, True)

    script.set_port(core.rules, rules)
    script.set_port(core.enable, 1)
    _write_pixels(script, store, size, frame)
    script.queue_items(core.o, geometry.to_fields())
    script.queue_items(core.start, [0])
    script.drain_streams(DEFAULT_TIMEOUT_CYCLES + size**2)
    positions = random.integers(size // 4, 3 * size // 4, (_READ_COUNT, 2))
    _expect_quads(script, store, frame, masked_image > 0, positions)


def add_sampler_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Sample the frame's first rows, and points beyond its top, left and right edges."""
    size = build.size
    store = FrameStore(size)
    script.connect_frame_store(store, "quads")
    gain = 1
    image = np.zeros((size, size), np.int64)
    image[:_SAMPLED_ROW_COUNT] = random.integers(256 >> gain, size=(_SAMPLED_ROW_COUNT, size))
    one_pixel = 1 << POSITION_FRACTION
    x = random.integers(-2 * one_pixel, (size + 1) * one_pixel, 256)
    y = random.integers(-2 * one_pixel, (_SAMPLED_ROW_COUNT - 2) * one_pixel, 256)

    script.set_port(core.found, {"kind": Kind.PHOTO, "gain": gain})
    _write_pixels(script, store, size, image[:_SAMPLED_ROW_COUNT])
    script.queue_items(core.o, sample_bilinear(image, gain, x, y))
    script.queue_items(core.i, {"x": x, "y": y})


def add_front_end_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check the crop and the measurement of one small colour frame."""
    store = FrameStore(build.size)
    script.connect_frame_store(store, "quads")
    frame = make_object_frame(random, RECOGNISER_FRAME_SHAPE)
    height, width = RECOGNISER_FRAME_SHAPE
    settings = Settings()
    trace = RecogniserTrace(frame, settings)
    measurement = asdict(trace.measurement)
    bound_names = ("left", "right", "top", "bottom")
    measurement["bounds"] = dict(zip(bound_names, measurement["bounds"], strict=True))

    frame_format = {"last_column": width - 1, "last_row": height - 1, "colour": 1}
    script.set_port(core.frame_format, frame_format)
    rules = settings.rules
    script.set_port(core.thresholds, {"edge": rules.edge, "contrast": rules.contrast})
    # A chroma word holds two blocks, and a block covers 4x4 pixels.
    block_pairs = (frame.get_chroma().astype(np.int64) @ [1, 256]).reshape(height // 4, -1, 2)
    row, column = np.indices(block_pairs.shape[:2])
    address = row * build.size // 8 + column
    script.queue_items(core.chroma, {"address": address, "data": block_pairs, "strobe": 0b11})
    _write_pixels(script, store, build.size, frame.luma)

    y, x = np.indices(trace.crop.shape)
    script.queue_items(core.crop, {"x": x, "y": y, "value": trace.crop})
    script.queue_items(core.o, measurement)
    script.pulse_port(core.start)
    script.drain_streams(DEFAULT_TIMEOUT_CYCLES + build.size**2)
