"""The positions at which the verifier samples the pyramid."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import ANGLE_BITS, POSITION_FRACTION
from striate_model.detection.gradients import MAGNITUDE_BITS
from striate_model.detection.pyramid import LEVEL_COUNT
from striate_model.detection.verification import (
    NORMAL_COSINES,
    NORMAL_SINES,
    PASSES,
    STRIDE_FRACTION,
    TAP_PULLS,
)
from striate_model.detection.words import POINT_DIRECTION_BITS
from striate_model.fixed import Ints

from ..dsp.arithmetic import round_shift, select_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .point_buffer import PAIR_INDEX, POINT_PAIR
from .ports import POSITION, SAMPLE, SAMPLE_LATENCY, SAMPLE_PORT
from .pose_transformer import PoseTransformer

_NORMAL_BITS = POSITION_FRACTION + 2
_MAX_STRIDE = max(step.stride for step in PASSES)
_MAX_OFFSET = len(TAP_PULLS) * _MAX_STRIDE << LEVEL_COUNT - 1 + POSITION_FRACTION - STRIDE_FRACTION
TAP_PAIR = data.StructLayout(
    {
        "direction": POINT_DIRECTION_BITS,
        "magnitude": MAGNITUDE_BITS,
        "is_contour": 1,
        "pair": PAIR_INDEX,
        "is_last_pair": 1,
        "samples": data.ArrayLayout(SAMPLE, 2),
    }
)
"""A point's fields, with its direction in the frame, and the forward and the backward sample."""


def _select_normal(table: Ints, direction: Value) -> Value:
    return select_constant((table % (1 << _NORMAL_BITS)).tolist(), direction).as_signed()


class TapGenerator(wiring.Component):
    """Samples one pair of taps per cycle, on the two sides of a point along its normal.

    The latency from `i` to `o` is LATENCY. It uses two multipliers. `angle`, `level` and `stride`
    must be constant from the cycle before a point enters until it leaves.

    Members
    -------
    angle : In(ANGLE_BITS)
        The pose's.
    level : In(range(LEVEL_COUNT))
    stride : In
        As in the model's `Pass`. With 0, both taps are at the point.
    i : In(make_valid_only_stream(POINT_PAIR))
        The pairs of each point, in order from 0.
    position : In(data.ArrayLayout(POSITION, 2))
        PoseTransformer's result for the points of `i`.
    pyramid : Out(SAMPLE_PORT).array(2)
        For the forward and the backward taps.
    o : Out(make_valid_only_stream(TAP_PAIR))
    """

    LATENCY = PoseTransformer.LATENCY + 1 + SAMPLE_LATENCY

    def __init__(self) -> None:
        super().__init__(
            {
                "angle": In(ANGLE_BITS),
                "level": In(range(LEVEL_COUNT)),
                "stride": In(range(_MAX_STRIDE + 1)),
                "i": In(make_valid_only_stream(POINT_PAIR)),
                "position": In(data.ArrayLayout(POSITION, 2)),
                "pyramid": Out(SAMPLE_PORT).array(2),
                "o": Out(make_valid_only_stream(TAP_PAIR)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        item = self.i.payload
        rotation = Signal(POINT_DIRECTION_BITS, reset_less=True)
        frame_stride = Signal(len(self.stride) + LEVEL_COUNT - 1, reset_less=True)
        m.d.sync += [
            rotation.eq(round_shift(self.angle, ANGLE_BITS - POINT_DIRECTION_BITS)),
            frame_stride.eq(self.stride << self.level),
        ]

        pipeline = Pipeline(m, self.i.valid)
        tags = pipeline.add_stage(
            tag={
                "direction": (item.point.direction + rotation)[:POINT_DIRECTION_BITS],
                "magnitude": item.point.magnitude,
                "is_contour": item.point.is_contour,
                "pair": item.pair,
                "is_last_pair": item.is_last_pair,
            }
        )
        tables = (NORMAL_COSINES, NORMAL_SINES)
        normals, tags = pipeline.add_stage(
            normal=[_select_normal(table, tags["direction"]) for table in tables], tag=tags
        )
        half_strides, is_first_pair, tags = pipeline.add_stage(
            half_stride=[
                (normal * frame_stride).shift_right(STRIDE_FRACTION + 1) for normal in normals
            ],
            is_first_pair=tags["pair"] == 0,
            tag=tags,
        )
        offsets = [
            Signal(signed(_MAX_OFFSET.bit_length() + 1), reset_less=True, name=f"offset_{axis}")
            for axis in "xy"
        ]
        with m.If(pipeline.valid):
            m.d.sync += [
                offset.eq(Mux(is_first_pair, half_stride, offset + half_stride.shift_left(1)))
                for offset, half_stride in zip(offsets, half_strides, strict=True)
            ]
        tags = pipeline.add_stage(tag=tags)
        assert pipeline.latency == PoseTransformer.LATENCY

        operands = list(zip(self.position, offsets, strict=True))
        forward, backward, tags = pipeline.add_stage(
            forward=[position + offset for position, offset in operands],
            backward=[position - offset for position, offset in operands],
            tag=tags,
        )
        level = add_delay(m, self.level, 1)
        for port, (x, y) in zip(self.pyramid, (forward, backward), strict=True):
            m.d.comb += [
                port.valid.eq(pipeline.valid),
                port.request.x.eq(x),
                port.request.y.eq(y),
                port.request.level.eq(level),
            ]

        for _ in range(SAMPLE_LATENCY):
            tags = pipeline.add_stage(tag=tags)
        assert pipeline.latency == self.LATENCY
        m.d.comb += self.o.valid.eq(pipeline.valid)
        m.d.comb += [self.o.payload[name].eq(value) for name, value in tags.items()]
        m.d.comb += [
            sample.eq(port.sample)
            for sample, port in zip(self.o.payload.samples, self.pyramid, strict=True)
        ]
        return m
