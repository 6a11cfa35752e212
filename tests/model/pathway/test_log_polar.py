import numpy as np
import pytest

from striate_model.map_format import REDUCED_FORMAT, MapFormat
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.log_polar import compute_log_polar_points

ONE_PIXEL = 1 << POSITION_FRACTION
PAPER_FORMAT = MapFormat.from_frame_size(256)


def test_first_ring_radius_of_the_paper_format():
    assert 127.5 * PAPER_FORMAT.ring_radii[0] == pytest.approx(0.244, abs=5e-4)


@pytest.mark.parametrize("outer_radius", [0, 3, 127.5, 700])
@pytest.mark.parametrize("map_format", [PAPER_FORMAT, REDUCED_FORMAT])
def test_model_points_are_on_the_rings(outer_radius, map_format):
    x, y = compute_log_polar_points(
        map_format, 100 * ONE_PIXEL, 30 * ONE_PIXEL, int(outer_radius * ONE_PIXEL)
    )
    directions = np.exp(2j * np.pi * np.arange(map_format.size) / map_format.size)
    rings = np.outer(outer_radius * map_format.ring_radii, directions)
    assert abs((x + 1j * y) / ONE_PIXEL - (100 + 30j + rings)).max() < 1e-4 + 1e-6 * outer_radius
