"""The Gabor-energy maximum. `striate_model.pathway.gabor_fold` explains the folding."""

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.gabor import ENERGY_WIDTH, ROUNDED_BITS
from striate_model.pathway.gabor_fold import (
    GROUP_WORD_COUNT,
    INPUT_WIDTH,
    OPERAND_WIDTH,
    PRODUCTS,
    RADIUS,
    RESPONSE_SIGNS,
    WEIGHT_WIDTH,
    Fold,
    Operand,
)
from striate_model.settings import get_size_bits
from striate_model.validation import check_argument

from ...dsp import booth
from ...dsp.arithmetic import round_shift, select_maximum, truncate_signed
from ...dsp.multipliers import SIDE, MultiplierArray, make_array_port
from ...memory.ram import add_ram, make_table_port
from ...stream.pipeline import Pipeline
from ...stream.sliding_window import SlidingWindowBuffer, add_shift_register
from .lanes import (
    ARRAY_TERMS,
    BLOCK_SUM_INDICES,
    COLUMN_LANES,
    CORNER_LANES,
    LANE_PRODUCTS,
    ArrayTerm,
)
from .passes import SQUARED_ENERGY_WIDTH, SUM_WIDTH, connect_row_buffers, output_energy
from .weights import LUT_WEIGHT_INDICES, WeightLoader

ARRAY_BLOCK_COUNT = len(BLOCK_SUM_INDICES)
"""The number of blocks that the core needs in its MultiplierArray: one per partial sum."""
_ROW_LATENCY, _COLUMN_LATENCY, _CORNER_LATENCY = MultiplierArray.LATENCIES


def _add_or_subtract(a: Value, b: Value, sign: int) -> Value:
    return a + b if sign > 0 else a - b


def _fold_line(line: list[Value], offset: int, is_odd: bool) -> Value:
    """Return the value at `+offset` plus the value at `-offset`, or minus it if `is_odd`.

    `line[0]` is the value at +RADIUS. The value at offset 0 is returned unchanged.
    """
    if offset == 0:
        return line[RADIUS]
    return _add_or_subtract(line[RADIUS - offset], line[RADIUS + offset], -1 if is_odd else 1)


def _fold_window(m: Module, pipeline: Pipeline, columns: stream.Interface) -> dict[Operand, Value]:
    """Return the operand of each product: the window folded in y, in x, and about the diagonal.

    The last fold has no register, because the multiplier array registers its inputs.
    """
    # The dicts are ordered sets, which keep the netlist reproducible.
    operands = dict.fromkeys(product.operand for product in PRODUCTS)
    folds = dict.fromkeys(operand.fold for operand in operands)
    folds |= dict.fromkeys(
        operand.fold.transposed for operand in operands if operand.transpose_sign
    )
    max_x_by_row: dict[tuple[int, bool], int] = {}
    for fold in folds:
        row = (fold.y, fold.odd_y)
        max_x_by_row[row] = max(fold.x, max_x_by_row.get(row, 0))

    column = list(columns.payload.column)[::-1]
    column_pipeline = Pipeline(m, columns.valid, "column")
    folded_column = column_pipeline.add_stage(
        folded_column={(y, odd_y): _fold_line(column, y, odd_y) for y, odd_y in max_x_by_row}
    )
    window = {}
    for (y, odd_y), max_x in max_x_by_row.items():
        name = f"window_{y}_{'odd' if odd_y else 'even'}"
        window[y, odd_y] = add_shift_register(
            m, column_pipeline.valid, folded_column[y, odd_y], RADIUS + max_x + 1, name=name
        )
    pipeline.skip_stages(column_pipeline.latency + 1)  # that fold, and the shift registers

    folded: dict[Fold, Value] = pipeline.add_stage(
        fold={fold: _fold_line(window[fold.y, fold.odd_y], fold.x, fold.odd_x) for fold in folds}
    )
    values = {}
    for operand in operands:
        value = folded[operand.fold]
        if operand.transpose_sign:
            value = _add_or_subtract(value, folded[operand.fold.transposed], operand.transpose_sign)
        values[operand] = truncate_signed(value.shift_right(operand.dropped_bits), OPERAND_WIDTH)
    return values


def _add_lut_products(
    m: Module,
    platform: object,
    pipeline: Pipeline,
    operands: dict[Operand, Value],
    lut_weights: data.View,
) -> list[list[Value]]:
    """Return, for each partial sum, the terms from its products with 4-bit weights."""
    products = [product for product in PRODUCTS if product.uses_luts]
    pairs = [
        (operands[product.operand], lut_weights[LUT_WEIGHT_INDICES.index(product.weight_index)])
        for product in products
    ]
    results = booth.multiply_recoded(m, platform, pipeline, pairs)
    terms: list[list[Value]] = [[] for _ in BLOCK_SUM_INDICES]
    carries: list[list[Value]] = [[] for _ in BLOCK_SUM_INDICES]
    for product, (value, negation_carry) in zip(products, results, strict=True):
        terms[product.sum_index].append(value.shift_left(product.shift))
        carries[product.sum_index].append(negation_carry.shift_left(product.shift + 2))
    for sum_terms, sum_carries in zip(terms, carries, strict=True):
        if sum_carries:
            sum_terms.append(sum(sum_carries))
    return terms


