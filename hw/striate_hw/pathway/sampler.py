"""The bilinear sampler."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.sampler import SAMPLE_FRACTION, SAMPLE_WIDTH
from striate_model.settings import Kind, get_size_bits

from ..dsp.arithmetic import round_shift
from ..memory.frame_store import FrameStore, make_quad_port
from ..stream.buffers import add_output_fifo, fires
from ..stream.pipeline import Pipeline
from .figure import make_geometry_layout

_PIXEL_WIDTH = SAMPLE_WIDTH - SAMPLE_FRACTION


def make_point_layout(size: int) -> data.StructLayout:
    """Return the layout of a point, whose `x` and `y` are in pixels.

    Both have POSITION_FRACTION fraction bits, and range from `-4 * size` to just below `4 * size`.
    """
    coordinate = signed(get_size_bits(size) + 3 + POSITION_FRACTION)
    return data.StructLayout({"x": coordinate, "y": coordinate})


def interpolate_pairs(
    pipeline: Pipeline,
    pairs: list[tuple[Value, Value]],
    fraction: Value,
    extra_bits: int,
    name: str,
) -> list[Value]:
    """Add four stages that compute `start + (end - start) * fraction` for each (start, end) pair.

    `fraction` has POSITION_FRACTION bits. The results are unsigned, and have `extra_bits` more
    fraction bits than the inputs. `name` is the prefix of the registers' names.
    """

    def add_named_stage(**values: Value | list[Value]) -> Any:
        return pipeline.add_stage(**{f"{name}_{key}": value for key, value in values.items()})

    width = len(pairs[0][0]) + extra_bits
    starts, differences, fraction = add_named_stage(
        start=[start for start, _ in pairs],
        difference=[end - start for start, end in pairs],
        fraction=fraction,
    )
    starts, products = add_named_stage(
        start=starts, product=[difference * fraction for difference in differences]
    )
    starts, offsets = add_named_stage(
        start=starts,
        offset=[round_shift(product, POSITION_FRACTION - extra_bits) for product in products],
    )
    results = [
        (start.shift_left(extra_bits) + offset)[:width]
        for start, offset in zip(starts, offsets, strict=True)
    ]
    return list(add_named_stage(result=results))


class Sampler(wiring.Component):
    """Samples the frame store at arbitrary points, with bilinear interpolation.

    It processes one point per cycle, with a latency of 18 cycles, and uses three multipliers.
    Pixels outside the frame are zero.

    Parameters
    ----------
    size : int
        The frame's width and height.

    Members
    -------
    i : In(stream.Signature(make_point_layout(size)))
        The points to sample.
    found : In(make_geometry_layout(size))
        The preprocessing of each pixel. If `kind` is FIGURE, a pixel outside the mask is zero. If
        `ink` is set, a pixel becomes its absolute difference from `ground`. It is then shifted left
        by `gain`. Keep this constant while points are in flight.
    frame : Out(make_quad_port(size))
        Connect it to a FrameStore's `quads`.
    o : Out(stream.Signature(SAMPLE_WIDTH))
        One unsigned sample per point, with 8 integer bits and SAMPLE_FRACTION fraction bits.
    """

    def __init__(self, size: int = 256) -> None:
        self._size_bits = get_size_bits(size)
        super().__init__(
            {
                "i": In(stream.Signature(make_point_layout(size))),
                "found": In(make_geometry_layout(size)),
                "frame": Out(make_quad_port(size)),
                "o": Out(stream.Signature(SAMPLE_WIDTH)),
            }
        )

    def _fetch_quad(self, m: Module, pipeline: Pipeline, x: Value, y: Value) -> list[Value]:
        """Return the preprocessed 2x2 pixels whose top left is at (`x`, `y`), in raster order."""
        geometry = self.found
        read_latency = pipeline.latency
        m.d.comb += [
            self.frame.read.eq(pipeline.valid),
            self.frame.x.eq(x),
            self.frame.y.eq(y),
        ]
        columns_in_frame = [~(x + offset)[self._size_bits :].any() for offset in (0, 1)]
        rows_in_frame = [~(y + offset)[self._size_bits :].any() for offset in (0, 1)]
        in_frame = Cat(row & column for row in rows_in_frame for column in columns_in_frame)
        pipeline.skip_stages(FrameStore.QUAD_LATENCY)
        in_frame = pipeline.align_from(read_latency, in_frame, "in_frame")

        use_mask = Signal()
        m.d.sync += use_mask.eq(geometry.kind == Kind.FIGURE)
        cells = [cell for row in self.frame.cells for cell in row]
        differences, enables = pipeline.add_stage(
            difference=[cell.pixel - Mux(geometry.ink, geometry.ground, 0) for cell in cells],
            pixel_enable=[
                is_in_frame & (cell.mask | ~use_mask)
                for cell, is_in_frame in zip(cells, in_frame, strict=True)
            ],
        )
        pixels = [
            (Mux(enable, abs(difference), 0) << geometry.gain)[:_PIXEL_WIDTH]
            for difference, enable in zip(differences, enables, strict=True)
        ]
        return list(pipeline.add_stage(pixel=pixels))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline = Pipeline(m, fires(self.i))
        point = pipeline.add_stage(point=self.i.payload)
        point_latency = pipeline.latency
        top_left, top_right, bottom_left, bottom_right = self._fetch_quad(
            m,
            pipeline,
            point.x.shift_right(POSITION_FRACTION),
            point.y.shift_right(POSITION_FRACTION),
        )

        x_fraction = pipeline.align_from(point_latency, point.x[:POSITION_FRACTION], "x_fraction")
        rows = [(top_left, top_right), (bottom_left, bottom_right)]
        top, bottom = interpolate_pairs(pipeline, rows, x_fraction, SAMPLE_FRACTION, "horizontal")
        y_fraction = pipeline.align_from(point_latency, point.y[:POSITION_FRACTION], "y_fraction")
        (sample,) = interpolate_pairs(pipeline, [(top, bottom)], y_fraction, 0, "vertical")

        has_credit = add_output_fifo(m, pipeline, sample, fires(self.i), self.o)
        m.d.comb += self.i.ready.eq(has_credit)
        return m
