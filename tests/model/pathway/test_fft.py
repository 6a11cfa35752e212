import numpy as np
import pytest
import scipy.fft

from striate_model.pathway.fft import FFT_WIDTH, compute_fft

MAX_INPUT = 1 << FFT_WIDTH - 2


def make_test_lines(size):
    """Return full-scale noise, weak noise, the most negative constant, and a square wave.

    The square wave causes the largest possible bin. The result is indexed [part, sample, line].
    """
    noise = np.random.default_rng(0).integers(-MAX_INPUT, MAX_INPUT, (2, size, 2)) >> np.array(
        [0, 12]
    )
    phasor = np.exp(2j * np.pi * (np.arange(size) + 0.5) / size)
    square = (np.sign([phasor.real, phasor.imag]) * MAX_INPUT).astype(np.int64)
    return np.dstack([noise, np.full((2, size), -MAX_INPUT), square])


@pytest.mark.parametrize("size", [32, 64, 128, 256])
def test_model_agrees_with_scipy(size):
    real, imag = make_test_lines(size)
    expected = scipy.fft.fft(real + 1j * imag, axis=0)
    actual_real, actual_imag = compute_fft(real, imag)
    error = np.linalg.norm(actual_real + 1j * actual_imag - expected, axis=0)
    assert (error < 2e-4 * np.linalg.norm(expected, axis=0)).all()
    assert not actual_real[1:, 2].any()  # a constant causes no noise in the other bins