def _get_array_output(array: wiring.PureInterface, term: ArrayTerm) -> tuple[Value, int]:
    """Return the output of `array` that carries `term`, and that output's latency."""
    if term.lanes == CORNER_LANES:
        return array.sums[term.block][0][0], _CORNER_LATENCY
    if term.lanes == COLUMN_LANES:
        return array.last_column[term.block], _COLUMN_LATENCY
    return array.last_row[term.block][term.lanes[0] % SIDE], _ROW_LATENCY


def _compute_partial_sums(
    m: Module,
    platform: object,
    pipeline: Pipeline,
    operands: dict[Operand, Value],
    lut_weights: data.View,
    array: wiring.PureInterface,
) -> list[Value]:
    """Return the eight partial sums, of which 0 to 3 are real and 4 to 7 are imaginary.

    The adder trees start with the LUT products. Each output of `array` joins its tree at the level
    that matches its latency.
    """
    operand_latency = pipeline.latency
    for (block, lane), product in LANE_PRODUCTS.items():
        m.d.comb += array.operands[block][lane].eq(operands[product.operand])
    with m.If(pipeline.valid):
        m.d.comb += array.enable.eq(1)

    terms = _add_lut_products(m, platform, pipeline, operands, lut_weights)
    while pipeline.latency < operand_latency + _CORNER_LATENCY:
        terms = pipeline.add_adder_level(terms, SUM_WIDTH, name="partial_sum")
        for term in ARRAY_TERMS:
            value, latency = _get_array_output(array, term)
            if pipeline.latency == operand_latency + latency:
                terms[term.products[0].sum_index].append(truncate_signed(value, SUM_WIDTH))
    return pipeline.add_adder_trees(terms, SUM_WIDTH, name="partial_sum")


def _combine_partial_sums(pipeline: Pipeline, sums: list[Value]) -> list[Value]:
    """Return the real and then the imaginary part of each of the four responses, rounded."""
    pairs = pipeline.add_stage(
        pair_sum={
            (index, sign): truncate_signed(
                _add_or_subtract(sums[index], sums[index + 1], sign), SUM_WIDTH
            )
            for index in range(0, len(sums), 2)
            for sign in (1, -1)
        }
    )
    parts = []
    for real_signs, imag_signs in RESPONSE_SIGNS:
        _, sign_1, sign_2, sign_3 = real_signs
        real = _add_or_subtract(pairs[0, sign_1], pairs[2, sign_2 * sign_3], sign_2)
        # An imaginary part uses either sums 4 and 5, or sums 6 and 7.
        sign_4, sign_5, _, sign_7 = imag_signs
        imag = pairs[4, sign_5] if sign_4 else pairs[6, sign_7]
        parts += [real, imag]
    parts = pipeline.add_stage(response=[truncate_signed(part, SUM_WIDTH) for part in parts])
    return [truncate_signed(round_shift(part, ROUNDED_BITS), OPERAND_WIDTH) for part in parts]


def _compute_squared_energies(
    m: Module, pipeline: Pipeline, parts: list[Value], array: wiring.PureInterface
) -> list[Value]:
    """Return `real**2 + imag**2` of each response. Each block's last lane squares one part."""
    m.d.comb += [lanes[-1].eq(part) for lanes, part in zip(array.operands, parts, strict=True)]
    with m.If(pipeline.valid):
        m.d.comb += array.enable.eq(1)
    pipeline.skip_stages(_ROW_LATENCY)
    squares = [row[-1][:SQUARED_ENERGY_WIDTH] for row in array.last_row]
    energies = [
        (real + imag)[:SQUARED_ENERGY_WIDTH]
        for real, imag in zip(squares[::2], squares[1::2], strict=True)
    ]
    return list(pipeline.add_stage(energy=energies))


