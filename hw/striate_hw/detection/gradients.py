"""Sobel gradients in polar form."""

from amaranth import C, Cat, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.gradients import (
    CODE_BITS,
    DIRECTION_BITS,
    ENERGY_THRESHOLDS,
    MAGNITUDE_BITS,
    TANGENT_FRACTION,
    TANGENTS,
)

from ..dsp.arithmetic import count_ones, select_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .image_scanner import make_column_stream

_SIZE_BITS = 10
"""The absolute value of a Sobel response is at most 4 * 255."""


def _list_directions() -> list[int]:
    """Return the direction for each `Cat(is_steep, is_x_negative, is_y_negative, octant_step)`."""
    quarter_turn = 1 << DIRECTION_BITS - 2
    directions = []
    for index in range(8 * (len(TANGENTS) + 1)):
        direction = index >> 3
        for bit, reflection in enumerate((quarter_turn, 2 * quarter_turn, 0)):
            if index >> bit & 1:
                direction = reflection - direction
        directions.append(direction % (1 << DIRECTION_BITS))
    return directions


class GradientEncoder(wiring.Component):
    """Computes the model's `compute_gradients` at one pixel per cycle, with six multipliers.

    The latency is LATENCY cycles.

    Members
    -------
    i : In(make_column_stream(1))
    o : Out(make_valid_only_stream(CODE_BITS))
        The code of each full window.
    """

    LATENCY = 12

    def __init__(self) -> None:
        super().__init__(
            {"i": In(make_column_stream(1)), "o": Out(make_valid_only_stream(CODE_BITS))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline = Pipeline(m, self.i.valid)
        along_x, along_y = self._add_sobel_filters(m, pipeline)
        size_x, size_y, signs = pipeline.add_stage(
            size_x=abs(along_x)[:_SIZE_BITS],
            size_y=abs(along_y)[:_SIZE_BITS],
            signs=Cat(along_x[-1], along_y[-1]),
        )
        squares, is_steep, size_x, size_y, signs = pipeline.add_stage(
            square=[size_x * size_x, size_y * size_y],
            is_steep=size_y > size_x,
            size_x=size_x,
            size_y=size_y,
            signs=signs,
        )
        energy, smaller, larger, octant = pipeline.add_stage(
            energy=squares[0] + squares[1],
            smaller=Mux(is_steep, size_x, size_y),
            larger=Mux(is_steep, size_y, size_x),
            octant=Cat(is_steep, signs),
        )
        magnitude_pipeline = Pipeline(m, pipeline.valid, "magnitude")
        magnitude = _add_magnitude_search(magnitude_pipeline, energy)
        direction_pipeline = Pipeline(m, pipeline.valid, "direction")
        direction = _add_direction_search(direction_pipeline, smaller, larger, octant)
        assert magnitude_pipeline.latency == direction_pipeline.latency
        assert pipeline.latency + direction_pipeline.latency == self.LATENCY
        m.d.comb += [
            self.o.valid.eq(direction_pipeline.valid),
            self.o.payload.eq(Cat(direction, magnitude)),
        ]
        return m

    def _add_sobel_filters(self, m: Module, pipeline: Pipeline) -> list[Value]:
        """Return the responses along x and y. Only full windows remain valid in `pipeline`."""
        top, middle, bottom = self.i.payload.pixels
        outer_sum, middle, difference = pipeline.add_stage(
            outer_sum=top + bottom, middle=middle, difference=bottom - top
        )
        column_sum, difference = pipeline.add_stage(
            column_sum=(outer_sum + middle.shift_left(1))[:_SIZE_BITS], difference=difference
        )
        sums = add_shift_register(m, pipeline.valid, column_sum, 3, "sum_tap")
        differences = add_shift_register(m, pipeline.valid, difference, 3, "difference_tap")
        pipeline.valid &= pipeline.align_from(0, self.i.payload.is_window_full, "is_window_full")
        pipeline.skip_stages(1)
        along_x, outer_difference, middle_difference = pipeline.add_stage(
            along_x=sums[0] - sums[2],
            outer_difference=differences[0] + differences[2],
            middle_difference=differences[1],
        )
        along_y = outer_difference + middle_difference.shift_left(1)
        return list(pipeline.add_stage(along_x=along_x, along_y=along_y))


def _add_magnitude_search(pipeline: Pipeline, energy: Value) -> Value:
    """Return the number of ENERGY_THRESHOLDS that `energy` reaches, by a binary search."""
    magnitude: Value = C(0, 0)
    for bit in reversed(range(MAGNITUDE_BITS)):
        thresholds = ENERGY_THRESHOLDS[(1 << bit) - 1 :: 2 << bit].tolist()
        is_reached = energy >= select_constant(thresholds, magnitude)
        magnitude, energy = pipeline.add_stage(
            magnitude=Cat(is_reached, magnitude), searched_energy=energy
        )
    return magnitude


def _add_direction_search(
    pipeline: Pipeline, smaller: Value, larger: Value, octant: Value
) -> Value:
    """Return the direction of a gradient, from the sizes of its components and its octant."""
    limits, smaller = pipeline.add_stage(
        limit=[(larger * tangent)[TANGENT_FRACTION:] for tangent in TANGENTS.tolist()],
        compared_size=smaller,
    )
    exceeds = pipeline.add_stage(exceeds=Cat(smaller > limit for limit in limits))
    octant_step = pipeline.add_stage(octant_step=count_ones(exceeds))
    index = Cat(pipeline.align_from(0, octant), octant_step)
    return Value.cast(pipeline.add_stage(direction=select_constant(_list_directions(), index)))
