"""The log-polar map of a proposal's edge orientations."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.detection.descriptor import (
    BAND_WEIGHTS,
    ORIENTATION_COSINES,
    ORIENTATION_SINES,
    RING_ANGLE_COUNT,
    RING_LOG_LIMIT,
    RING_LOG_OFFSETS,
    RINGS_PER_BAND,
    SAMPLE_SHIFT,
)
from striate_model.detection.geometry import ANGLE_BITS, LOG_FRACTION, POSITION_FRACTION
from striate_model.detection.pyramid import LEVEL_COUNT
from striate_model.detection.words import (
    PROPOSAL,
    PROPOSAL_LOG_FRACTION,
    PROPOSAL_POSITION_FRACTION,
)

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import count_ones, round_shift, truncate_signed
from ..dsp.products import PRODUCT_LATENCY, add_products
from ..dsp.tables import select_entry
from ..memory.ram import add_lut_ram
from ..pathway.fft import make_complex_layout
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .polar import LOG_LENGTH_BITS, PolarConverter
from .ports import SAMPLE_LATENCY, SAMPLE_PORT, WEIGHT_WRITE

PROPOSAL_WORD = make_register_layout(PROPOSAL)
_MAX_WEIGHT = (1 << WEIGHT_WRITE["weights"].shape["descriptor"].width) - 1
_MAX_AMPLITUDE = _MAX_WEIGHT * int(BAND_WEIGHTS.max())
_MAX_RING_VALUE = (_MAX_AMPLITUDE * int(ORIENTATION_COSINES.max()) >> SAMPLE_SHIFT) + 1
_RING_VALUE_BITS = _MAX_RING_VALUE.bit_length() + 1
BAND_VALUE_BITS = (RINGS_PER_BAND * _MAX_RING_VALUE * 3 // 2).bit_length() + 1
"""The width of each part of a band's sample, with the margin of sqrt(2) that the FFT requires."""
_ANGLE_STEP_BITS = ANGLE_BITS - exact_log2(RING_ANGLE_COUNT)
_SAMPLE_INDEX = data.StructLayout(
    {"angle": range(RING_ANGLE_COUNT), "ring": range(len(RING_LOG_OFFSETS))}
)
assert RINGS_PER_BAND == 2


def _add_sample_counter(m: Module, name: str, valid: Value) -> data.View:
    """Return the _SAMPLE_INDEX of the current sample of a proposal."""
    index = Signal(_SAMPLE_INDEX, name=name)
    with m.If(valid):
        m.d.sync += index.eq(index.as_value() + 1)
    return index


