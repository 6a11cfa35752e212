"""The Gabor core's weights, double-buffered so that one group is in use while the next loads."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.pathway.gabor_fold import GROUP_WORD_COUNT, RESPONSE_SIGNS, WEIGHT_WIDTH, WEIGHTS

from ...dsp.booth import RECODED_WEIGHT, recode_weight
from ...dsp.multipliers import BLOCK, OPERAND
from ...memory.ram import add_ram, add_rom, connect_table, make_table_port
from ...stream.pipeline import Pipeline
from .lanes import BLOCK_SUM_INDICES, LANE_PRODUCTS, count_lane_halvings

LUT_WEIGHT_INDICES = [index for index, weight in enumerate(WEIGHTS) if weight.uses_luts]
"""The indices in a group of the 4-bit weights, which are held here and not in the array."""
_ARRAY_LANE_COUNT = len(BLOCK_SUM_INDICES) * BLOCK
_FETCH_STEP = data.StructLayout({"word_index": range(GROUP_WORD_COUNT), "shift": 3})
"""One read of the table: the word's index in its group, and the left shift to apply to it."""


def _list_fetch_steps() -> list[dict[str, int]]:
    """Return the reads that load a group: each array lane, each LUT weight, the response mask."""
    steps = [{"word_index": 0, "shift": 0} for _ in range(_ARRAY_LANE_COUNT)]
    for (block, lane), product in LANE_PRODUCTS.items():
        shift = product.shift + count_lane_halvings(lane)
        steps[BLOCK * block + lane] = {"word_index": product.weight_index, "shift": shift}
    mask_index = GROUP_WORD_COUNT - 1
    steps += [{"word_index": index, "shift": 0} for index in (*LUT_WEIGHT_INDICES, mask_index)]
    return steps


class WeightLoader(wiring.Component):
    """Stores the weight table, and loads groups 0 to `group_count - 1` cyclically.

    It reads one word per cycle, because reading a whole group at once would need a RAM as wide as
    all the multipliers. The latency from `swap` to `ready` is one cycle per array lane and per LUT
    weight, plus 6. It uses no multipliers.

    Parameters
    ----------
    max_groups : int
        The capacity of `table`.

    Members
    -------
    table : In(make_table_port(WEIGHT_WIDTH, max_groups * GROUP_WORD_COUNT))
    group_count : In(range(max_groups + 1))
        The weights, and the number of groups in use. Change them only while `restart` is high.
    restart : In(1)
        Stops loading. Group 0 is loaded when this falls.
    ready : Out(1)
        The next group has been loaded.
    reserve : In(1)
        A pulse while `ready` commits a pass to that group, and clears `ready`.
    swap : In(1)
        A pulse after `reserve` makes that group current in the next cycle, and starts the next
        load. The multiplier array's `swap` must follow one cycle later.
    array_weight : Out(OPERAND)
    array_shift : Out(len(BLOCK_SUM_INDICES))
        Connect them to the multiplier array's `weight` and `shift`.
    lut_weights : Out(data.ArrayLayout(RECODED_WEIGHT, len(LUT_WEIGHT_INDICES)))
        The current group's 4-bit weights.
    response_mask : Out(len(RESPONSE_SIGNS))
        One bit for each response that the current group uses.
    """

    def __init__(self, max_groups: int) -> None:
        self._depth = max_groups * GROUP_WORD_COUNT
        super().__init__(
            {
                "table": In(make_table_port(WEIGHT_WIDTH, self._depth)),
                "group_count": In(range(max_groups + 1)),
                "restart": In(1),
                "ready": Out(1),
                "reserve": In(1),
                "swap": In(1),
                "array_weight": Out(OPERAND),
                "array_shift": Out(len(BLOCK_SUM_INDICES)),
                "lut_weights": Out(data.ArrayLayout(RECODED_WEIGHT, len(LUT_WEIGHT_INDICES))),
                "response_mask": Out(len(RESPONSE_SIGNS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "table", WEIGHT_WIDTH, self._depth)
        connect_table(m, write, self.table)
        steps = _list_fetch_steps()
        last_step_index = len(steps) - 1
        step_rom = add_rom(m, "steps", _FETCH_STEP, steps)
        group_index = Signal(len(self.group_count))
        group_address = Signal(range(self._depth))
        step_index = Signal(range(len(steps)))
        is_fetching = Signal(init=1)
        next_lut_weights = Signal(self.lut_weights.shape().size, reset_less=True)
        current_lut_weights = Signal(len(next_lut_weights), reset_less=True)
        next_response_mask = Signal(len(self.response_mask), reset_less=True)

        pipeline = Pipeline(m, is_fetching & ~self.restart)
        with m.If(pipeline.valid):
            m.d.sync += [
                step_index.eq(step_index + 1),
                is_fetching.eq(step_index != last_step_index),
            ]
        step, step_index_q = pipeline.read_ram(step_rom, step_index, "step", step_index=step_index)
        word, shift, step_index_q = pipeline.read_ram(
            read, group_address + step.word_index, "word", shift=step.shift, step_index=step_index_q
        )

        m.d.sync += self.array_shift.eq(0)
        with m.If(pipeline.valid):
            m.d.sync += self.array_weight.eq(word.as_signed() << shift)
            with m.If(step_index_q < _ARRAY_LANE_COUNT):
                block = step_index_q[exact_log2(BLOCK) :]
                m.d.sync += self.array_shift.eq(1 << block)
            with m.Elif(step_index_q == last_step_index):
                m.d.sync += [next_response_mask.eq(word), self.ready.eq(1)]
            with m.Else():
                earlier_weights = next_lut_weights[RECODED_WEIGHT.size :]
                m.d.sync += next_lut_weights.eq(Cat(earlier_weights, recode_weight(word)))

        with m.If(self.reserve):
            m.d.sync += self.ready.eq(0)
        with m.If(self.swap):
            is_last_group = group_index + 1 == self.group_count
            m.d.sync += [
                current_lut_weights.eq(next_lut_weights),
                self.response_mask.eq(next_response_mask),
                step_index.eq(0),
                is_fetching.eq(1),
                group_index.eq(Mux(is_last_group, 0, group_index + 1)),
                group_address.eq(Mux(is_last_group, 0, group_address + GROUP_WORD_COUNT)),
            ]
        with m.If(self.restart):
            m.d.sync += [
                step_index.eq(0),
                is_fetching.eq(1),
                group_index.eq(0),
                group_address.eq(0),
                self.ready.eq(0),
            ]
        m.d.comb += self.lut_weights.eq(current_lut_weights)
        return m
