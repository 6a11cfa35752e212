"""The correlation of a descriptor with an anchor, and the selection of the best rotation."""

from collections.abc import Sequence

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.descriptor import HARMONIC_COUNT, MAX_VALUE
from striate_model.detection.matcher import (
    MAX_CORRELATION,
    PHASE_COSINES,
    PHASE_FRACTION,
    PHASE_SINES,
    ROTATION_COUNT,
)
from striate_model.detection.words import ROTATION_BITS

from ..dsp.arithmetic import select_maximum, truncate_signed
from ..dsp.products import PRODUCT_LATENCY, add_products
from ..dsp.tables import select_entry
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .descriptor_store import LANE_COUNT, PACKED_ROW

ROW_PAIR = data.StructLayout({"descriptor": PACKED_ROW, "anchor": PACKED_ROW})
PEAK = data.StructLayout({"rotation": ROTATION_BITS, "correlation": range(MAX_CORRELATION + 1)})
"""The upper fields of a MATCH."""

_QUADRANT_ROTATIONS = ROTATION_COUNT // 4
assert _QUADRANT_ROTATIONS == HARMONIC_COUNT
_MAX_SPECTRUM = 2 * LANE_COUNT * MAX_VALUE**2
"""The limit of each part of a harmonic of the cross-spectrum."""
_SPECTRUM_BITS = _MAX_SPECTRUM.bit_length() + 1
_MAX_SUM = _MAX_SPECTRUM * int((abs(PHASE_COSINES) + abs(PHASE_SINES)).sum(0).max())
_SUM_BITS = _MAX_SUM.bit_length() + 1
_TERM_LATENCY = 1 + PRODUCT_LATENCY


def _expand_operand(value: data.View) -> Value:
    """Return a PACKED_VALUE as a number whose `high` field starts at bit _SPECTRUM_BITS."""
    sign_bits = value.low[-1].replicate(_SPECTRUM_BITS - len(value.low))
    return Cat(value.low, sign_bits, value.high).as_signed()


def _add_cross_spectrum(
    m: Module, platform: object, pipeline: Pipeline, rows: data.View
) -> list[Value]:
    """Return both parts of the sum over the lanes of `descriptor * conjugate(anchor)`.

    For n = _SPECTRUM_BITS, a multiplier computes `(d.real + (d.imag << n)) * (a.imag +
    (a.real << n))`. The middle field of that product is the real part, and the high field minus the
    low field is the imaginary part. The fields do not overflow in the sum of all lanes.
    """
    operands = [
        (_expand_operand(descriptor), _expand_operand(anchor))
        for descriptor, anchor in zip(rows.descriptor, rows.anchor, strict=True)
    ]
    products = add_products(m, platform, pipeline, "lane_product", operands)
    (total,) = pipeline.add_adder_trees([products], 3 * _SPECTRUM_BITS, "lane_sum")
    low, middle, high = (total.word_select(field, _SPECTRUM_BITS) for field in range(3))
    # A negative field has borrowed 1 from the field above it.
    real, high, low = pipeline.add_stage(
        real=truncate_signed(middle + low[-1], _SPECTRUM_BITS),
        high=truncate_signed(high + middle[-1], _SPECTRUM_BITS),
        low=low,
    )
    return list(pipeline.add_stage(spectrum=[real, truncate_signed(high - low, _SPECTRUM_BITS)]))


def _add_harmonic_terms(
    m: Module,
    platform: object,
    valid: Value,
    rotation: Value,
    harmonic: int,
    spectrum: Sequence[Value],
) -> list[Value]:
    """Return one harmonic's cosine term and sine term for `rotation`, after _TERM_LATENCY cycles.

    `spectrum` is that harmonic in the cycle in which `rotation` is 0.
    """
    name = f"harmonic_{harmonic}"
    real = Signal(spectrum[0].shape(), reset_less=True, name=f"{name}_real")
    imag = Signal(spectrum[1].shape(), reset_less=True, name=f"{name}_imag")
    with m.If(valid & (rotation == 0)):
        m.d.sync += [
            real.eq(spectrum[0]),
            imag.eq(spectrum[1]),
        ]

    pipeline = Pipeline(m, valid, name, omit_enables=True)
    if harmonic == 0:  # every cosine is 1, and every sine is 0
        pipeline.skip_stages(1)
        for _ in range(PRODUCT_LATENCY):
            real = pipeline.add_stage(**{f"{name}_real": real})
        return [real.shift_left(PHASE_FRACTION), C(0)]

    coefficients = [
        select_entry(table[harmonic, :_QUADRANT_ROTATIONS], rotation)
        for table in (PHASE_COSINES, PHASE_SINES)
    ]
    cosine, sine = pipeline.add_stage(**{f"{name}_coefficient": coefficients})
    return add_products(m, platform, pipeline, f"{name}_term", [(real, cosine), (imag, sine)])


