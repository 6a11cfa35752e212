"""The float reference against SciPy and scikit-image."""

import numpy as np
import pytest
import scipy.fft
from scipy import ndimage
from skimage import filters, measure, transform

from striate_model.kernels import Gabor, sample_laplacian_of_gaussian, sample_oriented_kernel
from striate_model.map_format import MapFormat
from striate_model.reference import pathway
from striate_model.reference.figure import find_figure
from striate_model.reference.hologram import Hologram, compute_wave
from striate_model.settings import PRESETS, FigureRules
from support import frames

IMAGE = frames.make_noise_image(64).astype(float)
MAP_FORMAT = MapFormat.from_frame_size(64)


def test_log_polar_agrees_with_scikit_image():
    def convert_to_cartesian(points):
        theta, rho = points.T
        radius = 40 * MAP_FORMAT.ring_ratio ** (rho - 63)
        angle = 2 * np.pi * theta / 64
        return np.column_stack([20.3 + radius * np.cos(angle), 35.5 + radius * np.sin(angle)])

    expected = transform.warp(IMAGE, convert_to_cartesian, order=1, mode="constant", clip=False)
    assert pathway.sample_log_polar(IMAGE, MAP_FORMAT, 20.3, 35.5, 40) == pytest.approx(
        expected, abs=1e-9
    )


def test_equation_1_is_scipys_laplacian_of_gaussian():
    # SciPy scales its sampled Gaussian to unit sum; equation 1 does not.
    sampled_sum = np.sum(np.exp(-2 * np.arange(-2, 3) ** 2)) / np.sqrt(np.pi / 2)
    expected = ndimage.gaussian_laplace(np.pad([[1.0]], 2), 0.5, mode="constant") * sampled_sum**2
    assert sample_laplacian_of_gaussian() == pytest.approx(expected)
    assert sample_laplacian_of_gaussian().sum() == pytest.approx(-1.152, abs=1e-3)


def test_equation_2_is_a_convolution_with_periodic_columns():
    kernel = np.arange(25.0).reshape(5, 5)
    expected = ndimage.convolve(np.tile(IMAGE, 3), kernel, mode="nearest")[:, 64:128]
    assert pathway.apply_log_filter(IMAGE, kernel) == pytest.approx(expected)


@pytest.mark.parametrize("angle", [0, 0.4, 2.0])
def test_equation_3_is_scikit_images_gabor_minus_its_offset(angle):
    def make_scikit_kernel(omega):
        kernel = filters.gabor_kernel(omega / (2 * np.pi), angle, sigma_x=1, sigma_y=2, n_stds=9)
        y, x = np.array(kernel.shape) // 2
        return kernel[y - 6 : y + 7, x - 6 : x + 7] * 4 * np.pi / np.sqrt(2 * np.pi)

    expected = make_scikit_kernel(1) - np.exp(-(np.pi**2) / 2) * make_scikit_kernel(0)
    assert sample_oriented_kernel(Gabor(), angle, 6) == pytest.approx(expected)


def test_equations_4_and_5_agree_with_convolution_in_space():
    kernels = [sample_oriented_kernel(Gabor(), np.pi * index / 7, 15) for index in range(7)]
    expected = np.max([abs(ndimage.convolve(IMAGE, k, mode="wrap")) for k in kernels], 0)
    assert pathway.compute_gabor_energy(IMAGE, Gabor(), 7) == pytest.approx(expected)


def test_the_papers_order_of_operations_produces_the_same_template():
    """The paper multiplies the modulus by each filter's response; Striate inverts it first."""
    trace = pathway.Trace.from_frame(frames.make_object_image(size=64), PRESETS["paper"])
    modulus = abs(scipy.fft.fft2(trace.log))
    energies = []
    for index in range(36):
        kernel = scipy.fft.ifftshift(
            sample_oriented_kernel(Gabor(), np.pi * index / 36, 32)[:-1, :-1]
        )
        energies.append(abs(scipy.fft.ifft2(modulus * scipy.fft.fft2(kernel))))
    assert trace.template == pytest.approx(np.max(energies, 0))


def test_equations_6_to_8_agree_with_the_explicit_matrix():
    templates = [frames.make_noise_image(8, seed).astype(float) for seed in range(4)]
    centred = templates[0].ravel() - templates[0].sum() / (2 * 64)
    assert compute_wave(templates[0]) == pytest.approx(centred / np.linalg.norm(centred))
    matrix = sum(
        np.outer(compute_wave(template), compute_wave(template)) for template in templates[1:]
    )
    recalled = Hologram(templates[1:]).recall(templates[0])
    assert recalled.ravel() == pytest.approx(matrix @ compute_wave(templates[0]))


def test_centroid_and_radius_agree_with_scikit_image():
    mask = ndimage.median_filter(frames.make_object_image("face") > 14, 3)
    (region,) = measure.regionprops(mask.astype(int))
    geometry = find_figure(frames.make_object_image("face"), FigureRules())
    assert (geometry.y, geometry.x) == pytest.approx(region.centroid)
    assert geometry.outer_radius == pytest.approx(2.6 * np.sqrt(np.trace(region.inertia_tensor)))


def test_pooling_agrees_with_scikit_image():
    pools = measure.block_reduce(IMAGE[:16], (4, 8), np.mean).ravel()
    roots = np.sqrt(pools + pools.mean())
    assert pathway.compute_signature(IMAGE, MAP_FORMAT) == pytest.approx(
        roots / np.linalg.norm(roots)
    )
