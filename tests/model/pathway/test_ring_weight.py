import pytest

from striate_model.map_format import MapFormat
from striate_model.pathway.ring_weight import MANTISSA_FRACTION, make_ring_table


@pytest.mark.parametrize("power", [0, 1, 1.5, 2])
def test_table_keeps_the_inner_rings_precise(power):
    map_format = MapFormat.from_frame_size(256)
    mantissas, shifts = make_ring_table(map_format, power)
    weights = mantissas / 2.0 ** (MANTISSA_FRACTION + shifts)
    assert weights == pytest.approx(map_format.ring_radii**power, rel=1e-4)
