"""The verifier's comparison of a template's interior with the frame."""

from amaranth import Module, Shape, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.verification import ERROR_COSINES, INTERIOR_POINT_COUNT
from striate_model.detection.words import WEIGHTS

from ..dsp.arithmetic import select_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .ports import WEIGHT_WRITE
from .tap_generator import TAP_PAIR
from .tap_tables import add_weight_table, look_up_error, subtract_directions

_MAX_ENERGY = INTERIOR_POINT_COUNT * max(field.maximum for field in WEIGHTS.fields) ** 2
_MAX_CROSS_ENERGY = _MAX_ENERGY * int(ERROR_COSINES.max())
ENERGIES = data.StructLayout(
    {
        "expected": range(_MAX_ENERGY + 1),
        "actual": range(_MAX_ENERGY + 1),
        "cross": Shape.cast(range(-_MAX_CROSS_ENERGY, _MAX_CROSS_ENERGY + 1)),
    }
)


def _select_square(amplitude: Value) -> Value:
    return select_constant([value**2 for value in range(1 << len(amplitude))], amplitude)


class InteriorComparator(wiring.Component):
    """Sums the energies of the visible interior points, as the model's `_compare_interiors` does.

    It accepts one point per cycle, with a latency of LATENCY, and uses two multipliers.

    Members
    -------
    weight_write : In(WEIGHT_WRITE)
    clear : In(1)
    i : In(make_valid_only_stream(TAP_PAIR))
        Only the forward sample is used.
    energies : Out(ENERGIES)
        They hold until `clear`.
    """

    LATENCY = 5

    def __init__(self) -> None:
        super().__init__(
            {
                "weight_write": In(WEIGHT_WRITE),
                "clear": In(1),
                "i": In(make_valid_only_stream(TAP_PAIR)),
                "energies": Out(ENERGIES),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        point = self.i.payload
        sample = point.samples[0]
        pipeline = Pipeline(m, self.i.valid & sample.is_visible)
        difference, magnitudes = pipeline.add_stage(
            difference=subtract_directions(sample.direction, point.direction),
            magnitude={"expected": point.magnitude, "actual": sample.magnitude},
        )
        difference, amplitudes = pipeline.add_stage(
            difference=difference,
            amplitude={
                name: add_weight_table(m, f"{name}_weights", self.weight_write, "interior", value)
                for name, value in magnitudes.items()
            },
        )
        cosine, product, amplitudes = pipeline.add_stage(
            cosine=look_up_error(ERROR_COSINES, difference),
            product=amplitudes["expected"] * amplitudes["actual"],
            amplitude=amplitudes,
        )
        squares = {name: _select_square(amplitude) for name, amplitude in amplitudes.items()}
        terms = pipeline.add_stage(term=squares | {"cross": product * cosine})
        assert pipeline.latency + 1 == self.LATENCY

        energies = self.energies
        with m.If(self.clear):
            m.d.sync += energies.eq(0)
        with m.Elif(pipeline.valid):
            m.d.sync += [energies[name].eq(energies[name] + term) for name, term in terms.items()]
        return m
