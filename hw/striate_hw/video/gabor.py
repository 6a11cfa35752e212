"""The datapath of the video core `gabor`."""

from itertools import batched

from amaranth import C, Module, Mux, Signal, Value
from amaranth.lib import wiring

from striate_model.pathway.compact_gabor import RADIUS, TAPS, WEIGHT_COUNT
from striate_model.video.core import MAX_PIXEL, PIXEL_WIDTH
from striate_model.video.gabor import RESPONSE_FRACTION, WEIGHT_FRACTION, GaborCore

from ..dsp.arithmetic import round_shift, saturate_signed, select_constant
from ..dsp.products import add_products
from ..dsp.sqrt import add_sqrt_stages
from ..memory.ram import add_lut_ram
from ..pathway.compact_gabor import list_operands
from ..stream.buffers import add_output_fifo
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .datapath import make_datapath_members
from .window import WindowBuffer, add_window_pipeline

_ROUNDED_BITS = WEIGHT_FRACTION - RESPONSE_FRACTION
_RESPONSE_WIDTH = 1 + PIXEL_WIDTH + RESPONSE_FRACTION
"""A response that saturates at this width also saturates the output, so no result changes."""


def _add_maximum_tree(pipeline: Pipeline, values: list[Value]) -> Value:
    """Return the largest of `values`, with two stages per level of the tree."""
    while len(values) > 1:
        pairs = [(pair[0], pair[-1]) for pair in batched(values, 2, strict=False)]
        pairs, flags = pipeline.add_stage(pair=pairs, is_greater=[a > b for a, b in pairs])
        values = pipeline.add_stage(
            lane_maximum=[Mux(flag, a, b) for flag, (a, b) in zip(flags, pairs, strict=True)]
        )
    return values[0]


