"""A sufficient condition for a template's equilibrium to be independent of its initial state."""

import numpy as np

from striate_model.cnn.template import DISCRETE, Dynamics
from striate_model.fixed import Floats

_FREQUENCY_COUNT = 128
_TOLERANCE = 1e-9


def _compute_frequency_response(weights: Floats) -> np.ndarray:
    padded = np.pad(weights, (0, _FREQUENCY_COUNT - len(weights)))
    return np.fft.fft2(np.roll(padded, -(len(weights) // 2), axis=(0, 1)))


def has_unique_equilibrium(template: Dynamics) -> bool:
    """Return True only if every initial state leads to the same output.

    This holds if the loop gain is below 1 at every spatial frequency. A continuous-time template
    must have the standard output function.
    """
    names = list(template.layers)
    gains = np.zeros((len(names), len(names)))
    for index, (name, layer) in enumerate(template.layers.items()):
        for source_name, weights in layer.A.items():
            response = _compute_frequency_response(weights)
            gain = float(np.abs(response).max())
            if source_name == name and template.cell != DISCRETE:
                gain = float(response.real.max())
                # An uncoupled cell with a gain of 1 integrates B*u + z, and so settles at its sign.
                if np.allclose(response, 1):
                    gain = 1 - 2 * _TOLERANCE
            gains[index, names.index(source_name)] = gain
    if template.cell == DISCRETE:  # The hard limiter's gain is unbounded.
        return not gains.any()
    return bool(np.linalg.eigvals(gains).real.max() < 1 - _TOLERANCE)
