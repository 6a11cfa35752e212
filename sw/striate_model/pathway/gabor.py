"""The Gabor core: each pixel's maximum response modulus over all orientations."""

from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from ..fixed import Floats, Ints, compute_integer_sqrt
from .gabor_fold import PRODUCTS, RADIUS, REAL_SUM_COUNT, RESPONSE_SIGNS, Fold

ROUNDED_BITS = 13
"""The number of low bits of a response that are rounded off before it is squared."""
ENERGY_WIDTH = 18
_BAND_HEIGHT = 8
"""The number of rows that are filtered at once, so that the arrays stay in the CPU's cache."""
_SORTED_PRODUCTS = sorted(PRODUCTS, key=lambda product: product.sum_index)
_REAL_PRODUCT_COUNT = sum(product.sum_index < REAL_SUM_COUNT for product in PRODUCTS)
_PART_SLICES = (slice(_REAL_PRODUCT_COUNT), slice(_REAL_PRODUCT_COUNT, None))
"""The ranges of _SORTED_PRODUCTS that form the real and the imaginary part of a response."""
_OPERAND_PARAMETERS = [
    (operand.fold, operand.fold.transposed, operand.transpose_sign, operand.dropped_bits)
    for operand in (product.operand for product in _SORTED_PRODUCTS)
]
"""The properties of each product's operand, precomputed because every band needs them."""


def compute_energy_exponent(input_exponent: float, weight_fraction: int) -> float:
    """Return the output's exponent. The square root has one more fraction bit than a response."""
    return input_exponent - weight_fraction + ROUNDED_BITS - 1


def _fold_pair(positive: np.ndarray, negative: np.ndarray, offset: int, is_odd: bool) -> np.ndarray:
    """Combine the pixels at +`offset` and at -`offset` along one axis."""
    if offset == 0:
        return positive
    return np.asarray(positive - negative if is_odd else positive + negative)


def _compute_operands(rows: Ints) -> Floats:
    """Return the operands, indexed [product, pixel], of a band with RADIUS rows of margin."""
    height = len(rows) - 2 * RADIUS
    width = rows.shape[1]
    padded = np.pad(rows, ((0, 0), (RADIUS, RADIUS)), "wrap").astype(np.int32)

    @cache
    def fold_vertically(y: int, is_odd: bool) -> np.ndarray:
        return _fold_pair(padded[RADIUS + y :][:height], padded[RADIUS - y :][:height], y, is_odd)

    def fold_quadrants(fold: Fold) -> np.ndarray:
        lines = fold_vertically(fold.y, fold.odd_y)
        right, left = RADIUS + fold.x, RADIUS - fold.x
        return _fold_pair(
            lines[:, right : right + width], lines[:, left : left + width], fold.x, fold.odd_x
        )

    operands = np.empty((len(PRODUCTS), height, width))
    for plane, parameters in zip(operands, _OPERAND_PARAMETERS, strict=True):
        fold, transposed, transpose_sign, dropped_bits = parameters
        value = fold_quadrants(fold)
        if transpose_sign > 0:
            value = value + fold_quadrants(transposed)
        elif transpose_sign < 0:
            value = value - fold_quadrants(transposed)
        plane[:] = value >> dropped_bits if dropped_bits else value
    return operands.reshape(len(PRODUCTS), -1)


def _make_response_matrices(words: Ints) -> list[Floats]:
    """Return the matrices that map operands to the real and to the imaginary responses.

    Each has a row per orientation, and includes the right shift by ROUNDED_BITS. Doubles represent
    every sum exactly, and their matrix products are much faster than those of integers.
    """
    weight_indices = [product.weight_index for product in _SORTED_PRODUCTS]
    weights = words[:, weight_indices] * [1 << product.shift for product in _SORTED_PRODUCTS]
    sign_indices = np.array([product.sum_index % REAL_SUM_COUNT for product in _SORTED_PRODUCTS])
    matrices = []
    for part, part_slice in enumerate(_PART_SLICES):
        matrix_rows = [
            (group_weights * np.array(signs[part])[sign_indices])[part_slice]
            for group_weights, response_mask in zip(weights, words[:, -1], strict=True)
            for response, signs in enumerate(RESPONSE_SIGNS)
            if response_mask >> response & 1
        ]
        matrices.append(np.array(matrix_rows) / (1 << ROUNDED_BITS))
    return matrices


def compute_gabor_energy(rows: Ints, words: Ints) -> Ints:
    """Filter all but the first and last RADIUS `rows` with a bank's `words`. Columns wrap."""
    real_matrix, imag_matrix = _make_response_matrices(words)
    real_slice, imag_slice = _PART_SLICES
    bands = []
    with threadpool_limits(1):  # for matrices this small, more BLAS threads only add overhead
        for first_row in range(0, len(rows) - 2 * RADIUS, _BAND_HEIGHT):
            operands = _compute_operands(rows[first_row : first_row + _BAND_HEIGHT + 2 * RADIUS])
            real = real_matrix @ operands[real_slice]
            imag = imag_matrix @ operands[imag_slice]
            for part in (real, imag):  # round and square in place
                part += 0.5
                np.square(np.floor(part, out=part), out=part)
            bands.append(np.add(real, imag, out=real).max(0).astype(np.int64))
    return compute_integer_sqrt(np.concatenate(bands) << 2).reshape(-1, rows.shape[1])
