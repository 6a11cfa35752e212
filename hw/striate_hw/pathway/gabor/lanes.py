"""The allocation of the Gabor core's full-width products to the lanes of the multiplier array.

Each block of the array has 4x4 lanes. It outputs the sum of its 3x3 corner, the sum of the first
three lanes of its last column, and each product of its last row. The last lane is reserved for
squaring. Each of the eight partial sums is allocated one block, and any of its products that do
not fit use the free lanes of the nearest blocks.
"""

from dataclasses import dataclass

from striate_model.pathway.gabor_fold import PRODUCTS, Product

from ...dsp.multipliers import SIDE

BLOCK_SUM_INDICES = (7, 4, 1, 0, 3, 2, 5, 6)
"""The partial sum of each block. Sums that have operands in common are in adjacent blocks."""
CORNER_LANES = (0, 1, 2, 4, 5, 6, 8, 9, 10)
COLUMN_LANES = (3, 7, 11)
_LANE_SETS = (CORNER_LANES, COLUMN_LANES, (12,), (13,), (14,))


@dataclass(frozen=True)
class ArrayTerm:
    """A set of `lanes` in one `block` whose products the array outputs as one sum."""

    block: int
    lanes: tuple[int, ...]
    products: tuple[Product, ...]
    """At most one per lane, all of the same partial sum. Any remaining lanes are unused."""


def count_lane_halvings(lane: int) -> int:
    """Return how many times the array halves the product of `lane` before it outputs the term."""
    row, column = divmod(lane, SIDE)
    if row == SIDE - 1:
        return 0
    return (row in (1, 2)) + (column in (1, 2))


def _allocate_lanes() -> list[ArrayTerm]:
    unallocated = [
        [product for product in PRODUCTS if product.sum_index == index and not product.uses_luts]
        for index in BLOCK_SUM_INDICES
    ]
    terms = []
    free_lane_sets = []

    def allocate_term(block: int, lanes: tuple[int, ...], products: list[Product]) -> None:
        """Move the first of `products` to a new term."""
        terms.append(ArrayTerm(block, lanes, tuple(products[: len(lanes)])))
        del products[: len(lanes)]

    for block, products in enumerate(unallocated):
        for lanes in _LANE_SETS:
            if products:
                allocate_term(block, lanes, products)
            else:
                free_lane_sets.append((block, lanes))

    # The largest free set goes first, to the nearest block that has enough products to fill it.
    for block, lanes in sorted(free_lane_sets, key=lambda lane_set: -len(lane_set[1])):
        candidates = [
            other for other, products in enumerate(unallocated) if len(products) >= len(lanes)
        ]
        nearest = min(candidates, key=lambda other: abs(other - block))
        allocate_term(block, lanes, unallocated[nearest])
    assert not any(unallocated)
    return terms


ARRAY_TERMS = _allocate_lanes()
LANE_PRODUCTS = {
    (term.block, lane): product
    for term in ARRAY_TERMS
    for lane, product in zip(term.lanes, term.products, strict=False)
}
"""The product that each (block, lane) computes."""