class GaborDatapath(wiring.Component):
    """Computes the largest Gabor energy at each pixel, with 39 multipliers per lane.

    Each window is held for one cycle per pass, and a pass applies one orientation in each lane. No
    sum can overflow. `GaborCore.latency_cycles` gives the latency, with that of the shell.

    Parameters
    ----------
    core : GaborCore

    Members
    -------
    i, o, settings_changed, orientations, weights
        See `make_datapath_members`.
    """

    def __init__(self, core: GaborCore) -> None:
        self._core = core
        self._max_pass_count = core.get_pass_count(core.orientations)
        super().__init__(make_datapath_members(core))

    def _add_pass_counter(self, m: Module) -> tuple[Value, Value]:
        """Return a free-running pass index, and a pulse once per period of that index.

        A maximum does not depend on the order of its terms, so a pixel may start at any pass.
        """
        count = self.orientations.count
        pass_index = Signal(range(max(2, self._max_pass_count)))
        last_pass = Signal.like(pass_index)
        slot = Signal()
        last_passes = [self._core.get_pass_count(value) - 1 for value in range(1 << len(count))]
        m.d.sync += [
            last_pass.eq(select_constant(last_passes, count)),
            slot.eq(pass_index >= last_pass),
            pass_index.eq(Mux(pass_index >= last_pass, 0, pass_index + 1)),
        ]
        return pass_index, slot

    def _add_weight_rams(self, m: Module, pass_index: Value) -> list[list[Value]]:
        """Return each lane's weights for `pass_index`. An unused orientation's weights are zero."""
        lane_count = self._core.lanes
        entry = self.weights.payload
        # One bit per weight of a pass. The table arrives in order, so the bit rotates.
        weight_select = Signal(lane_count * WEIGHT_COUNT, init=1)
        write_pass = Signal.like(pass_index)
        orientation = Signal.like(self.orientations.count)
        is_used = Signal()
        is_writing = add_delay(m, self.weights.valid, 1, "is_writing")
        weight = add_delay(m, entry.data, 1, "weight")

        with m.If(is_writing):
            m.d.sync += weight_select.eq(weight_select.rotate_left(1))
            with m.If(weight_select[-1]):
                m.d.sync += write_pass.eq(write_pass + 1)
            # `is_used` lags by a cycle, so `orientation` advances one weight early.
            with m.If(weight_select[WEIGHT_COUNT - 2 :: WEIGHT_COUNT].any()):
                m.d.sync += orientation.eq(orientation + 1)
        with m.Else():
            m.d.sync += [write_pass.eq(0), orientation.eq(0)]
        m.d.sync += is_used.eq(orientation < self.orientations.count)

        write_enables = add_delay(m, Mux(is_writing, weight_select, 0), 1, "write_enables")
        write_address = add_delay(m, write_pass, 1)
        write_data = add_delay(m, Mux(is_used, weight, 0), 1, "write_data")
        read_address = add_delay(m, pass_index, 1)
        weights = []
        for index, enable in enumerate(write_enables):
            name = f"weight_{index}"
            word = add_lut_ram(m, name, enable, write_address, write_data, read_address)
            weights.append(add_delay(m, word.as_signed(), 1, name))
        return [list(lane) for lane in batched(weights, WEIGHT_COUNT, strict=True)]

    def _compute_moduli(
        self,
        m: Module,
        platform: object,
        pipeline: Pipeline,
        buffer: WindowBuffer,
        weights: list[list[Value]],
    ) -> Value:
        """Return the largest modulus of any lane's response, rounded and clamped to a pixel."""
        window = buffer.o.payload.window
        operands = pipeline.add_stage(
            operand=list_operands(lambda x, y: window[RADIUS + y][RADIUS + x])
        )
        pairs = [pair for lane in weights for pair in zip(operands, lane, strict=True)]
        products = pipeline.add_stage(product=add_products(m, platform, pipeline, "product", pairs))
        real_count = len(TAPS) + 1
        rounding_term = C(1 << _ROUNDED_BITS - 1)
        totals = pipeline.add_adder_trees(
            [
                [*terms, rounding_term]
                for lane in batched(products, WEIGHT_COUNT, strict=True)
                for terms in (lane[:real_count], lane[real_count:])
            ],
            name="total",
        )
        responses = pipeline.add_stage(
            response=[
                saturate_signed(total.shift_right(_ROUNDED_BITS), _RESPONSE_WIDTH)
                for total in totals
            ]
        )
        squares = add_products(
            m, platform, pipeline, "square", [(part, part) for part in responses]
        )
        squares = pipeline.add_stage(square=[square[:-1] for square in squares])
        energies = pipeline.add_stage(
            energy=[real + imag for real, imag in batched(squares, 2, strict=True)]
        )
        # Rounding the root needs only its first fraction bit.
        energy = _add_maximum_tree(pipeline, energies)[2 * (RESPONSE_FRACTION - 1) :]
        modulus = pipeline.add_stage(modulus=round_shift(add_sqrt_stages(pipeline, energy), 1))
        clamped = Mux(modulus[PIXEL_WIDTH:].any(), MAX_PIXEL, modulus[:PIXEL_WIDTH])
        return pipeline.add_stage(clamped_modulus=clamped)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        buffer, pipeline = add_window_pipeline(m, self.i, self._core.input_format, RADIUS)
        pass_index, slot = self._add_pass_counter(m)
        m.d.comb += buffer.slot.eq(slot)

        # The pipeline is valid in every pass of a window. The cycle after its last pass is a slot.
        is_last_pass = add_delay(m, slot, buffer.slot_latency - 1)
        is_later_pass = Signal()
        pipeline.valid = buffer.o.valid | is_later_pass
        m.d.sync += is_later_pass.eq(pipeline.valid & ~is_last_pass)

        weights = self._add_weight_rams(m, pass_index)
        modulus = self._compute_moduli(m, platform, pipeline, buffer, weights)
        is_last_pass = pipeline.align_from(buffer.latency, is_last_pass)
        maximum = Signal(PIXEL_WIDTH, reset_less=True)
        is_first_pass = add_delay(m, is_last_pass, 1)
        with m.If(pipeline.valid & (is_first_pass | (modulus > maximum))):
            m.d.sync += maximum.eq(modulus)
        pipeline.valid &= is_last_pass
        pipeline.skip_stages(1)

        has_credit = add_output_fifo(m, pipeline, maximum, buffer.reserve, self.o)
        m.d.comb += buffer.has_credit.eq(has_credit)
        return m
