"""Scoring recognition results against the true labels."""

from dataclasses import dataclass

import numpy as np

from striate_model.fixed import Floats

from ..images.io import ResizedImage
from .gallery import Gallery
from .result import Recognition


@dataclass(frozen=True)
class Trial:
    name: str
    true_label: str
    image: ResizedImage
    result: Recognition

    @property
    def nearest_label(self) -> str | None:
        return self.result.nearest[0].label if self.result.nearest else None


@dataclass(frozen=True)
class Evaluation:
    """The trials of one gallery. A query is unknown if its true label is not enrolled."""

    gallery: Gallery
    trials: list[Trial]

    def split_trials(self) -> tuple[list[Trial], list[Trial]]:
        """Return the trials of the known queries, and those of the unknown queries."""
        labels = set(self.gallery.labels)
        known = [trial for trial in self.trials if trial.true_label in labels]
        return known, [trial for trial in self.trials if trial.true_label not in labels]

    def compute_outcomes(self) -> dict[str, list[bool]]:
        """Return, for each metric, whether each trial that it covers counts towards it."""
        known, unknown = self.split_trials()
        return {
            "accuracy": [trial.nearest_label == trial.true_label for trial in known],
            "labelled": [trial.result.label == trial.true_label for trial in known],
            "mislabelled": [trial.result.label not in (None, trial.true_label) for trial in known],
            "refused": [trial.result.label is None for trial in unknown],
        }

    def _get_margin_as_unknown(self, trial: Trial) -> float:
        """Return the margin that `trial` would have if its true label were not enrolled."""
        result = trial.result
        if trial.nearest_label is None:
            return -np.inf
        return result.runner_up_margin if trial.nearest_label == trial.true_label else result.margin

    def compute_margins(self) -> tuple[Floats, Floats]:
        """Return the margins of the known queries, and those of the unknown queries.

        A known query's margin is -inf unless its nearest label is correct. If there are no unknown
        queries, the known ones are used instead, each with its true label excluded.
        """
        known, unknown = self.split_trials()
        known_margins = [
            trial.result.margin if trial.nearest_label == trial.true_label else -np.inf
            for trial in known
        ]
        if unknown:
            unknown_margins = [
                trial.result.margin if trial.nearest_label else -np.inf for trial in unknown
            ]
        else:
            unknown_margins = [self._get_margin_as_unknown(trial) for trial in known]
        return np.array(known_margins), np.array(unknown_margins)
