"""The query's gradient patch at a given angle. The model is `sample_patches`."""

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.map_format import REDUCED_FORMAT
from striate_model.pathway.sampler import SAMPLE_FRACTION, SAMPLE_WIDTH
from striate_model.recognition.normalisation import CROP_SIZE, GRID_FRACTION
from striate_model.recognition.rotation import ANGLE_COUNT
from striate_model.recognition.verification import (
    GRADIENT_SHIFT,
    GRADIENT_WIDTH,
    MAX_GRADIENT,
    SAMPLED_SIZE,
    STEPS,
)

from ..dsp.arithmetic import multiply_constant, truncate_signed
from ..memory.ram import add_lut_ram, add_rom
from ..pathway.sampler import make_point_layout
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .grid import GridGenerator, add_raster_counter

GRADIENT = data.ArrayLayout(signed(GRADIENT_WIDTH), 2)
"""The Sobel responses along x and along y, each from -MAX_GRADIENT to MAX_GRADIENT."""
PATCH_PIXEL = data.StructLayout(
    {"column": range(SAMPLED_SIZE), "row": range(SAMPLED_SIZE), "gradient": GRADIENT}
)
"""`gradient` belongs to the patch's pixel (`column` - PATCH_OFFSET, `row` - PATCH_OFFSET). It is
undefined if either coordinate is negative."""
PATCH_OFFSET = 2
_STEP_WIDTH = GRID_FRACTION + 2
_RESPONSE_WIDTH = 11
"""The signed width of a Sobel response, whose magnitude is at most 4 * 255."""


class PatchSampler(wiring.Component):
    """Samples the crop on a rotated grid, and applies the Sobel operator.

    It outputs SAMPLED_SIZE**2 items for each angle, at one per cycle. The latency is 6 cycles from
    `angles` to the first of the `points`, and 6 cycles from `samples` to `o`. The interpolation is
    done by an external Sampler, so this component uses no multipliers.

    Members
    -------
    angles : In(stream.Signature(range(ANGLE_COUNT)))
        The clockwise rotation of each patch, in steps of 1 / ANGLE_COUNT of a rotation.
    is_photo : In(1)
        Makes the patch a quarter smaller. It must be constant while an angle is in flight.
    points : Out(stream.Signature(make_point_layout(REDUCED_FORMAT.size)))
        To a Sampler on the crop.
    samples : In(make_valid_only_stream(SAMPLE_WIDTH))
        From that Sampler.
    o : Out(make_valid_only_stream(PATCH_PIXEL))
        The gradients, in raster order.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "angles": In(stream.Signature(range(ANGLE_COUNT))),
                "is_photo": In(1),
                "points": Out(stream.Signature(make_point_layout(REDUCED_FORMAT.size))),
                "samples": In(make_valid_only_stream(SAMPLE_WIDTH)),
                "o": Out(make_valid_only_stream(PATCH_PIXEL)),
            }
        )

    def _generate_points(self, m: Module) -> None:
        m.submodules.generator = generator = GridGenerator(REDUCED_FORMAT.size)
        wiring.connect(m, generator.o, wiring.flipped(self.points))
        table = add_rom(m, "steps", data.ArrayLayout(signed(_STEP_WIDTH), 2), STEPS.T.tolist())
        pipeline = Pipeline.with_backpressure(m, self.angles.valid, generator.i)
        steps = pipeline.read_ram(table, self.angles.payload, "table_steps")
        x, y = pipeline.add_stage(
            step=[
                truncate_signed(step - Mux(self.is_photo, step >> 2, 0), _STEP_WIDTH)
                for step in steps
            ]
        )
        x, y, diagonal = pipeline.add_stage(step_x=x, step_y=y, diagonal=[x - y, y + x])
        centre = CROP_SIZE - 1 << GRID_FRACTION - 1
        x, y, origin = pipeline.add_stage(
            step_x=x,
            step_y=y,
            origin=[centre - (multiply_constant(part, SAMPLED_SIZE - 1) >> 1) for part in diagonal],
        )
        grid = generator.i.payload
        m.d.comb += [
            self.angles.ready.eq(pipeline.advance),
            generator.i.valid.eq(pipeline.valid),
            grid.x.eq(origin[0]),
            grid.y.eq(origin[1]),
            grid.step_x.eq(x),
            grid.step_y.eq(y),
            grid.last_index.eq(SAMPLED_SIZE - 1),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._generate_points(m)
        column, row = add_raster_counter(m, self.samples.valid, SAMPLED_SIZE - 1)
        column, row = (index[: len(self.o.payload.column)] for index in (column, row))
        pipeline = Pipeline(m, self.samples.valid, "sample")
        below, address = pipeline.add_stage(
            pixel=self.samples.payload[SAMPLE_FRACTION:], column=column
        )
        middle = add_lut_ram(m, "middle_line", pipeline.valid, address, below)
        above = add_lut_ram(m, "upper_line", pipeline.valid, address, middle)
        above, middle, below = pipeline.add_stage(above=above, middle=middle, below=below)
        smoothed = add_shift_register(
            m, pipeline.valid, above + below + (middle << 1), 3, "smoothed"
        )
        right, centre, left = add_shift_register(m, pipeline.valid, below - above, 3, "difference")
        pipeline.skip_stages(1)
        responses = pipeline.add_stage(
            response=[
                truncate_signed(smoothed[0] - smoothed[2], _RESPONSE_WIDTH),
                truncate_signed(left + right + (centre << 1), _RESPONSE_WIDTH),
            ]
        )

        def round_response(response: Value) -> Value:
            """Drop GRADIENT_SHIFT bits, rounding ties away from zero."""
            return (response + (1 << GRADIENT_SHIFT - 1) - response[-1]).shift_right(GRADIENT_SHIFT)

        def clamp_code(code: Value) -> Value:
            clamped = Mux(
                code > MAX_GRADIENT, MAX_GRADIENT, Mux(code < -MAX_GRADIENT, -MAX_GRADIENT, code)
            )
            return clamped[:GRADIENT_WIDTH]

        codes = pipeline.add_stage(code=[round_response(response) for response in responses])
        gradient = pipeline.add_stage(gradient=Cat(clamp_code(code) for code in codes))
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.gradient.eq(gradient),
            self.o.payload.column.eq(pipeline.align_from(0, column, "output_column")),
            self.o.payload.row.eq(pipeline.align_from(0, row, "output_row")),
        ]
        return m
