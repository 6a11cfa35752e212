"""The conversion of a logarithmic length and an angle to a vector."""

from amaranth import Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import (
    ANGLE_BITS,
    COSINES,
    LOG_FRACTION,
    MANTISSA_FRACTION,
    MANTISSAS,
    POSITION_FRACTION,
    SINES,
    UNIT_FRACTION,
)

from ..dsp.arithmetic import round_shift
from ..memory.ram import add_rom
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline

LOG_LENGTH_BITS = LOG_FRACTION + 3
_LENGTH_BITS = POSITION_FRACTION + (1 << LOG_LENGTH_BITS - LOG_FRACTION)
_QUADRANT_BITS = ANGLE_BITS - 2
_UNIT_VECTOR = data.StructLayout({"cosine": UNIT_FRACTION + 1, "sine": UNIT_FRACTION + 1})
POLAR_VECTOR = data.StructLayout({"log_length": LOG_LENGTH_BITS, "angle": ANGLE_BITS})
VECTOR = data.StructLayout({"x": signed(_LENGTH_BITS + 1), "y": signed(_LENGTH_BITS + 1)})


class PolarConverter(wiring.Component):
    """The model's `compute_vector`, at one vector per cycle and with a latency of LATENCY.

    It uses two multipliers and two ROMs.

    Parameters
    ----------
    angle_step_bits : int
        The number of low bits of the angle that are ignored. Each halves the larger ROM.

    Members
    -------
    i : In(make_valid_only_stream(POLAR_VECTOR))
    o : Out(make_valid_only_stream(VECTOR))
        The payload comes from a register, which holds it until the next result.
    """

    LATENCY = 5

    def __init__(self, angle_step_bits: int = 0) -> None:
        self._angle_step_bits = angle_step_bits
        super().__init__(
            {
                "i": In(make_valid_only_stream(POLAR_VECTOR)),
                "o": Out(make_valid_only_stream(VECTOR)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        log_length = self.i.payload.log_length
        angle = self.i.payload.angle
        first_quadrant = [
            {"cosine": int(COSINES[index]), "sine": int(SINES[index])}
            for index in range(0, 1 << _QUADRANT_BITS, 1 << self._angle_step_bits)
        ]
        unit_vectors = add_rom(m, "unit_vectors", _UNIT_VECTOR, first_quadrant)
        mantissas = add_rom(m, "mantissas", MANTISSA_FRACTION + 1, MANTISSAS.tolist())
        m.d.comb += [
            unit_vectors.addr.eq(angle[self._angle_step_bits : _QUADRANT_BITS]),
            unit_vectors.en.eq(self.i.valid),
            mantissas.addr.eq(log_length[:LOG_FRACTION]),
            mantissas.en.eq(self.i.valid),
        ]

        pipeline = Pipeline(m, self.i.valid)
        exponent, quadrant = pipeline.add_stage(
            exponent=log_length[LOG_FRACTION:], quadrant=angle[_QUADRANT_BITS:]
        )
        unit, mantissa, exponent, is_swapped, is_negative = pipeline.add_stage(
            unit=unit_vectors.data,
            mantissa=mantissas.data,
            exponent=exponent,
            is_swapped=quadrant[0],
            is_negative=[quadrant.xor(), quadrant[1]],
        )
        sizes = [Mux(is_swapped, unit.sine, unit.cosine), Mux(is_swapped, unit.cosine, unit.sine)]
        length, components = pipeline.add_stage(
            length=(mantissa << exponent).shift_right(MANTISSA_FRACTION - POSITION_FRACTION),
            component=[
                ((size ^ sign.as_signed()) + sign)[: UNIT_FRACTION + 2].as_signed()
                for size, sign in zip(sizes, is_negative, strict=True)
            ],
        )
        products = pipeline.add_stage(product=[length * component for component in components])
        x, y = pipeline.add_stage(
            vector=[round_shift(product, UNIT_FRACTION) for product in products]
        )
        assert pipeline.latency == self.LATENCY
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.x.eq(x),
            self.o.payload.y.eq(y),
        ]
        return m
