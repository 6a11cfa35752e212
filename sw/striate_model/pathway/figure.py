"""The figure core: the foreground's mask, centroid and radius. The mask involves no rounding."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from ..fixed import Frame, Ints, Mask
from ..settings import FigureRules, Kind

POSITION_FRACTION = 16
"""Fraction bits of positions and lengths, in pixels."""
RADIUS_FACTOR_FRACTION = 20
"""Fraction bits of the rule `reach`, the ratio of the outer radius to the RMS radius."""
TRIM_FRACTION = 8
"""Fraction bits of the rule `trim_squared`."""


@dataclass(frozen=True)
class Figure:
    """The figure core's result. Positions and lengths have POSITION_FRACTION fraction bits."""

    kind: Kind
    background: int
    """The lower median of the border's pixels."""
    is_inverted: bool
    """The object is dark on a light background, so each pixel becomes its distance from it."""
    gain: int
    """The frame's block exponent: the left shift that brings its brightest pixel to 8 bits."""
    x: int
    y: int
    outer_radius: int
    """The radius of the log-polar map's last ring."""

    def to_fields(self) -> dict[str, int]:
        """Return the values under their names in the registers and in the RTL's layout."""
        return {
            "kind": self.kind,
            "ground": self.background,
            "ink": self.is_inverted,
            "gain": self.gain,
            "x": self.x,
            "y": self.y,
            "reach": self.outer_radius,
        }


def encode_figure_rules(rules: FigureRules, border_length: int) -> dict[str, int]:
    """Return `rules` as register fields, for a frame whose border has `border_length` pixels."""

    def compute_max_outlier_count(min_uniform_fraction: float) -> int:
        fractions = np.arange(border_length) / border_length
        return int(np.count_nonzero(fractions >= min_uniform_fraction))

    return {
        "contrast": rules.contrast,
        "contrast_shift": rules.contrast_shift,
        "dark": rules.dark,
        "light": rules.light,
        "ink_shift": rules.ink_shift,
        "most_marked": compute_max_outlier_count(rules.plain),
        "most_marked_extreme": compute_max_outlier_count(rules.plain_extreme),
        "trim_squared": round(rules.trim**2 * 2**TRIM_FRACTION),
        "trims": rules.trims,
        "reach": round(rules.reach * 2**RADIUS_FACTOR_FRACTION),
    }


def get_border_pixels(frame: Frame) -> Ints:
    edges = [frame[0], frame[-1], frame[1:-1, 0], frame[1:-1, -1]]
    return np.concatenate(edges).astype(np.int64)


def measure_border(frame: Frame, rules: dict[str, int]) -> tuple[int, int, bool]:
    """Return the background level, the contrast threshold, and whether the border is uniform."""
    border = np.sort(get_border_pixels(frame))
    background = int(border[len(border) // 2 - 1])
    threshold = max(rules["contrast"], background >> rules["contrast_shift"])
    is_extreme = not rules["dark"] <= background < rules["light"]
    max_outlier_count = rules["most_marked_extreme" if is_extreme else "most_marked"]
    outlier_count = int(np.count_nonzero(abs(border - background) > threshold))
    return background, threshold, outlier_count <= max_outlier_count


def apply_majority_filter(mask: Mask) -> Mask:
    """Return the pixels whose 3x3 neighbourhood has at least five set; outside counts as clear."""
    padded = np.pad(mask, 1).view(np.uint8)
    column_sums = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray(column_sums[:, :-2] + column_sums[:, 1:-1] + column_sums[:, 2:] >= 5)


def _compute_prefix_fill(mask: Mask) -> Mask:
    """Return the pixels with a set pixel at or above them, and one at or to the left of them."""
    return np.logical_or.accumulate(mask, 0) & np.logical_or.accumulate(mask, 1)


def find_figure(frame: Frame, rules: dict[str, int], enabled: bool = True) -> tuple[Figure, Ints]:
    """Return the core's result, and the masked and possibly inverted image that is sampled.

    `rules` comes from `encode_figure_rules`. Without `enabled`, the whole frame is used.
    """
    geometry, mask = _compute_mask(frame, rules, enabled)
    offset = geometry.background if geometry.is_inverted else 0
    return geometry, abs(frame.astype(np.int64) - offset) * mask


def _compute_mask(frame: Frame, rules: dict[str, int], enabled: bool) -> tuple[Figure, Mask]:
    pixels = frame.astype(np.int64)
    size = len(frame)
    background, threshold, is_uniform = measure_border(frame, rules)
    gain = 8 - max(int(frame.max()).bit_length(), 1)
    above_threshold = abs(pixels - background) > threshold
    foreground = apply_majority_filter(above_threshold)
    if not (enabled and is_uniform and foreground.any()):
        centre = size - 1 << POSITION_FRACTION - 1
        kind = Kind.PHOTO if above_threshold.any() else Kind.BLANK
        geometry = Figure(kind, background, False, gain, centre, centre, outer_radius=centre)
        return geometry, np.ones_like(foreground)

    foreground_sum = int(pixels[foreground].sum())
    is_inverted = foreground_sum << rules["ink_shift"] < background * int(foreground.sum())
    reversed_fill = _compute_prefix_fill(foreground[::-1, ::-1])[::-1, ::-1]
    filled = _compute_prefix_fill(foreground) & reversed_fill

    # Measure the moments, and `trims` times remove the pixels far from the centroid and repeat.
    mask = filled
    indices = np.arange(size)
    for iteration in range(rules["trims"] + 1):
        column_counts, row_counts = mask.sum(0), mask.sum(1)
        count = int(row_counts.sum())
        sum_x = int(column_counts @ indices)
        sum_y = int(row_counts @ indices)
        sum_of_squares = int((column_counts + row_counts) @ indices**2)
        spread = count * sum_of_squares - sum_x**2 - sum_y**2  # (count * RMS radius) ** 2
        if iteration < rules["trims"]:
            # The test is distance <= trim * RMS radius, squared and multiplied by `count`.
            scale = rules["trim_squared"] + (1 << TRIM_FRACTION)
            bound = (spread * scale >> TRIM_FRACTION) // count - sum_of_squares
            x_terms = indices * (count * indices - 2 * sum_x)
            y_terms = indices * (count * indices - 2 * sum_y)
            mask = filled & (x_terms + y_terms[:, None] <= bound)

    x = (sum_x << POSITION_FRACTION) // count
    y = (sum_y << POSITION_FRACTION) // count
    spread_root = isqrt(spread << 2 * POSITION_FRACTION)
    outer_radius = (spread_root * rules["reach"] >> RADIUS_FACTOR_FRACTION) // count
    return Figure(Kind.FIGURE, background, is_inverted, gain, x, y, outer_radius), mask
