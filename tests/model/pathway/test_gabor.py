import numpy as np
import pytest
from scipy import ndimage

from striate_model.fixed import compute_snr_db
from striate_model.kernels import Gabor, sample_oriented_kernel
from striate_model.pathway.gabor import compute_energy_exponent, compute_gabor_energy
from striate_model.pathway.gabor_bank import make_angle_groups, make_gabor_bank
from striate_model.pathway.gabor_fold import RADIUS
from striate_model.settings import Build, Settings
from support import frames
from support.streams import SIZE


def test_groups_cover_each_orientation_once_and_fit_the_table():
    for count in range(1, 181):
        groups = make_angle_groups(count)
        angles = [
            round(np.degrees(angle), 6) % 180
            for t, response_mask in groups
            for bit, angle in enumerate((t, np.pi - t, np.pi / 2 - t, np.pi / 2 + t))
            if response_mask >> bit & 1
        ]
        assert sorted(angles) == pytest.approx(np.arange(count) * 180 / count)
        assert len(groups) <= Build().groups


@pytest.mark.parametrize("orientations", [1, 2, 3, 7, 36, 180])
@pytest.mark.parametrize("kernel", [Gabor(), Gabor(kappa=1.0)], ids=["default", "zero-mean"])
def test_folded_model_agrees_with_direct_convolution(kernel, orientations):
    image = frames.make_noise_image(SIZE).astype(np.int64) << 8
    bank = make_gabor_bank(kernel, orientations)
    raw = compute_gabor_energy(image[np.arange(-RADIUS, SIZE + RADIUS) % SIZE], bank.words)
    kernels = [
        sample_oriented_kernel(kernel, np.pi * i / orientations, 12) for i in range(orientations)
    ]
    expected = np.max([abs(ndimage.convolve(1.0 * image, k, mode="wrap")) for k in kernels], 0)
    # With no DC term, the response to noise is much weaker.
    min_snr_db = 40 if kernel == Gabor() else 25
    assert (
        compute_snr_db(raw * 2.0 ** compute_energy_exponent(0, bank.fraction), expected)
        > min_snr_db
    )


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda u, v: np.exp(-(u**2 + v**2) / 50) + 0j, "99% of its energy"),
        (lambda u, v: v * np.exp(-(u**2) - v**2) + 0j, "even in v"),
    ],
)
def test_unsupported_kernels_are_rejected(kernel, message):
    with pytest.raises(ValueError, match=message):
        make_gabor_bank(kernel, 4)


@pytest.mark.parametrize("count", [0, 181])
def test_orientation_count_is_checked(count):
    with pytest.raises(ValueError, match="orientations must be 1 to 180"):
        Settings(orientations=count)
