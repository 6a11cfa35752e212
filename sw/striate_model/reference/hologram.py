"""The paper's associative memory (equations 6 to 8), which stores whole templates."""

import numpy as np

from ..fixed import Floats


def compute_wave(template: Floats) -> Floats:
    """Return `template` flattened, minus half its mean, and scaled to unit length (equation 8)."""
    centred = template.ravel() - template.mean() / 2
    return np.asarray(centred / (np.linalg.norm(centred) or 1))


class Hologram:
    """The matrix G of equation 6, stored as its factors `waves`: in full it has 2**32 elements."""

    def __init__(self, templates: list[Floats]) -> None:
        self.waves = np.array([compute_wave(template) for template in templates])

    def overlaps(self, template: Floats) -> Floats:
        """Return the inner product of the wave of `template` with each stored wave."""
        return np.asarray(self.waves @ compute_wave(template))

    def recall(self, template: Floats) -> Floats:
        """Return G times the wave of `template`, in the shape of `template` (equation 7)."""
        return np.asarray(self.overlaps(template) @ self.waves).reshape(template.shape)
