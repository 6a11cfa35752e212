"""The datapath of the video core `log_polar`."""

from amaranth import Module, Signal, Value, signed
from amaranth.lib import data, wiring

from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.sampler import SAMPLE_FRACTION
from striate_model.video.log_polar import COORDINATE_BITS, GEOMETRY_FRACTION, LogPolarCore

from ..dsp.arithmetic import round_shift
from ..pathway.log_polar import LogPolar
from ..pathway.sampler import interpolate_pairs
from ..stream.buffers import add_output_fifo, fires
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .datapath import make_datapath_members
from .frame_buffer import FrameBuffer

_GEOMETRY = data.StructLayout(
    dict.fromkeys(("x", "y", "reach"), COORDINATE_BITS + POSITION_FRACTION)
)
_COORDINATE = signed(COORDINATE_BITS + 2)
"""Holds the centre plus or minus the radius, in pixels."""
_POINT = data.StructLayout(dict.fromkeys("xy", signed(_COORDINATE.width + POSITION_FRACTION)))


class LogPolarDatapath(wiring.Component):
    """Stores a frame, and then samples its log-polar map. The input stalls during the sampling.

    `LogPolarCore.latency_cycles` gives the latency, with that of the shell.

    Parameters
    ----------
    core : LogPolarCore

    Members
    -------
    i, o, settings_changed, centre_x, centre_y, radius
        See `make_datapath_members`.
    """

    def __init__(self, core: LogPolarCore) -> None:
        self._core = core
        super().__init__(make_datapath_members(core))

    def _add_phase_control(self, m: Module, buffer: FrameBuffer, generator: LogPolar) -> None:
        """Alternate between loading `buffer` and running `generator` once."""
        geometry = generator.i
        for field, register in zip(
            _GEOMETRY.members, (self.centre_x, self.centre_y, self.radius), strict=True
        ):
            position = register.value.shift_left(POSITION_FRACTION - GEOMETRY_FRACTION)
            m.d.comb += geometry.payload[field].eq(position)

        is_loading = Signal(init=1)
        is_frame_loaded = fires(self.i) & buffer.is_last_pixel
        m.d.comb += [
            self.i.ready.eq(is_loading),
            buffer.i.valid.eq(fires(self.i)),
            buffer.i.payload.eq(self.i.payload),
        ]
        # The generator is ready whenever a frame is loading, and again after its last point.
        m.d.sync += geometry.valid.eq(is_frame_loaded)
        is_map_done = geometry.ready & add_delay(m, ~geometry.ready, 1, "is_generating")
        with m.If(is_frame_loaded):
            m.d.sync += is_loading.eq(0)
        with m.If(add_delay(m, is_map_done, buffer.read_cycles, "is_map_done")):
            m.d.sync += is_loading.eq(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.frame_buffer = buffer = FrameBuffer(self._core.input_format, _COORDINATE)
        m.submodules.generator = generator = LogPolar(self._core.map_format, _GEOMETRY, _POINT)
        self._add_phase_control(m, buffer, generator)

        point = generator.o.payload
        pipeline = Pipeline(m, fires(generator.o), omit_enables=True)
        m.d.comb += [
            buffer.position.valid.eq(pipeline.valid),
            buffer.position.payload.x.eq(point.x.shift_right(POSITION_FRACTION)),
            buffer.position.payload.y.eq(point.y.shift_right(POSITION_FRACTION)),
        ]
        pipeline.skip_stages(buffer.latency)

        def align_fraction(coordinate: Value, name: str) -> Value:
            return pipeline.align_from(0, coordinate[:POSITION_FRACTION], name)

        top_left, top_right, bottom_left, bottom_right = buffer.quad
        rows = [(top_left, top_right), (bottom_left, bottom_right)]
        x_fraction = align_fraction(point.x, "x_fraction")
        top, bottom = interpolate_pairs(pipeline, rows, x_fraction, SAMPLE_FRACTION, "horizontal")
        y_fraction = align_fraction(point.y, "y_fraction")
        (sample,) = interpolate_pairs(pipeline, [(top, bottom)], y_fraction, 0, "vertical")
        pixel = pipeline.add_stage(pixel=round_shift(sample, SAMPLE_FRACTION))

        has_credit = add_output_fifo(m, pipeline, pixel, fires(generator.o), self.o)
        m.d.comb += generator.o.ready.eq(has_credit)
        return m
