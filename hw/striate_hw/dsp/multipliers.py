"""The array of multipliers and adders that the CNN and the Gabor core share.

It consists of blocks of 4x4 multipliers. A one-dimensional transform reduces a line of four values
to two. Applied to a block's columns and then to its rows, that is the output transform of
Winograd's F(2x2, 3x3). Its first result is the sum of three inputs, so the same adders also compute
most of a dot product.
"""

from typing import NamedTuple

from amaranth import C, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..platform import SynthesisPlatform
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .arithmetic import truncate_signed

OPERAND = signed(18)
PRODUCT = signed(36)
SUM = signed(32)
SIDE = 4
"""Multipliers per row and per column of a block."""
BLOCK = SIDE * SIDE
"""Multipliers, or lanes, per block. Lanes are numbered row by row."""
_MULTIPLIER_LATENCY = 3


def make_array_port(block_count: int) -> wiring.Signature:
    """Return a client's port to `block_count` blocks. MultiplierArray describes the members."""
    return wiring.Signature(
        {
            "enable": Out(1),
            "operands": Out(OPERAND).array(block_count, BLOCK),
            "weight": Out(OPERAND),
            "shift": Out(1).array(block_count),
            "swap": Out(1),
            "square": Out(1),
            "constant": Out(SUM),
            "last_row": In(PRODUCT).array(block_count, SIDE),
            "last_column": In(SUM).array(block_count),
            "sums": In(SUM).array(block_count, 2, 2),
        }
    )


class _Lane(NamedTuple):
    operand: Value
    next_weight: Value
    load_weight: Value


def _start_transform(line: list[Value], width: int) -> list[Value]:
    """Replace the middle two values by half their sum and half their difference, modulo `width`."""
    first, second, third, fourth = line
    half_sum = truncate_signed(second + third, width + 1)[1:]
    half_difference = truncate_signed(second - third, width + 1)[1:]
    return [first, half_sum, half_difference, fourth]


def _finish_transform(line: list[Value], width: int) -> list[Value]:
    """Return the transform's two outputs, from the result of `_start_transform`."""
    first, half_sum, half_difference, fourth = line
    return [
        truncate_signed(half_sum + first, width),
        truncate_signed(half_difference - fourth, width),
    ]


