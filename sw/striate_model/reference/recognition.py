"""The `robust` recogniser in floats. The modules of `..recognition` explain each step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..fixed import Floats, Mask
from ..kernels import Complexes
from ..map_format import REDUCED_FORMAT
from ..recognition import edges, normalisation, segmentation, shortlist, verification
from ..recognition.frame import CELL_SIZE, NEUTRAL_CHROMA, ColourFrame
from ..recognition.normalisation import CROP_SIZE, NO_CHROMA, OBJECT_LEVEL
from ..recognition.segmentation import Segmentation
from ..settings import FigureRules, Kind, Settings
from .figure import Figure
from .pathway import Trace, interpolate_image

_CROSS, _SQUARE = (ndimage.generate_binary_structure(2, order) for order in (1, 2))
_CROP_CENTRE = (CROP_SIZE - 1) / 2
_ANGLE_COUNT = 1024


def _find_foreground(luma: Floats, contrast: int, is_noisy: bool) -> Mask | None:
    """Return the cells that luminance alone identifies, if the border is dark or light."""
    for depth in (luma, 255 - luma):
        border = edges.get_border_cells(depth)
        if np.mean(border < edges.DARK_LIMIT) >= 0.5:
            is_fine = is_noisy and np.mean(border <= contrast) >= 0.5
            return depth > contrast if is_fine else depth >= edges.MID_LEVEL
    return None


def segment_frame(
    frame: ColourFrame, rules: FigureRules, full_frame: bool, is_retry: bool = False
) -> Segmentation:
    """Segment `frame`. Cells are rounded to integers, so the mask equals the integer model's."""
    height, width = frame.luma.shape
    luma = np.floor(frame.luma.reshape(height // 2, 2, width // 2, 2).mean((1, 3)) + 0.5)
    channels = np.dstack([luma, frame.expand_chroma(CELL_SIZE)])
    sharpness = np.sum(
        [abs(ndimage.correlate1d(channels, [1, -2, 1], axis, mode="nearest")) for axis in (0, 1)],
        (0, 3),
    )
    thresholds = rules.edge * 2 ** np.arange(edges.LEVEL_COUNT)
    noise_limits = rules.edge * np.array(edges.NOISE_LIMITS) / 2**edges.NOISE_LIMIT_FRACTION
    level = int(np.count_nonzero(noise_limits < np.quantile(sharpness, 0.5, method="lower")))
    border = edges.get_border_cells(luma)
    foreground = _find_foreground(luma, rules.contrast, level > 0)
    is_uniform = foreground is not None or np.ptp(border) <= 2 * rules.contrast
    if foreground is None:
        foreground = np.zeros(luma.shape, bool)

    barrier = ndimage.binary_dilation(sharpness > thresholds[level + is_retry], _CROSS) | foreground
    region = ndimage.binary_fill_holes(barrier)
    region = ndimage.binary_erosion(ndimage.binary_erosion(region, _CROSS), _SQUARE)
    core = (
        ndimage.binary_erosion(region, _CROSS) | foreground | region & (sharpness > thresholds[-1])
    )
    labels, _ = ndimage.label(core)
    kind, best_score, component = Kind.BLANK, 0.0, core
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        area = np.count_nonzero(labels[box] == label)
        margins = [
            (axis.start, side - axis.stop) for axis, side in zip(box, luma.shape, strict=True)
        ]
        side_count = np.count_nonzero(np.less(margins, segmentation.MARGIN_CELLS))
        is_clutter = side_count >= 2 and not is_uniform
        shift = segmentation.CLUTTER_SHIFT if is_clutter else segmentation.TOUCHING_SHIFT
        score = area / 2**shift if side_count else area
        if area >= segmentation.MIN_AREA and score > best_score:
            kind, best_score = Kind.PHOTO if is_clutter else Kind.FIGURE, float(score)
            component = labels == label
    if kind is Kind.PHOTO and not (full_frame or is_retry) and level + 1 < len(thresholds):
        return segment_frame(frame, rules, full_frame, is_retry=True)
    if full_frame and not is_uniform:
        kind = Kind.PHOTO
    if kind is not Kind.FIGURE:
        mask = np.full(luma.shape, kind is Kind.PHOTO)
        return Segmentation(kind, mask, mask)
    return Segmentation(
        kind,
        ndimage.binary_dilation(component, _SQUARE) & (region | foreground),
        ndimage.binary_erosion(component, _SQUARE),
        bool(np.mean(border >= edges.CLIPPED_LEVEL) >= 0.5),
    )


def _make_grid(size: int) -> Complexes:
    """Return points x + iy at unit spacing, centred on 0."""
    axis = np.arange(size) - (size - 1) / 2
    return np.asarray(axis + 1j * axis[:, None])


@dataclass(frozen=True)
class NormalisedObject:
    kind: Kind
    centre: complex
    radius: float
    colour: Floats
    """The fields of a `Colour`, in its order and units."""
    background: float
    crop: Floats


def normalise_object(frame: ColourFrame, masks: Segmentation) -> NormalisedObject:
    luma, chroma = frame.luma.astype(float), frame.expand_chroma()
    height, width = luma.shape

    def sample_grid(centre: complex, side: float, size: int) -> tuple[np.ndarray, ...]:
        """Return the points, their YCbCr, and if each is masked, interior and background."""
        points = centre + _make_grid(size) * side / size
        x, y = points.real.clip(0, width - 1), points.imag.clip(0, height - 1)
        rows, columns = (np.floor(axis + 0.5).astype(int) for axis in (y, x))
        is_inside = (abs(x - points.real) < 0.5) & (abs(y - points.imag) < 0.5)
        colours = np.dstack([interpolate_image(luma, x, y), chroma[rows, columns]])
        mask, interior = (plane[rows // 2, columns // 2] for plane in (masks.mask, masks.interior))
        return points, colours, mask & is_inside, interior, ~mask

    def average_colour(colours: Floats) -> Floats:
        return colours.mean(0) if len(colours) else np.array([0.0, NEUTRAL_CHROMA, NEUTRAL_CHROMA])

    left, right, top, bottom = masks.get_bounds()
    centre = complex(left + right + 0.5, top + bottom + 0.5)
    extents = (right - left, bottom - top)
    is_photo = masks.kind is Kind.PHOTO
    side = 2 * (min(extents) + 1 if is_photo else max(extents) + normalisation.BOUNDS_MARGIN)
    _, colours, masked, _, outside = sample_grid(centre, side, normalisation.COARSE_GRID_SIZE)
    background = average_colour(colours[outside])
    is_paper = masks.may_be_ink & (colours[..., 0] >= 256 - edges.DARK_LIMIT)
    level = average_colour(colours[masked & ~is_paper])[0]
    surrounding_luma, contrast = float(background[0]), abs(level - background[0])
    if masks.may_be_ink and level < normalisation.INK_LEVEL:
        luma, background[0] = 255 - luma, 255 - background[0]

    points, colours, masked, interior, _ = sample_grid(centre, side, normalisation.FINE_GRID_SIZE)
    distances = abs(colours[..., 0] - background[0])
    selected = masked & (interior | (distances >= contrast / 2))
    mean, radius = average_colour(colours[selected]), side / 2 / normalisation.CROP_RADII
    if not selected.any():
        radius = 0
    elif not is_photo:
        centre, radius = complex(points[selected].mean()), float(points[selected].std())

    side_of_crop = 2 * normalisation.CROP_RADII * radius
    _, colours, masked, interior, _ = sample_grid(centre, side_of_crop, 2 * CROP_SIZE)
    distances = abs(colours[..., 0] - background[0])
    gain = OBJECT_LEVEL / max(mean[0], normalisation.MIN_GAIN_LEVEL)
    values = (OBJECT_LEVEL + gain * (colours[..., 0] - mean[0])).clip(0, 255)
    if background[0] > mean[0]:
        values = np.minimum(values, np.where(interior, 255, OBJECT_LEVEL))
    values *= masked & (interior | (distances >= contrast / 2)) & selected.any()

    background_level = max(background[0], normalisation.MIN_LIGHT_LEVEL)
    tint = (128 * (mean[1:] - background[1:]) / max(background_level, mean[0])).clip(-127, 127)
    if frame.chroma is None:
        tint[:] = NO_CHROMA
    return NormalisedObject(
        masks.kind if selected.any() else Kind.BLANK,
        centre,
        radius,
        np.array([*tint, mean[0], 64 * mean[0] / background_level]),
        surrounding_luma,
        values.reshape(CROP_SIZE, 2, CROP_SIZE, 2).mean((1, 3)),
    )


def estimate_rotation(query: Complexes, entry: Complexes) -> float:
    """Return the clockwise radians at which two sets of [row, column] phases correlate best."""
    correlation = np.fft.ifft((query * entry.conj()).sum(0), _ANGLE_COUNT).real
    return float(2 * np.pi * correlation.argmax() / _ANGLE_COUNT)


def compare_patches(query: Floats, entry: Floats) -> float:
    """Return the distance between two [x or y, row, column] patches, from 0 to about 1."""
    radius = verification.SEARCH_RADIUS
    size = verification.BLOCK_SIZE
    count = verification.BLOCK_COUNT
    padded = np.pad(entry, ((0, 0), (radius, radius), (radius, radius)))
    displaced = sliding_window_view(padded, query.shape[1:], (1, 2))
    errors = abs(displaced - query[:, None, None]).sum(0)
    differences = errors.reshape(-1, count, size, count, size).sum((2, 4)).min(0)
    energies = (abs(query) + abs(entry)).sum(0).reshape(count, size, count, size).sum((1, 3))
    centre = np.ix_(verification.CENTRAL_BLOCKS, verification.CENTRAL_BLOCKS)
    whole = differences.sum() / (energies.sum() + 1)
    central = differences[centre].sum() / (
        energies[centre].sum() + verification.CENTRAL_ENERGY_FLOOR
    )
    return float(whole + max(central - whole, 0) / 2 + 4 * max(central - 1.5 * whole, 0))


def compute_colour_distances(query: Floats, entries: Floats) -> Floats:
    """Return the distance to each row of `entries`, from 0 to 1."""
    blue, red, luma, relative_luma = abs(entries - query).T
    has_chroma = (query[0] != NO_CHROMA) & (entries[:, 0] != NO_CHROMA)
    luma = np.minimum(luma, 2 * relative_luma).clip(max=shortlist.MAX_LUMA_DIFFERENCE)
    total = shortlist.CHROMA_WEIGHT * (blue + red) * has_chroma + shortlist.LUMA_WEIGHT * luma
    return np.asarray(total / 2**shortlist.DISTANCE_FRACTION).clip(max=1)


class RecogniserTrace:
    """The recogniser's stages for one frame. The pathway's are computed on first use."""

    def __init__(self, frame: ColourFrame, settings: Settings, full_frame: bool = False) -> None:
        self.segmentation = segment_frame(frame, settings.rules, full_frame)
        self.object = normalise_object(frame, self.segmentation)
        image = np.pad(self.object.crop, (0, REDUCED_FORMAT.size - CROP_SIZE))
        figure = Figure(Kind.FIGURE, image, _CROP_CENTRE, _CROP_CENTRE, CROP_SIZE / 2)
        self.pathway = Trace(figure, settings, REDUCED_FORMAT)

    @cached_property
    def phases(self) -> Complexes:
        bins = self.pathway.low_bins
        # A bin that is zero but for rounding noise has no phase.
        return np.asarray(bins / abs(bins).clip(1e-4 * abs(bins).max() + 1e-30))

    def sample_patch(self, angle: float) -> Floats:
        """Return the gradients at a clockwise angle in radians, in the units of their codes."""
        spacing = verification.PATCH_SPACING * (0.75 if self.object.kind is Kind.PHOTO else 1)
        points = _make_grid(verification.SAMPLED_SIZE) * spacing * np.exp(1j * angle)
        pixels = interpolate_image(
            self.object.crop, _CROP_CENTRE + points.real, _CROP_CENTRE + points.imag
        )
        responses = np.array([ndimage.sobel(pixels, axis)[1:-1, 1:-1] for axis in (1, 0)])
        limit = verification.MAX_GRADIENT
        gradients = (responses / 2**verification.GRADIENT_SHIFT).clip(-limit, limit)
        # Without this dead zone, the noise on a uniform surface would count as a mismatch.
        return np.asarray(np.where(abs(gradients) < 0.5, 0, gradients))