class Gabor(wiring.Component):
    """Computes the largest Gabor energy at each pixel, over a bank of orientations.

    The window is 13x13, and columns wrap. Each pass over a row applies one group of weights, which
    covers up to four orientations.

    A pass takes one cycle per pixel, but no less than the time to load the next group, which is
    about 160 cycles. The latency from the last input that a row needs to its first output is 61
    cycles, plus one pass for each group after the first.

    It uses ARRAY_BLOCK_COUNT blocks of 16 multipliers. The products with 4-bit weights use LUTs,
    unless the platform has spare multipliers.

    Change `table`, `groups` and `rows` only between frames.

    Parameters
    ----------
    size : int
        Pixels per row.
    max_groups : int
        The capacity of `table`, at least 1.
    shared : bool
        If true, the multipliers are external, on the port `array`.

    Members
    -------
    i : In(stream.Signature(signed(INPUT_WIDTH)))
        `rows + 12` rows in raster order, of which six at each end are margin.
    table : In(make_table_port(WEIGHT_WIDTH, max_groups * GROUP_WORD_COUNT))
        The words of `make_gabor_bank`, whose scale prevents overflow.
    groups : In(range(max_groups + 1))
        The number of groups in use, at least 1.
    rows : In(range(size + 1))
        The number of output rows per frame.
    o : Out(stream.Signature(ENERGY_WIDTH))
        The unsigned energies in raster order.
    array : Out(make_array_port(ARRAY_BLOCK_COUNT))
        Only if `shared`. Connect it to a MultiplierArray.
    """

    def __init__(self, size: int = 256, max_groups: int = 90, shared: bool = False) -> None:
        check_argument(max_groups >= 1, f"max_groups must be at least 1, not {max_groups}")
        self._size = 1 << get_size_bits(size)
        self._max_groups = max_groups
        self._shared = shared
        members = {
            "i": In(stream.Signature(signed(INPUT_WIDTH))),
            "table": In(make_table_port(WEIGHT_WIDTH, max_groups * GROUP_WORD_COUNT)),
            "groups": In(range(max_groups + 1)),
            "rows": In(range(size + 1)),
            "o": Out(stream.Signature(ENERGY_WIDTH)),
        }
        if shared:
            members["array"] = Out(make_array_port(ARRAY_BLOCK_COUNT))
        super().__init__(members)

    def _update_maximum(
        self, m: Module, pipeline: Pipeline, energies: list[Value], mask: Value, tag: data.View
    ) -> tuple[Value, data.View]:
        """Return the pixel's largest squared energy in this and earlier passes, and its `tag`.

        Only the `energies` whose bit in `mask` is set are compared.
        """
        write, read = add_ram(m, "maxima", SQUARED_ENERGY_WIDTH, self._size)
        m.d.comb += [
            read.addr.eq(tag.centre_x),
            read.en.eq(pipeline.valid),
        ]
        energies, tag = pipeline.add_stage(
            masked_energy=[Mux(mask[index], energy, 0) for index, energy in enumerate(energies)],
            tag=tag,
        )
        pair_maxima, previous_maximum, tag = pipeline.add_stage(
            pair_maximum=[select_maximum(*energies[:2]), select_maximum(*energies[2:])],
            previous_maximum=Mux(tag.is_first_pass, 0, read.data),
            tag=tag,
        )
        group_maximum, previous_maximum, tag = pipeline.add_stage(
            group_maximum=select_maximum(*pair_maxima), previous_maximum=previous_maximum, tag=tag
        )
        maximum, tag = pipeline.add_stage(
            maximum=select_maximum(group_maximum, previous_maximum), tag=tag
        )
        m.d.comb += [
            write.en.eq(pipeline.valid),
            write.addr.eq(tag.centre_x),
            write.data.eq(maximum),
        ]
        return maximum, tag

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window_buffer = window_buffer = SlidingWindowBuffer(
            signed(INPUT_WIDTH),
            self._size,
            RADIUS,
            replicate=False,
            max_pass_count=self._max_groups,
        )
        m.submodules.weights = weights = WeightLoader(self._max_groups)
        output_buffer = connect_row_buffers(m, self, window_buffer, weights.ready)
        if self._shared:
            array = self.array
        else:
            m.submodules.multipliers = multipliers = MultiplierArray(ARRAY_BLOCK_COUNT)
            array = multipliers.port
        wiring.connect(m, wiring.flipped(self.table), weights.table)
        m.d.comb += [
            weights.group_count.eq(self.groups),
            weights.restart.eq(window_buffer.idle),
            weights.reserve.eq(window_buffer.pass_started),
            array.weight.eq(weights.array_weight),
            Cat(array.shift).eq(weights.array_shift),
            array.square.eq(1),
        ]

        columns = window_buffer.o
        tag = columns.payload.tag
        pipeline = Pipeline(m, columns.valid & tag.window_valid, omit_enables=True)
        operands = _fold_window(m, pipeline, columns)
        operand_latency = pipeline.latency

        # The next group's weights take effect with the first operands of its pass.
        pass_start = Pipeline(m, columns.valid & tag.starts_pass, "pass_start")
        pass_start.skip_stages(operand_latency - 1)
        m.d.comb += weights.swap.eq(pass_start.valid)
        pass_start.skip_stages(1)
        m.d.comb += array.swap.eq(pass_start.valid)

        sums = _compute_partial_sums(m, platform, pipeline, operands, weights.lut_weights, array)
        parts = _combine_partial_sums(pipeline, sums)
        energies = _compute_squared_energies(m, pipeline, parts, array)
        mask = pipeline.align_from(operand_latency, weights.response_mask, "response_mask")
        tag = pipeline.align_from(0, tag, "tag")
        maximum, tag = self._update_maximum(m, pipeline, energies, mask, tag)
        output_energy(m, pipeline.valid, maximum, tag, output_buffer)
        return m
