"""The distance up to which each label accepts a query.

`python -m striate.recognition.fit_thresholds SET...` fits the constants of `ThresholdModel`.
"""

from dataclasses import dataclass

import numpy as np

from ..fixed import Ints, quantise_values
from .decision import RATIO_FRACTION, DecisionRule
from .normalisation import NO_CHROMA
from .shortlist import DISTANCE_FRACTION


@dataclass(frozen=True)
class ThresholdModel:
    """The constants from which each label's thresholds are derived. Distances are from 0 to 1."""

    base_distance: float = 0.25
    """The distance that a label with one entry accepts, which covers other poses of that image."""
    chroma_gain: float = 1.0
    """The extra distance per unit of saturation. A match in a saturated colour is distinctive, so
    it allows a larger difference in shape."""
    max_distance: float = 0.5
    max_ratio: float = 0.8125
    """The largest accepted ratio of the nearest label's distance to the next label's."""

    def compute_limits(self, same_label_distances: Ints, colours: Ints) -> tuple[int, int]:
        """Return a label's largest accepted distances for a colour query and for a grey one.

        `same_label_distances` has, for some of the label's entries, the distance to the nearest of
        its other entries. A query is expected to be about as far from its nearest entry. `colours`
        has a row per entry. All the distances have DISTANCE_FRACTION fraction bits.
        """
        limits = np.full(2, self.base_distance)
        if len(same_label_distances):
            spread = np.median(same_label_distances) / 2**DISTANCE_FRACTION
            saturations = abs(colours[:, :2]).sum(1) / 128
            has_chroma = all(colours[:, 0] != NO_CHROMA)
            bonus = self.chroma_gain * np.median(saturations) if has_chroma else 0
            limits = np.maximum(limits, spread) + np.array([bonus, 0])
            limits = np.minimum(limits, self.max_distance)
        colour_limit, grey_limit = quantise_values(limits, DISTANCE_FRACTION).tolist()
        return colour_limit, grey_limit

    def make_rule(self, min_overlap: int | None = None) -> DecisionRule:
        return DecisionRule(round(self.max_ratio * 2**RATIO_FRACTION), min_overlap)


THRESHOLDS = ThresholdModel()
