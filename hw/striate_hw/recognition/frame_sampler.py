"""Samples of the frame's luminance, chroma and mask on a grid."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.sampler import SAMPLE_FRACTION
from striate_model.settings import Kind, get_size_bits

from ..memory.frame_store import make_quad_port
from ..memory.ram import add_lut_fifo
from ..pathway.sampler import Sampler
from ..stream.buffers import fires, make_valid_only_stream
from ..stream.pipeline import Pipeline
from .chroma_store import CHROMA, ChromaStore, make_chroma_port
from .grid import INDEX_WIDTH, GridGenerator, add_raster_counter, make_grid_layout
from .planes import (
    INTERIOR_PLANE,
    MASK_PLANE,
    PlaneStore,
    get_word_width,
    make_extent_layout,
    make_plane_read_port,
)

SAMPLE = data.StructLayout(
    {
        "column": INDEX_WIDTH,
        "row": INDEX_WIDTH,
        "chroma": CHROMA,
        "luma": 8,
        "is_background": 1,
        "is_masked": 1,
        "is_selected": 1,
        "is_interior": 1,
        "is_last": 1,
    }
)
"""One point of a grid.

- `column`, `row`: its indices in the grid. `is_last` is set for the grid's last point.
- `luma`: the bilinear luminance. `chroma`: that of the nearest pixel.
- `is_background`: the nearest cell is outside the mask.
- `is_masked`: the nearest cell is in the mask, and the point is inside the frame.
- `is_interior`: the nearest cell is in the mask's interior.
- `is_selected`: `is_masked`, except for samples at the rim that resemble the background.
"""
REFINEMENT = data.StructLayout({"is_negative": 1, "background": 8, "rim_threshold": 8})
"""`is_negative` inverts `luma`. A sample at the mask's rim is selected only if its `luma` differs
from `background` by at least `rim_threshold`."""
_MAX_SAMPLES_IN_FLIGHT = 31


class FrameSampler(wiring.Component):
    """Samples the frame's luminance, chroma and mask at each point of a grid.

    Points outside the frame are clamped to its edge. It outputs one sample per cycle, and its
    latency is that of a Sampler plus 9 cycles. The Sampler uses three multipliers. `extent`
    and `refinement` must be constant during a grid.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    grid : In(stream.Signature(make_grid_layout(size)))
        Starts a grid. The payload must hold until the last sample has been output.
    extent : In(make_extent_layout(size))
        The frame's dimensions.
    refinement : In(REFINEMENT)
        The polarity, and the rule for `is_selected`.
    frame : Out(make_quad_port(size))
        Reads the luminance from a FrameStore.
    chroma : Out(make_chroma_port(size))
        Reads the ChromaStore.
    planes : Out(make_plane_read_port(size))
        Reads the mask and the interior from the PlaneStore.
    o : Out(make_valid_only_stream(SAMPLE))
        The samples, in raster order.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__(
            {
                "grid": In(stream.Signature(make_grid_layout(size))),
                "extent": In(make_extent_layout(size)),
                "refinement": In(REFINEMENT),
                "frame": Out(make_quad_port(size)),
                "chroma": Out(make_chroma_port(size)),
                "planes": Out(make_plane_read_port(size)),
                "o": Out(make_valid_only_stream(SAMPLE)),
            }
        )

    def _sample_luma(self, m: Module) -> tuple[Sampler, Value, Value, Value]:
        """Add the sampler, and return it with three values that are aligned with its output.

        They are the nearest cell's x and y, and whether the point is inside the frame.
        """
        m.submodules.generator = generator = GridGenerator(self._size)
        m.submodules.sampler = sampler = Sampler(self._size)
        wiring.connect(m, wiring.flipped(self.grid), generator.i)
        wiring.connect(m, sampler.frame, wiring.flipped(self.frame))
        # The sampler's output is never stalled, so its input is always ready.
        m.d.comb += [
            generator.o.ready.eq(1),
            sampler.o.ready.eq(1),
            sampler.found.kind.eq(Kind.PHOTO),
        ]

        bits = get_size_bits(self._size)
        positions = (generator.o.payload.x, generator.o.payload.y)
        limits = (Cat(1, self.extent.last_column), Cat(1, self.extent.last_row))
        pipeline = Pipeline(m, generator.o.valid, "point")
        positions, nearest_pixels, are_beyond = pipeline.add_stage(
            position=positions,
            nearest=[
                (position.shift_right(POSITION_FRACTION - 1) + 1).shift_right(1)
                for position in positions
            ],
            is_beyond=[
                position.shift_right(POSITION_FRACTION) >= limit
                for position, limit in zip(positions, limits, strict=True)
            ],
        )
        axes = list(zip(positions, nearest_pixels, are_beyond, limits, strict=True))
        (x, y), cells, is_inside = pipeline.add_stage(
            clamped=[
                Mux(position[-1], 0, Mux(is_beyond, limit << POSITION_FRACTION, position))
                for position, _, is_beyond, limit in axes
            ],
            cell=Cat(
                Mux(position[-1], 0, Mux(is_beyond, limit, nearest))[1:bits]
                for position, nearest, is_beyond, limit in axes
            ),
            is_inside=Cat(nearest.as_unsigned() <= limit for _, nearest, _, limit in axes),
        )
        m.d.comb += [
            sampler.i.valid.eq(pipeline.valid),
            sampler.i.payload.x.eq(x[: bits + POSITION_FRACTION]),
            sampler.i.payload.y.eq(y[: bits + POSITION_FRACTION]),
        ]
        tag = Cat(cells, is_inside.all())
        tag = add_lut_fifo(
            m, "cells", pipeline.valid, tag, fires(sampler.o), _MAX_SAMPLES_IN_FLIGHT
        )
        return sampler, tag[: bits - 1], tag[bits - 1 : -1], tag[-1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sampler, x, y, is_inside = self._sample_luma(m)
        pipeline = Pipeline(m, sampler.o.valid, "sample")
        luma, x, y, is_inside = pipeline.add_stage(
            luma=sampler.o.payload[SAMPLE_FRACTION:] ^ self.refinement.is_negative.replicate(8),
            x=x,
            y=y,
            is_inside=is_inside,
        )
        bits = exact_log2(get_word_width(self._size))
        m.d.comb += [
            self.planes.enable.eq(pipeline.valid),
            self.planes.address.eq(Cat(x[bits:], y)),
            self.chroma.enable.eq(pipeline.valid),
            self.chroma.x.eq(x[1:]),
            self.chroma.y.eq(y[1:]),
        ]
        refinement = self.refinement
        difference = pipeline.add_stage(difference=luma - refinement.background)
        distance = pipeline.add_stage(distance=abs(difference))
        differs = pipeline.add_stage(differs=distance >= refinement.rim_threshold)
        assert pipeline.latency == 1 + PlaneStore.LATENCY
        bit_index = pipeline.align_from(1, x[:bits], "bit_index")
        in_mask, is_interior, differs = pipeline.add_stage(
            in_mask=self.planes.words[MASK_PLANE].bit_select(bit_index, 1),
            is_interior=self.planes.words[INTERIOR_PLANE].bit_select(bit_index, 1),
            differs=differs,
        )
        is_masked = in_mask & pipeline.align_from(1, is_inside)
        last_index = self.grid.payload.last_index
        column, row = add_raster_counter(m, pipeline.valid, last_index)
        fields = pipeline.add_stage(
            sample={
                "column": column,
                "row": row,
                "luma": pipeline.align_from(1, luma),
                "is_background": ~in_mask,
                "is_masked": is_masked,
                "is_selected": is_masked & (is_interior | differs),
                "is_interior": is_interior,
                "is_last": (column == last_index) & (row == last_index),
            }
        )
        assert pipeline.latency == 1 + ChromaStore.LATENCY
        m.d.comb += [self.o.payload[name].eq(value) for name, value in fields.items()]
        m.d.comb += [self.o.payload.chroma.eq(self.chroma.value), self.o.valid.eq(pipeline.valid)]
        return m
