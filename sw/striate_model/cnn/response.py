"""The response of a linearised network to each spatial frequency.

A set of matrices, one per frequency, is an array of shape (rows, columns, frequencies).
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..fixed import Floats
from .template import Dynamics

Spectrum = NDArray[np.complex128]
Frequencies = tuple[Floats, Floats]
"""The vertical and the horizontal frequencies of a grid, in radians per cell."""

RATE_TOLERANCE = 1e-9
"""A growth rate of smaller magnitude is zero."""
_TAYLOR_TERMS = 8
_MAX_TAYLOR_NORM = 1 / 8

# The slowest modes of a long run are near the frequencies 0 and pi, so the grid is denser there.
_NEAR_ZERO = np.pi / 12 / 2.0 ** np.arange(1, 7)
_HALF_AXIS = np.r_[np.linspace(0, np.pi, 13), _NEAR_ZERO, np.pi - _NEAR_ZERO]
_GRID = (_HALF_AXIS, np.r_[_HALF_AXIS, -_HALF_AXIS[1:]])


def compute_spectrum(weights: Floats, frequencies: Frequencies = _GRID) -> Spectrum:
    """Return the gain of a correlation with `weights` at each frequency of the grid."""
    offsets = np.arange(len(weights)) - len(weights) // 2
    vertical, horizontal = (np.exp(1j * np.outer(axis, offsets)) for axis in frequencies)
    return np.ravel(vertical @ weights @ horizontal.T)


def _multiply_matrices(left: Spectrum, right: Spectrum) -> Spectrum:
    return np.asarray((left[:, :, None] * right).sum(1))


def _raise_to_power(matrices: Spectrum, exponent: int) -> Spectrum:
    result = matrices
    for bit in f"{exponent:b}"[1:]:
        result = _multiply_matrices(result, result)
        if bit == "1":
            result = _multiply_matrices(result, matrices)
    return result


def _make_identity(matrices: Spectrum) -> Floats:
    return np.eye(len(matrices))[..., None]


def _list_exponentials(generator: Spectrum, time: float) -> list[tuple[float, Spectrum]]:
    """Return pairs of t and exp(t * `generator`), for values of t that double up to `time`."""
    norm = float(np.abs(generator).sum(1).max()) * time
    doubling_count = math.ceil(math.log2(max(norm / _MAX_TAYLOR_NORM, 1)))
    time /= 2**doubling_count
    identity = _make_identity(generator)
    exponential = identity + generator * (time / _TAYLOR_TERMS)
    for order in reversed(range(1, _TAYLOR_TERMS)):
        exponential = identity + _multiply_matrices(generator * (time / order), exponential)
    exponentials = [(time, exponential)]
    for _ in range(doubling_count):
        time *= 2
        exponential = _multiply_matrices(exponential, exponential)
        exponentials.append((time, exponential))
    return exponentials


def _compute_eigenvalues(matrices: Spectrum) -> Spectrum:
    return np.ravel(matrices if len(matrices) == 1 else np.linalg.eigvals(matrices.T))


@dataclass(frozen=True)
class Sensitivity:
    """How much an error in one layer changes the state of any layer by the end of a run."""

    gains: Floats
    """By layer and frequency: the response to a constant error on the right of its equation."""
    memory_times: Floats
    """By layer: the time over which independent errors in its state add in quadrature."""


class LinearResponse:
    """The dynamics of `template` while each output function is at its largest slope."""

    def __init__(self, template: Dynamics) -> None:
        self._template = template
        self._layers = list(template.layers.values())
        self._taus = np.array([layer.tau for layer in self._layers])
        self._max_slopes = tuple(max(layer.function.slopes) for layer in self._layers)

    def _compute_jacobians(
        self, slopes: tuple[float, ...], frequencies: Frequencies = _GRID
    ) -> Spectrum:
        feedback = np.array(
            [
                [
                    slope * compute_spectrum(layer.A.get(name, np.zeros((1, 1))), frequencies)
                    for name, slope in zip(self._template.layers, slopes, strict=True)
                ]
                for layer in self._layers
            ]
        )
        return np.asarray((feedback - _make_identity(feedback)) / self._taus[:, None, None])

    @cached_property
    def _jacobians(self) -> Spectrum:
        return self._compute_jacobians(self._max_slopes)

    @cached_property
    def rates(self) -> Spectrum:
        """The complex growth rates, with each layer saturated or at either extreme of its slope."""
        extreme_slopes = [
            {0, min(layer.function.slopes), max(layer.function.slopes)} for layer in self._layers
        ]
        jacobians = map(self._compute_jacobians, product(*extreme_slopes))
        return np.concatenate([_compute_eigenvalues(matrices) for matrices in jacobians])

    @cached_property
    def growth_rate(self) -> float:
        """The rate of the fastest growing mode, or 0 if none grows.

        It is at least 1 if a discontinuous output is fed back.
        """
        rate = float(self.rates.real.max())
        for layer in self._layers:
            for name, weights in layer.A.items():
                if weights.any() and self._template.layers[name].function.has_discontinuity:
                    return max(rate, 1)
        return rate if rate > RATE_TOLERANCE else 0

    def list_slowest_rates(self, shape: tuple[int, int]) -> Floats:
        """Return the rates, in magnitude, of the smoothest and the roughest modes of an image."""
        vertical, horizontal = (np.pi * np.array([0, 1, side - 1, side]) / side for side in shape)
        jacobians = self._compute_jacobians(self._max_slopes, (vertical, horizontal))
        return np.asarray(np.abs(_compute_eigenvalues(jacobians)))

    def compute_sensitivity(self, time: float) -> Sensitivity:
        """Return the sensitivity of a run of duration `time`.

        A mode that grows soon saturates, so errors are counted only over its time constant.
        """
        generator = self._jacobians - 2 * self.growth_rate * _make_identity(self._jacobians)
        exponentials = _list_exponentials(generator, time)
        times = np.array([0, *(end for end, _ in exponentials)])
        responses = [np.abs(exponential).max(0) for _, exponential in exponentials]
        samples = np.array([np.ones_like(responses[0]), *responses])
        gains = np.trapezoid(samples, times, axis=0) / self._taus[:, None]
        return Sensitivity(gains, np.trapezoid(samples**2, times, axis=0).max(1))

    def estimate_euler_error(self, time: float, step: float, bias_gain: float) -> float:
        """Return forward Euler's largest error on a full-scale sinusoid. No mode may grow.

        It includes the error of rounding `time` to whole steps. `bias_gain` is a bias map's.
        """
        # The input is one more state variable, which is constant.
        generator = np.pad(self._jacobians, ((0, 1), (0, 1), (0, 0)))
        for index, layer in enumerate(self._layers):
            constant = abs(layer.z) + (abs(bias_gain) if index == 0 else 0)
            generator[index, -1] = (abs(compute_spectrum(layer.B)) + constant) / layer.tau
        _, exact = _list_exponentials(generator, time)[-1]
        step_count = max(round(time / step), 1)
        with np.errstate(over="ignore", invalid="ignore"):
            euler = _raise_to_power(_make_identity(generator) + step * generator, step_count)
            errors = np.abs(euler - exact)[:-1]
        # An input that would drive the output beyond its range is outside the linear dynamics.
        max_output = max(layer.function.max_magnitude for layer in self._layers)
        errors[:, -1] /= np.maximum(abs(exact[:-1, -1]).max(0) / max_output, 1)
        return float(np.nan_to_num(errors.sum(1).max(), nan=np.inf))


get_response = lru_cache(64)(LinearResponse)
"""Return the cached LinearResponse of a template."""
