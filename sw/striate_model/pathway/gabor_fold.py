"""The folding that lets the Gabor core compute four orientations from one set of products.

The kernel at angle t, mirrored or transposed, is the kernel at 180 - t, 90 - t or 90 + t degrees.
The window is split into parts that those symmetries leave unchanged or negate. The four complex
responses are then signed sums of the same eight partial sums. That takes 149 products, against
over 700 for four direct convolutions.
"""

from dataclasses import dataclass
from itertools import product

RADIUS = 6

# Each table is one quadrant of the kernel at 0 <= t <= 45 degrees, indexed [y][x].
#   "#"      a weight of WEIGHT_WIDTH bits, on a multiplier
#   a digit  a weight of LUT_WEIGHT_WIDTH bits, multiplied in LUTs; the digit is its left shift
#   "."      no tap
# The imaginary part is elongated perpendicular to the carrier, so it has more rows than columns.
REAL_TAPS = ("######1", "######1", "######1", "#####1.", "#####..", "###1...", "111....")
IMAG_TAPS_ODD_X = (".###...", ".###...", ".####..", ".###2..", ".##2...", ".#2....", ".......")
IMAG_TAPS_ODD_Y = (".......", "#####..", "#####..", "####2..", "###2...", "#22....", "2......")

WEIGHT_WIDTH = 12
LUT_WEIGHT_WIDTH = 4
OPERAND_WIDTH = 18
INPUT_WIDTH = 17
REAL_SUM_COUNT = 4
"""The number of real partial sums. As many imaginary ones follow them."""


@dataclass(frozen=True)
class Fold:
    """The sum of the pixels at (+-x, +-y), negated on the negative side of each odd axis."""

    x: int
    y: int
    odd_x: bool
    odd_y: bool

    @property
    def transposed(self) -> Fold:
        return Fold(self.y, self.x, self.odd_y, self.odd_x)

    @property
    def taps(self) -> list[tuple[int, int, int]]:
        """The x, y and sign of each pixel."""
        return [
            (
                x_sign * self.x,
                y_sign * self.y,
                (x_sign if self.odd_x else 1) * (y_sign if self.odd_y else 1),
            )
            for x_sign in ((1, -1) if self.x else (1,))
            for y_sign in ((1, -1) if self.y else (1,))
        ]


@dataclass(frozen=True)
class Operand:
    """A fold, plus `transpose_sign` (-1, 0 or 1) times its transpose."""

    fold: Fold
    transpose_sign: int = 0

    @property
    def taps(self) -> list[tuple[int, int, int]]:
        """The x, y and sign of each pixel."""
        if not self.transpose_sign:
            return self.fold.taps
        transposed = self.fold.transposed.taps
        return self.fold.taps + [(x, y, sign * self.transpose_sign) for x, y, sign in transposed]

    @property
    def dropped_bits(self) -> int:
        """The number of low bits that are truncated so that the sum fits in OPERAND_WIDTH."""
        return max(0, INPUT_WIDTH + len(self.taps).bit_length() - 1 - OPERAND_WIDTH)


@dataclass(frozen=True)
class Weight:
    pattern: Operand
    """The taps that share this weight in the kernel at angle t."""
    uses_luts: bool
    """Its products are computed in LUTs instead of multipliers."""
    shift: int
    """The left shift from the stored value to the weight."""

    @property
    def width(self) -> int:
        return LUT_WEIGHT_WIDTH if self.uses_luts else WEIGHT_WIDTH


@dataclass(frozen=True)
class Product:
    operand: Operand
    weight_index: int
    """The index into WEIGHTS."""
    sum_index: int
    """The partial sum to which it is added: 0 to 3 are real, and 4 to 7 imaginary."""

    @property
    def uses_luts(self) -> bool:
        return WEIGHTS[self.weight_index].uses_luts

    @property
    def shift(self) -> int:
        """The left shift that brings the product to the scale of the sum."""
        return self.operand.dropped_bits + WEIGHTS[self.weight_index].shift


def _list_weights_and_products() -> tuple[list[Weight], list[Product]]:
    weights: list[Weight] = []
    products: list[Product] = []

    def add_weight(symbol: str, *terms: tuple[Operand, int]) -> None:
        """Add the weight for a tap table's `symbol`, and a product per (operand, sum index)."""
        if symbol == ".":
            return
        products.extend(Product(operand, len(weights), sum_index) for operand, sum_index in terms)
        uses_luts = symbol != "#"
        weights.append(Weight(terms[0][0], uses_luts, int(symbol) if uses_luts else 0))

    for y, x in product(range(RADIUS + 1), repeat=2):
        # The real part is even on both axes or odd on both, so it also folds about the diagonal.
        if x >= y:
            parities = (False, True) if y else (False,)
            transpose_signs = (1, -1) if x > y else (0,)
            for is_odd, transpose_sign in product(parities, transpose_signs):
                operand = Operand(Fold(x, y, is_odd, is_odd), transpose_sign)
                add_weight(REAL_TAPS[y][x], (operand, 2 * is_odd + (transpose_sign < 0)))
        # The imaginary part is odd on one axis. Its weights also multiply the transposed window.
        for odd_y, taps in ((False, IMAG_TAPS_ODD_X), (True, IMAG_TAPS_ODD_Y)):
            fold = Fold(x, y, not odd_y, odd_y)
            sum_index = REAL_SUM_COUNT + odd_y
            add_weight(
                taps[y][x], (Operand(fold), sum_index), (Operand(fold.transposed), sum_index + 2)
            )
    return weights, products


WEIGHTS, PRODUCTS = _list_weights_and_products()

RESPONSE_SIGNS = [
    ((1, 1, 1, 1), (1, 1, 0, 0)),
    ((1, 1, -1, -1), (1, -1, 0, 0)),
    ((1, -1, 1, -1), (0, 0, 1, 1)),
    ((1, -1, -1, 1), (0, 0, 1, -1)),
]
"""The signs of the real and of the imaginary partial sums at t, 180 - t, 90 - t and 90 + t."""

GROUP_WORD_COUNT = len(WEIGHTS) + 1
"""A group is loaded as its weights, then a mask with a bit for each response that is in use."""
