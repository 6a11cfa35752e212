"""The pose that the verifier refines, and the transform from a template to the frame."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import ANGLE_BITS
from striate_model.detection.verification import (
    CORRECTION_BITS,
    CORRECTION_FRACTION,
    MAX_POSE_LOG_RADIUS,
    MIN_POSE_LOG_RADIUS,
    POSITION_BITS,
)
from striate_model.detection.words import GAINS, POINT, POINT_FRACTION

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import truncate_signed
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .polar import LOG_LENGTH_BITS, PolarConverter
from .ports import POSITION

POSE = data.StructLayout(
    {"x": POSITION, "y": POSITION, "angle": ANGLE_BITS, "log_radius": LOG_LENGTH_BITS}
)
CORRECTION = data.StructLayout({field.name: signed(CORRECTION_BITS) for field in GAINS.fields})


class PoseTransformer(wiring.Component):
    """Holds a pose, applies corrections to it, and computes the model's `transform_points`.

    It transforms one point per cycle, with a latency of LATENCY, and uses six multipliers. After
    `initial_pose` or `correction`, no input may be valid until `update_done`.

    Members
    -------
    initial_pose : In(make_valid_only_stream(POSE))
    correction : In(make_valid_only_stream(CORRECTION))
        It must not be valid while a point is in the pipeline.
    update_done : Out(1)
        Pulses when `pose` is final and points may enter.
    pose : Out(POSE)
    point : In(make_valid_only_stream(make_register_layout(POINT)))
    position : Out(data.ArrayLayout(POSITION, 2))
        The point's x and y in the frame.
    """

    LATENCY = 4

    def __init__(self) -> None:
        super().__init__(
            {
                "initial_pose": In(make_valid_only_stream(POSE)),
                "correction": In(make_valid_only_stream(CORRECTION)),
                "update_done": Out(1),
                "pose": Out(POSE),
                "point": In(make_valid_only_stream(make_register_layout(POINT))),
                "position": Out(data.ArrayLayout(POSITION, 2)),
            }
        )

    def _add_transform(self, m: Module, cosine: Value, sine: Value) -> None:
        """Drive `position` from either a point or a correction, which has more fraction bits."""
        is_correction = self.correction.valid
        pipeline = Pipeline(m, self.point.valid | is_correction, "transform")
        x, y = pipeline.add_stage(
            coordinate=[
                Mux(
                    is_correction,
                    self.correction.payload[axis],
                    self.point.payload[axis].shift_left(CORRECTION_FRACTION - POINT_FRACTION),
                )
                for axis in "xy"
            ]
        )
        terms = pipeline.add_stage(term=[cosine * x, sine * y, sine * x, cosine * y])
        # An offset keeps one more fraction bit than a position, for the rounding.
        offsets = pipeline.add_stage(
            offset=[
                total.shift_right(CORRECTION_FRACTION - 1)
                for total in (terms[0] - terms[1], terms[2] + terms[3])
            ]
        )
        positions = pipeline.add_stage(
            position=[
                truncate_signed((Cat(1, self.pose[axis]).as_signed() + offset)[1:], POSITION_BITS)
                for axis, offset in zip("xy", offsets, strict=True)
            ]
        )
        assert pipeline.latency == self.LATENCY
        m.d.comb += self.position.eq(Cat(positions))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pose = self.pose
        correction = self.correction
        m.submodules.polar = polar = PolarConverter()
        self._add_transform(m, polar.o.payload.x, polar.o.payload.y)

        pipeline = Pipeline(m, correction.valid, "correction")
        log_radius = pipeline.add_stage(log_radius=pose.log_radius + correction.payload.log_radius)
        is_small, is_large = pipeline.add_stage(
            is_small=log_radius < MIN_POSE_LOG_RADIUS, is_large=log_radius > MAX_POSE_LOG_RADIUS
        )
        with m.If(correction.valid):
            m.d.sync += pose.angle.eq(pose.angle + correction.payload.angle)
        with m.If(pipeline.valid):
            limit = Mux(is_small, MIN_POSE_LOG_RADIUS, MAX_POSE_LOG_RADIUS)
            m.d.sync += pose.log_radius.eq(Mux(is_small | is_large, limit, log_radius))
        has_centre = add_delay(m, correction.valid, self.LATENCY, "has_centre")
        with m.If(has_centre):
            m.d.sync += [pose.x.eq(self.position[0]), pose.y.eq(self.position[1])]
        with m.If(self.initial_pose.valid):
            m.d.sync += pose.eq(self.initial_pose.payload)

        # The centre's correction has used the previous vector long before it is replaced.
        is_changed = Signal()
        m.d.sync += is_changed.eq(self.initial_pose.valid | pipeline.valid)
        m.d.comb += [
            polar.i.valid.eq(is_changed),
            polar.i.payload.log_length.eq(pose.log_radius),
            polar.i.payload.angle.eq(pose.angle),
            self.update_done.eq(polar.o.valid),
        ]
        return m