class MultiplierArray(wiring.Component):
    """Blocks of sixteen signed 18x18 multipliers, with double-buffered weights and adder trees.

    Products in a block's middle two rows are halved, and so are those in its middle two columns.
    Their weights must be multiples of 2 or 4, so that the halving is exact. Sums wrap at 32 bits.
    The outputs' latencies are in LATENCIES, in the order below.

    Parameters
    ----------
    block_count : int

    Members
    -------
    port : In(make_array_port(block_count))
        - `enable`: `operands` is valid.
        - `weight`, `shift`: `shift` moves a block's buffered weights one lane towards lane 0, and
          puts `weight` in lane 15.
        - `swap`: the buffered weights apply from this cycle's `operands` on. Lane 15 always uses
          its buffered weight.
        - `square`: lane 15 multiplies its operand by itself.
        - `constant`: is added to each of `sums`.
        - `last_row`: the four products of that row, provided that `constant` is 0.
        - `last_column`: the sum of the first three products of that column.
        - `sums`: the 2x2 output transform. The first is the sum of the top left 3x3 products.

        `weight` and `constant` pass through one register per block, to keep wires short. They must
        be final `block_count + 1` cycles before they are used.
    """

    LATENCIES = (4, 5, 6)

    def __init__(self, block_count: int) -> None:
        super().__init__({"port": In(make_array_port(block_count))})

    def _add_weight_buffers(self, m: Module) -> list[list[Value]]:
        buffers = []
        weight = self.port.weight
        for block, shift in enumerate(self.port.shift):
            buffer = [
                Signal(OPERAND, reset_less=True, name=f"next_weight_{block}_{lane}")
                for lane in range(BLOCK)
            ]
            weight = add_delay(m, weight, 1)
            with m.If(add_delay(m, shift, block + 1)):
                shifted = zip(buffer, [*buffer[1:], weight], strict=True)
                m.d.sync += [register.eq(value) for register, value in shifted]
            buffers.append(buffer)
        return buffers

    def _make_lanes(self, m: Module, pipeline: Pipeline, input_stage_count: int) -> list[_Lane]:
        """Return each multiplier's inputs, after 0 or 1 register stages."""
        port = self.port
        operands = pipeline.add_stage(operand=port.operands) if input_stage_count else port.operands
        swap = add_delay(m, port.swap, input_stage_count)
        square = add_delay(m, port.square, input_stage_count)
        lanes = []
        for block, weights in zip(operands, self._add_weight_buffers(m), strict=True):
            lanes += [_Lane(block[lane], weights[lane], swap) for lane in range(BLOCK - 1)]
            lanes.append(_Lane(block[-1], Mux(square, block[-1], weights[-1]), C(1)))
        return lanes

    def _instantiate_multipliers(
        self, m: Module, platform: SynthesisPlatform, pipeline: Pipeline
    ) -> list[Value]:
        """Return the products of DSP blocks that use their internal registers."""
        stage_count = platform.dsp_stage_count
        lanes = self._make_lanes(m, pipeline, int(stage_count < _MULTIPLIER_LATENCY))
        products = []
        for index, lane in enumerate(lanes):
            product = Signal(PRODUCT, name=f"product_{index}")
            m.submodules[f"lane_{index}"] = platform.make_registered_multiplier(
                *lane, product, stage_count
            )
            products.append(product)
        pipeline.skip_stages(stage_count)
        return products

    def _infer_multipliers(self, m: Module, pipeline: Pipeline) -> list[Value]:
        """Return the products of portable multipliers."""
        lanes = self._make_lanes(m, pipeline, input_stage_count=1)
        weights = [
            Signal(OPERAND, reset_less=True, name=f"weight_{index}") for index in range(len(lanes))
        ]
        loads = [weight.eq(lane.next_weight) for weight, lane in zip(weights, lanes, strict=True)]
        with m.If(lanes[0].load_weight):
            m.d.sync += loads
        with m.If(pipeline.valid):
            m.d.sync += loads[BLOCK - 1 :: BLOCK]
        operands = pipeline.add_stage(operand=[lane.operand for lane in lanes])
        products = [operand * weight for operand, weight in zip(operands, weights, strict=True)]
        return list(pipeline.add_stage(product=products))

    def _add_output_transform(self, m: Module, pipeline: Pipeline, products: list[Value]) -> None:
        port = self.port
        # The middle columns keep one more bit, because the row transform halves them.
        widths = [SUM.width + (x in (1, 2)) for x in range(SIDE)]
        blocks = []
        constant = port.constant
        for first_lane in range(0, len(products), BLOCK):
            constant = add_delay(m, constant, 1)
            columns = [products[first_lane + x : first_lane + BLOCK : SIDE] for x in range(SIDE)]
            # Column 1 contributes half its value to both sums of a row.
            columns[1][0] = truncate_signed(columns[1][0] + (constant << 1), widths[1])
            columns[1][3] = truncate_signed(columns[1][3] - (constant << 1), widths[1])
            blocks.append(list(map(_start_transform, columns, widths, strict=True)))
        blocks = pipeline.add_stage(column_term=blocks)
        for outputs, columns in zip(port.last_row, blocks, strict=True):
            m.d.comb += [outputs[x].eq(columns[x][-1]) for x in range(SIDE)]

        blocks = pipeline.add_stage(
            column_sum=[
                list(map(_finish_transform, block, widths, strict=True)) for block in blocks
            ]
        )
        for output, columns in zip(port.last_column, blocks, strict=True):
            m.d.comb += output.eq(columns[-1][0])

        def transform_row(row: tuple[Value, ...]) -> list[Value]:
            return _finish_transform(_start_transform(list(row), SUM.width), SUM.width)

        blocks = pipeline.add_stage(
            sum=[[transform_row(row) for row in zip(*columns, strict=True)] for columns in blocks]
        )
        for outputs, sums in zip(port.sums, blocks, strict=True):
            m.d.comb += [outputs[y][x].eq(sums[y][x]) for y in range(2) for x in range(2)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline = Pipeline(m, self.port.enable, omit_enables=True)
        if isinstance(platform, SynthesisPlatform) and platform.dsp_stage_count:
            products = self._instantiate_multipliers(m, platform, pipeline)
        else:
            products = self._infer_multipliers(m, pipeline)
        assert pipeline.latency == _MULTIPLIER_LATENCY
        self._add_output_transform(m, pipeline, products)
        assert pipeline.latency == self.LATENCIES[-1]
        return m