def _add_quadrant_sums(
    m: Module, platform: object, pipeline: Pipeline, spectrum: Sequence[Value]
) -> tuple[list[Value], Value]:
    """Return the four quadrants' correlations, and the index of the first one's rotation.

    This is a systolic array. Item k of a pair enters `pipeline` with harmonic k, and then collects
    the terms of rotation k from all harmonics, one per stage. The other quadrants' sums differ only
    in the signs of the sine terms and of the odd harmonics.
    """
    index = Signal(range(HARMONIC_COUNT))
    with m.If(pipeline.valid):
        m.d.sync += index.eq(index + 1)

    rotation: Value = index
    terms = []
    sums: list[list[Value]] = [[], []]  # indexed [parity of the harmonic][cosine or sine]
    for stage in range(HARMONIC_COUNT + _TERM_LATENCY):
        if stage < HARMONIC_COUNT:
            terms.append(
                _add_harmonic_terms(m, platform, pipeline.valid, rotation, stage, spectrum)
            )
        harmonic = stage - _TERM_LATENCY
        if harmonic in (0, 1):
            sums[harmonic] = terms[harmonic]
        elif harmonic > 1:
            pairs = zip(sums[harmonic % 2], terms[harmonic], strict=True)
            sums[harmonic % 2] = [truncate_signed(total + term, _SUM_BITS) for total, term in pairs]
        rotation, sums = pipeline.add_stage(rotation=rotation, partial_sum=sums)

    rotation, forward, mirrored = pipeline.add_stage(
        rotation=rotation,
        forward=[truncate_signed(cosine - sine, _SUM_BITS) for cosine, sine in sums],
        mirrored=[truncate_signed(cosine + sine, _SUM_BITS) for cosine, sine in sums],
    )
    quadrant_sums = [
        forward[0] + forward[1],
        mirrored[0] - mirrored[1],
        forward[0] - forward[1],
        mirrored[0] + mirrored[1],
    ]
    rotation, correlations = pipeline.add_stage(
        rotation=rotation,
        correlation=[total[PHASE_FRACTION:_SUM_BITS].as_signed() for total in quadrant_sums],
    )
    return correlations, rotation


def _clamp_correlation(correlation: Value) -> Value:
    width = PEAK["correlation"].width
    is_too_large = correlation[width:-1].any()
    return Mux(correlation[-1], 0, Mux(is_too_large, MAX_CORRELATION, correlation[:width]))


class Correlator(wiring.Component):
    """Finds the largest PEAK of a pair over all rotations, in HARMONIC_COUNT cycles per pair.

    It uses 30 multipliers. The latency from a pair's last row to its result is LATENCY.

    Members
    -------
    i : In(make_valid_only_stream(ROW_PAIR))
        A pair's rows, from harmonic 0, in consecutive cycles. A gap of any length may follow a
        pair. The `low` fields are the descriptor's real parts and the anchor's imaginary parts.
    o : Out(make_valid_only_stream(PEAK))
    """

    LATENCY = 25

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(make_valid_only_stream(ROW_PAIR)),
                "o": Out(make_valid_only_stream(PEAK)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline = Pipeline(m, self.i.valid, omit_enables=True)
        spectrum = _add_cross_spectrum(m, platform, pipeline, self.i.payload)
        correlations, rotation = _add_quadrant_sums(m, platform, pipeline, spectrum)

        # The rotations of quadrants 1 and 3 are in descending order.
        peaks = [
            Cat(~rotation if quadrant % 2 else rotation, C(quadrant, 2), _clamp_correlation(value))
            for quadrant, value in enumerate(correlations)
        ]
        rotation, peaks = pipeline.add_stage(rotation=rotation, peak=peaks)
        while len(peaks) > 1:
            maxima = list(map(select_maximum, peaks[0::2], peaks[1::2], strict=True))
            rotation, peaks = pipeline.add_stage(rotation=rotation, peak=maxima)

        best_peak = Signal(PEAK.size, reset_less=True)
        with m.If(pipeline.valid & ((rotation == 0) | (peaks[0] > best_peak))):
            m.d.sync += best_peak.eq(peaks[0])
        m.d.sync += self.o.valid.eq(pipeline.valid & (rotation == _QUADRANT_ROTATIONS - 1))
        m.d.comb += self.o.payload.eq(best_peak)
        assert pipeline.latency + 1 == self.LATENCY
        return m
