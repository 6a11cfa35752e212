"""The points at which a template is verified, selected from a view at twice the verified size."""

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from ..fixed import Floats, Ints, quantise_values
from .cutout import Cutout, Points, compute_slopes, extrapolate_image, get_values, list_positions
from .geometry import ANGLE_BITS, LOG_FRACTION
from .gradients import ENERGY_THRESHOLDS, SOBEL_GAIN
from .noise import SOFTENINGS
from .template import AREA_GRID_SHIFT
from .verification import CORRECTION_FRACTION, EDGE_POINT_COUNT, INTERIOR_POINT_COUNT
from .words import (
    GAIN_FRACTION,
    GAINS,
    POINT,
    POINT_DIRECTION_BITS,
    POINT_FRACTION,
    pack_words,
)

OVERSAMPLING = 2
_SLOPE_SIGMA = 1.3
"""The blur after which the view's gradients resemble those of a frame's level."""
_MIN_INNER_SLOPE = 10
_MIN_PHOTO_SLOPE = 4
_MAX_INNER_EDGES = EDGE_POINT_COUNT // 3
_MIN_CONTOUR_POINTS = 8
_INTERIOR_DEPTH = 4.5
"""The distance from the contour beyond which the background does not affect a gradient."""
_MIN_END_FRACTION = 0.25
"""The share of contour points that face across the main direction, as at the ends of a rod."""
_SHIFT_SIGMA = 1.2
_INSTABILITY_FLOOR = 0.2
_MAX_INSTABILITY = 0.3
_STABLE_FRACTIONS = (0.3, 0.65)
"""The least and the greatest share of the interior from which its points are selected."""
_DAMPING = 0.03
_LOOP_GAIN = 1.7
"""It compensates for the weights of the pulls, which are below 1."""
_MAX_COORDINATE = POINT.fields[0].maximum
_CORRECTION_UNITS = np.array(
    [*[2**CORRECTION_FRACTION] * 2, 2**ANGLE_BITS / (2 * np.pi), 2**LOG_FRACTION / np.log(2)]
)


def spread_positions(positions: Points, count: int) -> Points:
    """Return `count` of `positions`, each the farthest from those before it."""
    indices = [0]
    distances = np.full(len(positions), np.inf)
    while len(indices) < count:
        distances = np.minimum(distances, abs(positions - positions[indices[-1]]))
        indices.append(int(distances.argmax()))
    return positions[indices[:count]]


def _interleave_groups(groups: list[Points]) -> Ints:
    """Return an order of the concatenated groups in which each prefix has their proportions."""
    fractions = [(np.arange(len(group)) + 0.5) / max(len(group), 1) for group in groups]
    return np.argsort(np.concatenate(fractions), kind="stable")


def _pack_points(offsets: Points, slopes: Points, is_contour: Ints | int = 0) -> Ints:
    x, y = (
        quantise_values(part, POINT_FRACTION).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
        for part in (offsets.real, offsets.imag)
    )
    direction = quantise_values(np.angle(slopes) / (2 * np.pi), POINT_DIRECTION_BITS)
    return pack_words(
        POINT,
        x=x,
        y=y,
        direction=direction % (1 << POINT_DIRECTION_BITS),
        magnitude=np.searchsorted(ENERGY_THRESHOLDS, abs(SOBEL_GAIN * slopes) ** 2, "right"),
        is_contour=is_contour,
    )


def _compute_gains(offsets: Points, normals: Points, radius: float) -> Ints:
    """Return each point's row of the damped least-squares solution for a similarity transform."""
    projected = offsets * normals.conj()
    jacobian = np.column_stack([normals.real, normals.imag, -projected.imag, projected.real])
    matrix = jacobian.T @ jacobian + _DAMPING * len(offsets) * np.eye(4)
    gains = np.linalg.solve(matrix, jacobian.T).T * _CORRECTION_UNITS * _LOOP_GAIN / radius
    limit = GAINS.fields[0].maximum
    columns = quantise_values(gains.T, GAIN_FRACTION).clip(-limit, limit)
    names = (field.name for field in GAINS.fields)
    return pack_words(GAINS, **dict(zip(names, columns, strict=True)))


