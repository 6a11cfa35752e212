"""The expected result of each library template, computed without a CNN. True and +1 are black."""

import numpy as np
from scipy import fft, ndimage

CROSS = ndimage.generate_binary_structure(2, 1)
SQUARE = np.ones((3, 3), bool)
RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
CENTRE_AND_LEFT = [[0, 0, 0], [1, 1, 0], [0, 0, 0]]


def count_neighbours(image, mode="constant", weights=RING):
    """Return the weighted number of black cells around each cell. `mode` is SciPy's boundary."""
    return ndimage.correlate(image.astype(int), weights, mode=mode)


def match_pattern(image, pattern, mode="constant"):
    """Return where `image` matches `pattern`: rows of 1 (black), 0 (white) and . (either)."""
    symbols = np.array([list(row) for row in pattern.split()])
    must_be_black = (symbols == "1").astype(int)
    must_be_white = (symbols == "0").astype(int)
    has_all_black = count_neighbours(image, mode, must_be_black) == must_be_black.sum()
    has_all_white = count_neighbours(image, mode, must_be_white) == 0
    return has_all_black & has_all_white


def detect_components(line):
    """Return one black cell per black run in `line`, at every second index from the end."""
    _, component_count = ndimage.label(line)
    result = np.zeros_like(line)
    result[::-2][:component_count] = True
    return result


def detect_diagonal_components(image):
    result = np.zeros_like(image)
    y, x = np.indices(image.shape)
    for offset in np.unique(x - y):
        on_diagonal = x - y == offset
        result[on_diagonal] = detect_components(image[on_diagonal])
    return result


def fill_concavities(image):
    """Set each cell with at least four black neighbours to black, until no cell changes."""
    dilated = image | (count_neighbours(image) >= 4)
    return image if np.array_equal(dilated, image) else fill_concavities(dilated)


def solve_linear_template(image, corner_weight, side_weight, centre_weight, time):
    """Return the exact state at `time` for a symmetric 3x3 A, starting from `image`.

    The cosine transform diagonalises such a template if the boundary is zero-flux.
    """
    y, x = (2 * np.cos(np.pi * np.arange(length) / length) for length in image.shape)
    rates = centre_weight - 1 + side_weight * np.add.outer(y, x) + corner_weight * np.outer(y, x)
    return fft.idctn(fft.dctn(image) * np.exp(rates * time))


def apply_binomial_filter(image):
    for axis in (0, 1):
        image = ndimage.convolve1d(image, [0.25, 0.5, 0.25], axis, mode="nearest")
    return image


BINARY = {
    "edge": lambda image: image & ~ndimage.minimum_filter(image, 3, mode="nearest"),
    "corner": lambda image: image & (count_neighbours(image) <= 3),
    "not": lambda image: ~image,
    "erosion": lambda image: ndimage.binary_erosion(image, CROSS),
    "dilation": lambda image: ndimage.binary_dilation(image, CROSS),
    "hole_fill": lambda image: ndimage.binary_fill_holes(image, CROSS),
    "ccd_horizontal": lambda image: np.apply_along_axis(detect_components, 1, image),
    "ccd_vertical": lambda image: np.apply_along_axis(detect_components, 0, image),
    "ccd_diagonal": detect_diagonal_components,
    "shadow_left": lambda image: np.maximum.accumulate(image[:, ::-1], 1)[:, ::-1],
    "shadow_down": lambda image: np.maximum.accumulate(image, 0),
    "column_fill": lambda image: np.broadcast_to(image.any(0), image.shape),
    "isolated_points": lambda image: image & (count_neighbours(image) == 0),
    "remove_isolated": lambda image: image & (count_neighbours(image) > 0),
    "shift_east": lambda image: np.hstack([image[:, :1], image[:, :-1]]),
    "shift_north": lambda image: np.vstack([image[1:], image[-1:]]),
    "diagonal_line": lambda image: match_pattern(image, "0.1 .1. 1.0"),
    "remove_vertical": lambda image: match_pattern(image, ".0. .1. .0."),
    "pattern_match": lambda image: match_pattern(image, "101 .1. 101"),
    "right_contour": lambda image: match_pattern(image, "... 110 ..."),
    "junction": lambda image: image & (count_neighbours(image, "nearest") >= 3),
    "thinning_phase1": lambda image: image & ~match_pattern(image, "00. 011 .1.", "nearest"),
    "concave_fill": fill_concavities,
}
"""Each function maps a binary image to the expected output."""

WITH_STATE = {
    "and": lambda image, markers: (~markers, image & ~markers),
    "or": lambda image, markers: (markers, image | markers),
    "difference": lambda image, markers: (~markers, ~markers & ~image),
    "masked_shadow": lambda image, markers: (
        markers & ~image,
        ndimage.binary_propagation(markers & ~image, CENTRE_AND_LEFT, ~image),
    ),
    "recall": lambda image, markers: (
        markers & image,
        ndimage.binary_propagation(markers & image, SQUARE, image),
    ),
    "delete_marked": lambda image, markers: (
        image & ~markers,
        image & ~ndimage.binary_propagation(markers & image, CROSS, image),
    ),
}
"""Each function maps a binary image and sparse markers to an initial state and the output."""

GREY = {
    "grey_edge": lambda image: (
        np.sign(9 * (image - ndimage.uniform_filter(image, 3, mode="nearest")) - 0.5),
        0,
    ),
    "threshold": lambda image: (np.sign(image - 0.4), 0),
    "diffusion": lambda image: (solve_linear_template(image, 0.1, 0.15, 0, 4), 1 / 64),
    "heat_5point": lambda image: (solve_linear_template(image, 0, 1, -3, 2), 1 / 64),
    "average_binomial": lambda image: (apply_binomial_filter(image), 1e-3),
}
"""Each function maps a grey image to the expected output and the tolerance."""


def _count_min_equal_neighbours(output, weights):
    """Return the minimum, over all cells, of the number of neighbours with the cell's colour."""
    is_black = output > 0
    black_count = count_neighbours(is_black, "nearest", weights)
    return np.where(is_black, black_count, weights.sum() - black_count).min()


def _is_halftone(image, output):
    """Return whether `output` approximates `image` after a low-pass filter."""
    error = ndimage.gaussian_filter(output - image, 1.5)[4:-4, 4:-4]
    return np.sqrt(np.mean(error**2)) < 0.15


PROPERTIES = {
    "small_object_removal": lambda _, output: _count_min_equal_neighbours(output, RING) >= 4,
    "smooth_binarise": lambda _, output: _count_min_equal_neighbours(output, CROSS * RING) >= 2,
    "halftone_3x3": _is_halftone,
    "halftone_5x5": _is_halftone,
}
"""For templates with no unique correct output: a predicate on an image and its binary output."""


def make_blob_image(shape, seed=0, sigma=1.2, speck_probability=0.04):
    """Return thresholded noise of smoothness `sigma`, with randomly inverted single cells."""
    random = np.random.default_rng(seed)
    smooth_noise = ndimage.gaussian_filter(random.normal(size=shape), sigma, mode="wrap")
    return (smooth_noise > 0.02) ^ (random.random(shape) < speck_probability)


def make_grey_image(shape, seed=0, sigma=2.0, peak=1.0):
    """Return noise of smoothness `sigma` and amplitude `peak`, as cell values of 8-bit pixels."""
    smooth_noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    pixels = np.rint((1 - peak * smooth_noise / abs(smooth_noise).max()) * 127.5)
    return 1 - pixels / 127.5
