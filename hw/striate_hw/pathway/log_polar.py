"""The log-polar address generator."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.map_format import MapFormat
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.log_polar import (
    CROSS_FRACTION,
    PRODUCT_FRACTION,
    RADIUS_FRACTION,
    RADIUS_HIGH_FRACTION,
    RADIUS_LOW_WIDTH,
    RATIO_FRACTION,
    UNIT_HIGH_FRACTION,
    UNIT_LOW_WIDTH,
    compute_ring_factors,
    make_direction_table,
)

from ..dsp.arithmetic import make_partial_products, round_shift
from ..dsp.bit_serial import SerialMultiplier
from ..memory.ram import add_rom
from ..stream.buffers import fires
from ..stream.pipeline import Pipeline
from .figure import make_geometry_layout
from .sampler import make_point_layout

_DIRECTION = data.ArrayLayout(signed(2 + UNIT_HIGH_FRACTION + UNIT_LOW_WIDTH), 2)
"""The cosine and the sine of an angle, with two integer bits each."""


def _scale_direction(
    pipeline: Pipeline, direction: data.View, radius: Value, low_area: bool
) -> list[Value]:
    """Return the x and y of `radius * direction`, with PRODUCT_FRACTION fraction bits.

    The operands are too wide for one multiplier, so each is split into a high and a low part. The
    high parts use the multiplier, the two cross products use LUTs unless `low_area` is set, and
    low * low is omitted.
    """
    radius_high = radius[RADIUS_LOW_WIDTH:]
    radius_low = radius[:RADIUS_LOW_WIDTH]
    term_groups = []
    for unit in direction:
        unit_high = unit.shift_right(UNIT_LOW_WIDTH)
        unit_low = unit[:UNIT_LOW_WIDTH]
        coarse_unit = unit.shift_right(UNIT_LOW_WIDTH + UNIT_HIGH_FRACTION - CROSS_FRACTION)
        term_groups.append([radius_high * unit_high])
        for value, factor in ((coarse_unit, radius_low), (radius_high[UNIT_LOW_WIDTH:], unit_low)):
            terms = [value * factor] if low_area else make_partial_products(value, factor)
            term_groups.append(terms)
    # The first level registers the multipliers' outputs, even if no group has a second term.
    term_groups = pipeline.add_adder_level(term_groups, name="product")
    products = pipeline.add_adder_trees(term_groups, name="product")

    excess_fraction_bits = RADIUS_LOW_WIDTH + CROSS_FRACTION - UNIT_HIGH_FRACTION
    return pipeline.add_adder_trees(
        [
            [radius_low_product.shift_right(excess_fraction_bits), unit_low_product, high_product]
            for high_product, radius_low_product, unit_low_product in (products[:3], products[3:])
        ],
        name="offset",
    )


class LogPolar(wiring.Component):
    """Generates the `size` x `size` sampling points of a log-polar map.

    The rings are generated from the innermost outwards. Each starts on the positive x axis and
    rotates towards the positive y axis.

    It outputs one point per cycle, with a latency of 42 cycles to the first. It uses two
    multipliers.

    Parameters
    ----------
    map_format : MapFormat
        Specifies `size` and the ratio of neighbouring rings' radii.
    geometry_layout, point_layout : data.StructLayout, optional
        Replace the layouts of `i` and `o`, for a frame whose size differs from the map's.
    low_area : bool
        Use four more multipliers instead of LUTs. The latency is then 3 cycles less.

    Members
    -------
    i : In(stream.Signature(make_geometry_layout(size)))
        The centre (`x`, `y`) and the outer radius `reach` of one map; other fields are ignored. It
        is accepted after the previous map's last point.
    o : Out(stream.Signature(make_point_layout(size)))
        The points.
    """

    def __init__(
        self,
        map_format: MapFormat,
        geometry_layout: data.StructLayout | None = None,
        point_layout: data.StructLayout | None = None,
        low_area: bool = False,
    ) -> None:
        self._low_area = low_area
        self._map_format = map_format
        self._size = map_format.size
        super().__init__(
            {
                "i": In(stream.Signature(geometry_layout or make_geometry_layout(self._size))),
                "o": Out(stream.Signature(point_layout or make_point_layout(self._size))),
            }
        )

    def _add_ring_counter(
        self, m: Module, ring_active: Signal, advance: Value
    ) -> tuple[Value, Value]:
        """Return the radius and the angle index of each point, and drive `ring_active` meanwhile.

        While one ring is output, a serial multiplier computes the next ring's radius from it.
        """
        first_factor, ring_ratio = compute_ring_factors(self._map_format)
        radius_width = len(self.i.payload.reach) - POSITION_FRACTION + RADIUS_FRACTION
        m.submodules.radius_multiplier = multiplier = SerialMultiplier(
            radius_width, RATIO_FRACTION + 1
        )
        radius = Signal(radius_width, reset_less=True)
        angle_index = Signal(range(self._size))
        rings_remaining = Signal(range(self._size + 1))

        next_radius = multiplier.result[RATIO_FRACTION:]
        outer_radius = self.i.payload.reach << RADIUS_FRACTION - POSITION_FRACTION
        point_issued = ring_active & advance
        previous_ring_done = ~ring_active | (point_issued & angle_index.all())
        start_ring = rings_remaining.any() & ~multiplier.busy & previous_ring_done
        m.d.comb += [
            multiplier.start.eq(fires(self.i) | start_ring),
            multiplier.a.eq(Mux(rings_remaining.any(), next_radius, outer_radius)),
            multiplier.b.eq(Mux(rings_remaining.any(), ring_ratio, first_factor)),
        ]
        with m.If(point_issued):
            m.d.sync += [
                angle_index.eq(angle_index + 1),
                ring_active.eq(~angle_index.all()),
            ]
        with m.If(start_ring):
            m.d.sync += [
                radius.eq(next_radius),
                rings_remaining.eq(rings_remaining - 1),
                ring_active.eq(1),
            ]
        with m.If(fires(self.i)):
            m.d.sync += rings_remaining.eq(self._size)
        return radius[RADIUS_FRACTION - RADIUS_HIGH_FRACTION - RADIUS_LOW_WIDTH :], angle_index

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry = Signal(self.i.payload.shape(), reset_less=True)
        busy = Signal()
        output_count = Signal(range(self._size**2))
        ring_active = Signal()
        point = Signal.like(self.o.payload, name="point")

        # The last stage adds the centre, so the next input must wait for the last output.
        m.d.comb += self.i.ready.eq(~busy)
        with m.If(fires(self.i)):
            m.d.sync += [geometry.eq(self.i.payload), busy.eq(1)]
        with m.If(fires(self.o)):
            m.d.sync += [output_count.eq(output_count + 1), busy.eq(~output_count.all())]

        pipeline = Pipeline.with_backpressure(m, ring_active, self.o)
        radius, angle_index = self._add_ring_counter(m, ring_active, pipeline.advance)
        cosines, sines = make_direction_table(self._size)
        directions = zip(cosines.tolist(), sines.tolist(), strict=True)
        direction_rom = add_rom(m, "directions", _DIRECTION, directions)
        direction, radius = pipeline.read_ram(
            direction_rom, angle_index, "direction", radius=radius
        )
        offsets = _scale_direction(pipeline, direction, radius, self._low_area)
        x_offset, y_offset = pipeline.add_stage(
            rounded_offset=[
                round_shift(offset, PRODUCT_FRACTION - POSITION_FRACTION) for offset in offsets
            ]
        )
        m.d.comb += [
            point.x.eq(geometry.x + x_offset),
            point.y.eq(geometry.y + y_offset),
        ]
        output_point = pipeline.add_stage(point=point)
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(output_point),
        ]
        return m
