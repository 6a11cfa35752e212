"""The figure stage in floating point: the foreground's mask, centroid and radius."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..fixed import Floats, Frame, Mask
from ..settings import FigureRules, Kind


@dataclass(frozen=True)
class Figure:
    """The figure stage's result. Positions and lengths are in pixels."""

    kind: Kind
    image: Floats
    """The sampler's input: masked, and inverted if the object is dark on a light background."""
    x: float
    y: float
    outer_radius: float
    """The radius of the log-polar map's last ring."""


def _fill_spans(mask: Mask, axis: int) -> Mask:
    """Return the pixels from the first to the last set pixel of each line along `axis`."""
    prefix_counts = np.cumsum(mask, axis)
    return np.asarray((prefix_counts > 0) & (prefix_counts - mask < mask.sum(axis, keepdims=True)))


def find_figure(frame: Frame, rules: FigureRules, enabled: bool = True) -> Figure:
    """Segment a square `frame`. Without `enabled`, the whole frame is used."""
    image = frame.astype(np.float64)
    border = np.concatenate([image[[0, -1]].ravel(), image[1:-1, [0, -1]].ravel()])
    background = float(np.quantile(border, 0.5, method="lower"))
    threshold = max(rules.contrast, background / 2**rules.contrast_shift)
    is_extreme = not rules.dark <= background < rules.light
    min_uniform_fraction = rules.plain_extreme if is_extreme else rules.plain
    is_uniform = np.mean(np.abs(border - background) <= threshold) >= min_uniform_fraction

    above_threshold = np.abs(image - background) > threshold
    neighbour_counts = sliding_window_view(np.pad(above_threshold, 1), (3, 3)).sum((2, 3))
    foreground = np.asarray(neighbour_counts >= 5)
    if not (enabled and is_uniform and foreground.any()):
        centre = (len(frame) - 1) / 2
        kind = Kind.PHOTO if above_threshold.any() else Kind.BLANK
        return Figure(kind, image, centre, centre, outer_radius=centre)

    if image[foreground].mean() < background / 2**rules.ink_shift:
        image = np.abs(image - background)
    filled = _fill_spans(foreground, 0) & _fill_spans(foreground, 1)
    mask = filled
    rows, columns = np.mgrid[: len(frame), : len(frame)]
    for iteration in range(rules.trims + 1):
        x, y = columns[mask].mean(), rows[mask].mean()
        distances = np.hypot(columns - x, rows - y)
        rms_radius = np.sqrt(np.mean(distances[mask] ** 2))
        if iteration < rules.trims:
            # The tolerance keeps pixels exactly on the circle, as the integer model does.
            mask = filled & (distances <= rules.trim * rms_radius + 1e-9)
    return Figure(Kind.FIGURE, image * mask, x, y, rules.reach * rms_radius)
