import numpy as np
from scipy import ndimage

from striate_hw.pathway.raster import Raster
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.sampler import SAMPLE_FRACTION, sample_bilinear
from support import frames
from support.streams import SIZE, run_stream, with_backpressure

ONE_PIXEL = 1 << POSITION_FRACTION


def test_model_is_bilinear_with_zero_outside_the_frame():
    image = frames.make_noise_image(SIZE).astype(np.int64)
    x, y = np.random.default_rng(0).integers(-3 * ONE_PIXEL, (SIZE + 2) * ONE_PIXEL, (2, 800))
    # These are far left of the frame, its first and last pixels, and far right of the frame.
    x[:4] = ONE_PIXEL * np.array([-90, 0, SIZE - 1, 100])
    y[:4] = ONE_PIXEL * np.array([0, 0, SIZE - 1, 5])

    expected = ndimage.map_coordinates(
        image.astype(float), [y / ONE_PIXEL, x / ONE_PIXEL], order=1, mode="grid-constant"
    )
    actual = sample_bilinear(image, 0, x, y)
    assert abs(actual - expected * 2**SAMPLE_FRACTION).max() <= 1


@with_backpressure
def test_raster_wraps_past_the_last_row(gaps, stalls):
    requests = [{"first": SIZE - 1, "count": 2}, {"first": 9, "count": 0}, {"first": 4, "count": 1}]
    points = run_stream(Raster(SIZE), requests, 3 * SIZE, gaps, stalls)
    expected = [(x * ONE_PIXEL, y * ONE_PIXEL) for y in (SIZE - 1, 0, 4) for x in range(SIZE)]
    assert [(point.x, point.y) for point in points] == expected