class PointSelector:
    """Selects the points for one radius, in the pixels of a pyramid level."""

    def __init__(self, cutout: Cutout, radius: float) -> None:
        self._has_contour = not cutout.opacity.all()
        view = cutout.render_view(OVERSAMPLING * radius)
        self._radius = radius
        self._centre = len(view.opacity) / 2 * (1 + 1j)
        self._opacity = view.opacity
        self._mask = view.opacity >= 0.5 * view.opacity.max()
        self._depth: Floats = ndimage.distance_transform_edt(self._mask)
        image = view.weighted + (1 - view.opacity) * extrapolate_image(
            view.weighted, view.opacity, 3
        )
        self._slopes, self._contour_slopes = (
            OVERSAMPLING * compute_slopes(ndimage.gaussian_filter(values, _SLOPE_SIGMA))
            for values in (image, view.opacity)
        )

    @property
    def width(self) -> float:
        """The width of the object's thick parts, in RMS radii."""
        return float(2 * np.percentile(self._depth[self._mask], 95) / OVERSAMPLING / self._radius)

    def _get_offsets(self, positions: Points) -> Points:
        return (positions - self._centre) / (OVERSAMPLING * self._radius)

    def _select_inner_edges(self) -> Points:
        sizes = abs(self._slopes)
        min_slope = _MIN_INNER_SLOPE if self._has_contour else _MIN_PHOTO_SLOPE
        positions = list_positions((sizes > min_slope) & (self._depth > _INTERIOR_DEPTH))
        normals = get_values(self._slopes, positions) / get_values(sizes, positions)
        neighbours = np.maximum(
            *(get_values(sizes, positions + sign * normals) for sign in (1, -1))
        )
        ridges = positions[get_values(sizes, positions) >= neighbours]
        if self._has_contour:
            return spread_positions(ridges, min(_MAX_INNER_EDGES, len(ridges) // 4))
        # A photo's border may not be visible in a scene.
        return spread_positions(ridges, min(EDGE_POINT_COUNT - _MIN_CONTOUR_POINTS, len(ridges)))

    def _select_contour(self, count: int) -> list[Points]:
        """Return the points that face along the main direction, and those that face across it."""
        positions = list_positions(self._mask & (self._depth <= 1))
        slopes = get_values(self._contour_slopes, positions)
        is_clear = np.abs(slopes) >= 0.5 * np.median(np.abs(slopes))
        positions, orientations = positions[is_clear], np.exp(2j * np.angle(slopes[is_clear]))
        is_across = np.cos(np.angle(orientations) - np.angle(orientations.mean())) < 0.4
        if is_across.all() or not is_across.any():
            return [spread_positions(positions, count)]
        across_count = int(count * max(is_across.mean(), _MIN_END_FRACTION))
        return [
            spread_positions(positions[~is_across], count - across_count),
            spread_positions(positions[is_across], across_count),
        ]

    def select_edges(self) -> Ints:
        """Return a POINT and a GAINS for each edge point."""
        inner = self._select_inner_edges()
        groups = self._select_contour(EDGE_POINT_COUNT - len(inner))
        contour = np.concatenate(groups)
        slopes = np.append(
            get_values(self._contour_slopes, contour), get_values(self._slopes, inner)
        )
        normals = np.exp(1j * np.angle(slopes))
        # A contour pixel's centre is inside the object, by a distance that its opacity shows.
        depths = 1.9 * (get_values(ndimage.gaussian_filter(self._opacity, 0.7), contour) - 0.5)
        contour = contour - normals[: len(contour)] * depths.clip(-0.2, 0.8)
        offsets = self._get_offsets(np.append(contour, inner))
        is_contour = np.arange(EDGE_POINT_COUNT) < len(contour)
        words = (
            _pack_points(offsets, normals, is_contour.astype(np.int64)),
            _compute_gains(offsets, normals, self._radius),
        )
        return np.asarray(np.column_stack(words)[_interleave_groups([*groups, inner])])

    def _measure_instability(self) -> Floats:
        """Return how much a small shift would change each normalised gradient."""
        units = self._slopes / np.hypot(abs(self._slopes), SOFTENINGS["interior"])
        mean = ndimage.gaussian_filter(units, _SHIFT_SIGMA)
        energy = ndimage.gaussian_filter(np.abs(units) ** 2, _SHIFT_SIGMA)
        return np.asarray((energy - abs(mean) ** 2) / (energy + _INSTABILITY_FLOOR))

    def select_interior(self) -> Ints:
        min_depth = min(_INTERIOR_DEPTH, np.percentile(self._depth[self._mask], 90))
        positions = list_positions(self._depth >= min_depth)
        if len(positions) > INTERIOR_POINT_COUNT:
            instability = get_values(self._measure_instability(), positions)
            limit = np.clip(_MAX_INSTABILITY, *np.quantile(instability, _STABLE_FRACTIONS))
            positions = positions[instability <= limit]
        step = max(len(positions) // (6 * INTERIOR_POINT_COUNT), 1)
        positions = spread_positions(positions[::step], INTERIOR_POINT_COUNT)
        return _pack_points(self._get_offsets(positions), get_values(self._slopes, positions))

    def select_area(self) -> Ints:
        """Return the nodes of a grid that are inside the object, or else one point that is."""
        interval = OVERSAMPLING * self._radius / (1 << AREA_GRID_SHIFT)
        axis = np.arange(interval / 2, len(self._mask), interval)
        nodes = (axis + 1j * axis[:, None]).ravel()
        nodes = nodes[get_values(self._mask, nodes)]
        offsets = self._get_offsets(nodes if len(nodes) else list_positions(self._mask)[:1])
        return _pack_points(offsets, 0 * offsets)

    def trace_outline(self, vertex_count: int) -> Floats:
        """Return a polygon around the largest part of the object, with evenly spaced vertices."""
        lines = contour_generator(z=self._opacity / self._opacity.max()).lines(0.5)
        line = max(map(np.asarray, lines), key=len) @ [1, 1j] + 0.5 + 0.5j
        lengths = np.cumulative_sum(abs(np.diff(line)), include_initial=True)
        targets = np.linspace(0, lengths[-1], vertex_count, endpoint=False)
        offsets = self._get_offsets(np.interp(targets, lengths, line))
        return np.column_stack([offsets.real, offsets.imag])