class RingSampler(wiring.Component):
    """Samples a proposal's rings at one sample per cycle, and outputs the sum of each band.

    It uses five multipliers. The latency from `start` to the last output is about 30 cycles more
    than the number of samples.

    Members
    -------
    start : In(1)
        Samples `proposal`. Pulse it only while `ready` is high.
    proposal : In(PROPOSAL_WORD)
    ready : Out(1)
        Low from the cycle after `start` until the last sample has been requested.
    weight_write : In(WEIGHT_WRITE)
    pyramid : Out(SAMPLE_PORT)
    o : Out(make_valid_only_stream(make_complex_layout(BAND_VALUE_BITS)))
        The bands from the innermost. A band's RING_ANGLE_COUNT values are in consecutive cycles.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "start": In(1),
                "proposal": In(PROPOSAL_WORD),
                "ready": Out(1, init=1),
                "weight_write": In(WEIGHT_WRITE),
                "pyramid": Out(SAMPLE_PORT),
                "o": Out(make_valid_only_stream(make_complex_layout(BAND_VALUE_BITS))),
            }
        )

    def _add_requests(self, m: Module) -> None:
        m.submodules.polar = polar = PolarConverter(_ANGLE_STEP_BITS)
        proposal = Signal(PROPOSAL_WORD, reset_less=True)
        is_sampling = Signal()
        index = _add_sample_counter(m, "request_index", is_sampling)

        pipeline = Pipeline(m, is_sampling, "request")
        angle, log_offset = pipeline.add_stage(
            angle=index.angle, log_offset=select_entry(RING_LOG_OFFSETS, index.ring)
        )
        outer_log_radius = proposal.log_radius.shift_left(LOG_FRACTION - PROPOSAL_LOG_FRACTION)
        angle, log_radius = pipeline.add_stage(
            angle=angle, log_radius=(outer_log_radius - log_offset)[:LOG_LENGTH_BITS]
        )
        m.d.comb += [
            polar.i.valid.eq(pipeline.valid),
            polar.i.payload.log_length.eq(log_radius),
            polar.i.payload.angle.eq(angle.shift_left(_ANGLE_STEP_BITS)),
        ]

        polar_start = pipeline.latency
        limits = [RING_LOG_LIMIT + (level << LOG_FRACTION) for level in range(LEVEL_COUNT - 1)]
        is_beyond_limit = pipeline.add_stage(
            is_beyond_limit=Cat(log_radius >= limit for limit in limits)
        )
        level = pipeline.add_stage(level=count_ones(is_beyond_limit))
        while pipeline.latency < polar_start + polar.LATENCY:
            level = pipeline.add_stage(level=level)

        shift = POSITION_FRACTION - PROPOSAL_POSITION_FRACTION
        m.d.sync += self.pyramid.valid.eq(polar.o.valid)
        with m.If(polar.o.valid):
            m.d.sync += [
                self.pyramid.request.x.eq(proposal.x.shift_left(shift) + polar.o.payload.x),
                self.pyramid.request.y.eq(proposal.y.shift_left(shift) + polar.o.payload.y),
                self.pyramid.request.level.eq(level),
            ]

        with m.If(index.as_value().all()):
            m.d.sync += is_sampling.eq(0)
        with m.If(self.pyramid.valid & ~polar.o.valid):
            m.d.sync += self.ready.eq(1)
        with m.If(self.start):
            m.d.sync += [
                proposal.eq(self.proposal),
                is_sampling.eq(1),
                self.ready.eq(0),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._add_requests(m)
        sample = self.pyramid.sample
        sample_valid = add_delay(m, self.pyramid.valid, SAMPLE_LATENCY, "sample_valid")
        index = _add_sample_counter(m, "sample_index", sample_valid)
        band = index.ring[1:]
        row = self.weight_write

        pipeline = Pipeline(m, sample_valid)
        weight, band_weight, orientation = pipeline.add_stage(
            weight=add_lut_ram(
                m, "weights", row.go, row.magnitude, row.weights.descriptor, sample.magnitude
            ),
            band_weight=select_entry(BAND_WEIGHTS, band),
            orientation=sample.direction[: exact_log2(len(ORIENTATION_COSINES))],
        )
        (amplitude,) = add_products(m, platform, pipeline, "amplitude", [(weight, band_weight)])
        orientation = add_delay(m, orientation, PRODUCT_LATENCY)
        amplitude, unit_vector = pipeline.add_stage(
            amplitude=amplitude,
            unit_vector=[
                select_entry(table, orientation)
                for table in (ORIENTATION_COSINES, ORIENTATION_SINES)
            ],
        )
        products = add_products(
            m, platform, pipeline, "product", [(amplitude, part) for part in unit_vector]
        )
        parts = pipeline.add_stage(
            ring_value=[
                truncate_signed(round_shift(product, SAMPLE_SHIFT), _RING_VALUE_BITS)
                for product in products
            ]
        )

        is_outer_ring = pipeline.align_from(0, index.ring[0], "is_outer_ring")
        inner_value = add_delay(m, Cat(parts), RING_ANGLE_COUNT, "inner_value")
        inner = make_complex_layout(_RING_VALUE_BITS)(inner_value)
        m.d.sync += self.o.valid.eq(pipeline.valid & is_outer_ring)
        with m.If(pipeline.valid):
            m.d.sync += [
                self.o.payload.real.eq(inner.real + parts[0]),
                self.o.payload.imag.eq(inner.imag + parts[1]),
            ]
        return m
