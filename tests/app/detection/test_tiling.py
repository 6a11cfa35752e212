"""The tiles' geometry and the merging of their objects, without the detector."""

import numpy as np
import pytest
from PIL import Image

from striate.detection.frames import SourceImage, read_still
from striate.detection.merging import make_sighting, merge_sightings
from striate.detection.result import DetectedObject, make_disc_outline
from striate.detection.tiling import MAX_TILE_COUNT, Tile, list_tiles, plan_tiles, render_frames

LEFT_TILE = Tile(0j, 1 + 0j, (640, 480), (False, False, True, False))
RIGHT_TILE = Tile(460 + 0j, 1 + 0j, (640, 480), (True, False, False, False))
WHOLE_TILE = Tile(0j, 2 + 0j, (550, 240), (False, False, False, False))


def test_frame_of_the_native_size_is_unchanged():
    pixels = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    (frame,) = render_frames(read_still(pixels), plan_tiles((640, 480), min_zoom=0.9))
    assert np.array_equal(frame, pixels)


@pytest.mark.parametrize(
    ("size", "reduction"), [((1501, 907), 1), ((777, 1300), 1), ((201, 150), 1), ((1800, 1200), 3)]
)
def test_every_tile_maps_a_spot_to_its_source_position(size, reduction):
    y, x = (
        np.indices((size[1] // reduction, size[0] // reduction)) * reduction + (reduction - 1) / 2
    )
    spot = 0.43 * size[0] + 0.55j * size[1]
    pixels = np.rint(255 * np.exp(-(abs(x + 1j * y - spot) ** 2) / 100)).astype(np.uint8)
    plan = plan_tiles(size, min_zoom=0.45)
    frames = render_frames(SourceImage(Image.fromarray(pixels), size), plan)
    rows, columns = np.indices((480, 640)) + 0.5
    covered_zooms = set()
    for tile, frame in zip(list_tiles(plan), frames, strict=True):
        if frame.max() > 200 and tile.measure_clearance(np.array([spot])) > 30:
            position = np.average(columns + 1j * rows, weights=frame)
            assert abs(tile.origin + tile.step * position - spot) < 0.1
            covered_zooms.add(tile.step)
    assert len(covered_zooms) == len(plan.zooms)


@pytest.mark.parametrize(
    ("size", "is_undersampled"),
    [((4000, 3000), False), ((16000, 16000), True), ((2_000_000, 100), True)],
)
def test_tile_count_is_bounded(size, is_undersampled):
    plan = plan_tiles(size, min_zoom=0.4)
    assert 1 < len(list_tiles(plan)) <= MAX_TILE_COUNT
    assert plan.is_undersampled == is_undersampled


def test_objects_that_no_zoom_resolves_are_reported():
    assert not plan_tiles((640, 480), min_zoom=1.9).is_undersampled
    assert plan_tiles((640, 480), min_zoom=2.1).is_undersampled


def make_object(label, x, radius=20, score=0.8):
    outline = make_disc_outline((x, 100), radius)
    return DetectedObject(label, (x, 100), radius, score=label and score, outline=outline)


def merge_tiles(left=(), right=(), whole=()):
    tiles = ((LEFT_TILE, left), (RIGHT_TILE, right), (WHOLE_TILE, whole))
    sightings = [
        make_sighting(detected, tile, index)
        for index, (tile, objects) in enumerate(tiles)
        for detected in objects
    ]
    return merge_sightings(filter(None, sightings))


def test_best_sighting_of_an_object_is_kept():
    best = make_object("a", 551, score=0.9)
    assert merge_tiles([make_object("b", 550)], [best], [make_object(None, 552)]) == [best]


@pytest.mark.parametrize("label", [None, "a"])
def test_object_that_a_tile_cuts_is_left_to_another_tile(label):
    complete = make_object(None, 645, 30)
    assert merge_tiles([make_object(label, 625, 18)], [complete]) == [complete]


def test_overlapping_objects_are_kept_if_one_tile_found_both():
    pair = [make_object("a", 540, score=0.9), make_object("a", 555)]
    assert merge_tiles([pair[0]], [make_object("a", 541, score=0.85), pair[1]]) == pair


def test_details_inside_a_large_unknown_object_are_dropped():
    large = make_object(None, 400, 90)
    assert merge_tiles([make_object(None, 380), make_object(None, 440)], [], [large]) == [large]


def test_object_in_the_padding_is_dropped():
    assert merge_tiles(whole=[make_object(None, 1150)]) == []
