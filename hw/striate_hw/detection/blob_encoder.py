"""Conversion of a peak of the differences of Gaussians to a proposal."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.blobs import (
    LOG_RADIUS_STEP,
    MAX_STRENGTH,
    POSITION_STEPS,
    SCALE_LOG_RADII,
    STRENGTH_FRACTION,
    STRENGTH_OFFSET,
)
from striate_model.detection.geometry import LOG_FRACTION, LOG_MANTISSA_BITS, LOG_MANTISSAS
from striate_model.detection.pyramid import LEVEL_COUNT
from striate_model.detection.words import (
    PROPOSAL,
    PROPOSAL_LOG_FRACTION,
    PROPOSAL_POSITION_FRACTION,
)

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import select_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .peaks import OFFSETS, PEAK

_LOG_MANTISSAS = (LOG_MANTISSAS >> LOG_FRACTION - STRENGTH_FRACTION).tolist()
_POSITIONS_IN_PIXEL = [
    (1 << level + PROPOSAL_POSITION_FRACTION - 1) + offset * POSITION_STEPS.get(level, 0)
    for offset in OFFSETS
    for level in range(LEVEL_COUNT)
]
"""The distance from a pixel's corner, indexed by `Cat(level, offset_code)`."""
_LOG_RADII = [
    log_radius + offset * LOG_RADIUS_STEP
    for log_radius in SCALE_LOG_RADII.tolist()
    for offset in (*OFFSETS, 0)
]
"""In the level's pixels, indexed by `Cat(offset_code, inner_scale)`."""


class BlobEncoder(wiring.Component):
    """Computes the fields of the model's `propose_blobs`, with a latency of LATENCY cycles.

    Members
    -------
    level : In(range(LEVEL_COUNT))
        The level of the peaks. It must be constant while one is in the pipeline.
    i : In(make_valid_only_stream(PEAK))
    o : Out(make_valid_only_stream(32))
        A PROPOSAL for each peak.
    """

    LATENCY = 5

    def __init__(self) -> None:
        super().__init__(
            {
                "level": In(range(LEVEL_COUNT)),
                "i": In(make_valid_only_stream(PEAK)),
                "o": Out(make_valid_only_stream(32)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        peak = self.i.payload
        pipeline = Pipeline(m, self.i.valid)
        exponent, mantissa = _add_normaliser(m, peak.response)
        exponent, mantissa, x_terms, y_terms, log_radius = pipeline.add_stage(
            exponent=exponent,
            mantissa=mantissa,
            x_term=self._list_position_terms(peak.column, peak.x_offset),
            y_term=self._list_position_terms(peak.row, peak.y_offset),
            log_radius=select_constant(_LOG_RADII, Cat(peak.scale_offset, peak.inner_scale)),
        )
        log_response, fields = pipeline.add_stage(
            log_response=Cat(select_constant(_LOG_MANTISSAS, mantissa), exponent),
            proposal={
                "x": x_terms[0] + x_terms[1],
                "y": y_terms[0] + y_terms[1],
                "log_radius": log_radius + self.level.shift_left(PROPOSAL_LOG_FRACTION),
            },
        )
        log_root_radius = fields["log_radius"][PROPOSAL_LOG_FRACTION - STRENGTH_FRACTION + 1 :]
        strength, fields = pipeline.add_stage(
            strength=log_response + log_root_radius, proposal=fields
        )
        strength, fields = pipeline.add_stage(strength=strength - STRENGTH_OFFSET, proposal=fields)
        clamped = Mux(strength[-1], 0, Mux(strength > MAX_STRENGTH, MAX_STRENGTH, strength))
        fields = pipeline.add_stage(proposal=fields | {"strength": clamped})
        assert pipeline.latency == self.LATENCY

        proposal = Signal(make_register_layout(PROPOSAL))
        m.d.comb += [proposal[name].eq(value) for name, value in fields.items()]
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(proposal),
        ]
        return m

    def _list_position_terms(self, index: Value, offset_code: Value) -> list[Value]:
        """Return two terms whose sum is a proposal's coordinate."""
        return [
            index.shift_left(PROPOSAL_POSITION_FRACTION) << self.level,
            select_constant(_POSITIONS_IN_PIXEL, Cat(self.level, offset_code)),
        ]


def _add_normaliser(m: Module, value: Value) -> tuple[Value, Value]:
    """Return the position of the leading one of `value`, and the bits that follow it."""
    exponent = Signal(range(len(value)))
    mantissa = Signal(LOG_MANTISSA_BITS)
    padded = value.shift_left(LOG_MANTISSA_BITS)
    for position, bit in enumerate(value):
        with m.If(bit):
            m.d.comb += [exponent.eq(position), mantissa.eq(padded[position:])]
    return exponent, mantissa
