"""Sums over a grid's samples, from which the normaliser computes means and moments."""

from amaranth import Array, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.edges import DARK_LIMIT
from striate_model.recognition.normalisation import FINE_GRID_SIZE

from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .frame_sampler import SAMPLE

_MAX_COUNT = FINE_GRID_SIZE**2
_CHANNEL_SUM = range(255 * _MAX_COUNT + 1)
COLOUR_SUMS = data.StructLayout(
    {
        "count": range(_MAX_COUNT + 1),
        "luma": _CHANNEL_SUM,
        "blue": _CHANNEL_SUM,
        "red": _CHANNEL_SUM,
    }
)
"""The `count` of a set of samples, and the sums of their `luma`, `blue` and `red` values."""
MOMENT_SUMS = data.StructLayout(
    {
        "x": range(FINE_GRID_SIZE * _MAX_COUNT),
        "y": range(FINE_GRID_SIZE * _MAX_COUNT),
        "squares": range(2 * FINE_GRID_SIZE**2 * _MAX_COUNT),
    }
)
"""The sums of the samples' columns (`x`), rows (`y`), and column**2 + row**2 (`squares`)."""


class SampleSums(wiring.Component):
    """Accumulates the colour of the object and of the background, and the object's moments.

    It accepts one sample per cycle, and the sums include a sample after a latency of 3 cycles. The
    squares come from a table, so it uses no multipliers. `is_refined` and `exclude_light` must be
    constant during a grid.

    Members
    -------
    clear : In(1)
        A pulse sets the sums to 0.
    is_refined : In(1)
        If set, the object is the samples with `is_selected`; otherwise those with `is_masked`.
    exclude_light : In(1)
        Without `is_refined`, light samples are not part of the object.
    i : In(make_valid_only_stream(SAMPLE))
        A grid of up to FINE_GRID_SIZE samples per side.
    inside : Out(COLOUR_SUMS)
        The sums over the object.
    outside : Out(COLOUR_SUMS)
        The sums over the background.
    moments : Out(MOMENT_SUMS)
        The object's moments, in grid steps.
    done : Out(1)
        Pulses when the sums include the last sample.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "clear": In(1),
                "is_refined": In(1),
                "exclude_light": In(1),
                "i": In(make_valid_only_stream(SAMPLE)),
                "inside": Out(COLOUR_SUMS),
                "outside": Out(COLOUR_SUMS),
                "moments": Out(MOMENT_SUMS),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sample = self.i.payload
        index_bits = (FINE_GRID_SIZE - 1).bit_length()
        table = Array(index**2 for index in range(1 << index_bits))
        pipeline = Pipeline(m, self.i.valid)
        sample, squares = pipeline.add_stage(
            sample=sample,
            square=[Value.cast(table[index[:index_bits]]) for index in (sample.column, sample.row)],
        )
        is_paper = self.exclude_light & (sample.luma >= 256 - DARK_LIMIT)
        sample, squared_radius, is_object = pipeline.add_stage(
            sample=sample,
            squared_radius=squares[0] + squares[1],
            is_object=Mux(self.is_refined, sample.is_selected, sample.is_masked & ~is_paper),
        )
        chroma = sample.chroma
        colour = {"count": 1, "luma": sample.luma, "blue": chroma.blue, "red": chroma.red}
        position = {"x": sample.column, "y": sample.row, "squares": squared_radius}
        for sums, is_included, terms in (
            (self.inside, is_object, colour),
            (self.outside, sample.is_background, colour),
            (self.moments, is_object, position),
        ):
            with m.If(self.clear):
                m.d.sync += sums.eq(0)
            with m.Elif(pipeline.valid & is_included):
                m.d.sync += [sums[name].eq(sums[name] + term) for name, term in terms.items()]
        m.d.sync += self.done.eq(pipeline.valid & sample.is_last)
        return m
