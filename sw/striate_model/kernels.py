"""The paper's continuous filter kernels, from which the weight tables are sampled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .fixed import Floats

Complexes = NDArray[np.complex128]
OrientedKernel = Callable[[Floats, Floats], Complexes]
"""A function of (u, v), where u is parallel to the carrier and v is perpendicular to it."""


def sample_laplacian_of_gaussian(sigma: float = 0.5) -> Floats:
    """Sample the paper's equation 1 on a 5x5 grid.

    The weights are not corrected to a zero sum. For the default `sigma` their sum is -1.152.
    """
    y, x = np.mgrid[-2:3, -2:3]
    exponent = (x**2 + y**2) / (2 * sigma**2)
    return np.asarray(-(1 - exponent) * np.exp(-exponent) / (np.pi * sigma**4))


@dataclass(frozen=True)
class Gabor:
    """The Gabor kernel of the paper's equation 3.

    `omega` is the carrier frequency in radians per sample, and `kappa` sets the DC correction.
    The defaults are the paper's, and have a DC gain of 3.0. The mean is zero if `kappa == omega`.
    """

    omega: float = 1.0
    kappa: float = float(np.pi)

    def __call__(self, u: Floats, v: Floats) -> Complexes:
        envelope = np.exp(-(4 * u**2 + v**2) / 8) / np.sqrt(2 * np.pi)
        carrier = np.exp(1j * self.omega * u)
        dc_correction = np.exp(-(self.kappa**2) / 2)
        return np.asarray(envelope * (carrier - dc_correction))


def sample_oriented_kernel(kernel: OrientedKernel, angle: float, radius: int) -> Complexes:
    """Rotate `kernel` by `angle` radians, and sample it from -`radius` to `radius` as [y, x]."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    cos, sin = np.cos(angle), np.sin(angle)
    return kernel(x * cos + y * sin, y * cos - x * sin)
