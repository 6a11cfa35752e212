"""The figure core's passes over the frame store.

A pass reads one strip per cycle. A strip is LANES adjacent pixels of one row, and a lane is a
pixel's index in its strip.
"""

from enum import IntEnum
from itertools import product

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...dsp.arithmetic import select_constant
from ...memory.frame_store import STRIP, FrameStore, make_strip_address, make_strip_port
from ...memory.tile_port import LANE_BITS, LANES
from ...stream.buffers import make_valid_only_stream
from ...stream.delay import add_delay
from ...stream.pipeline import Pipeline

PIXEL_WIDTH = 8
_ALL_LANES = C((1 << LANES) - 1)
_COUNT_WIDTH = 2
"""The width of the number of candidates in one column of the 3x3 window."""
_MAJORITY = [int(left + centre + right >= 5) for left, centre, right in product(range(4), repeat=3)]
"""The output of the 3x3 majority filter, indexed by its three concatenated column counts."""


class ScanPass(IntEnum):
    """Determines which pixels a pass selects, and what it writes to their mask bits.

    A candidate is a pixel outside the range `background_min` to `background_max`. The foreground is
    the 3x3 majority of the candidates.
    """

    BORDER = 0
    """Selects the candidates on the frame's border."""
    FILL_FORWARD = 1
    """Selects the foreground, and sets the mask where there is foreground above and to the left."""
    FILL_BACKWARD = 2
    """Scans in reverse, and keeps the mask only where there is foreground below and to the right.

    It selects the new mask: the pixels with foreground on all four sides, which includes holes.
    """
    TRIM = 3
    """Selects the masked pixels in each row's span. With `write_mask`, they become the mask."""


def make_span_layout(size: int) -> data.StructLayout:
    """Return the layout of a span, which is columns `left` to `right - 1` of one row."""
    return data.StructLayout({"left": range(size + 1), "right": range(size + 1)})


def make_selection_layout(size: int) -> data.StructLayout:
    """Return the layout of a pass's result for one strip.

    - `address`: the strip's position in the frame;
    - `selected`: one bit per lane;
    - `cells`: the strip's pixels, with their new mask bits;
    - `last`: this is the pass's last strip.
    """
    return data.StructLayout(
        {"address": make_strip_address(size), "selected": LANES, "cells": STRIP, "last": 1}
    )


class FrameScanner(wiring.Component):
    """Runs one pass over the frame store, selects pixels, and updates their mask bits.

    It processes one strip per cycle, with a latency of `size / LANES + 10` cycles from a read to
    `o`, and uses no multipliers. A BORDER pass skips the strips that contain no border pixel.

    Keep the settings constant from `start` until the strip with `last` set has been output.

    Parameters
    ----------
    size : int
        The frame's width and height.

    Members
    -------
    start : In(1)
        A pulse starts a pass.
    scan_pass : In(ScanPass)
    background_min, background_max : In(PIXEL_WIDTH)
        The inclusive range of the pixels that are not candidates.
    write_mask : In(1)
        Makes a TRIM pass write its selection to the mask. It must be low in a BORDER pass.
    spans : In(stream.Signature(make_span_layout(size)))
        One span per row of a TRIM pass.
    frame : Out(make_strip_port(size))
        Connect it to a FrameStore's `strips`.
    o : Out(make_valid_only_stream(make_selection_layout(size)))
        One result per strip that is read.
    has_candidates : Out(1)
        The last FILL_FORWARD pass found a candidate.
    used_pixel_bits : Out(PIXEL_WIDTH)
        The bitwise OR of all the pixels in the last FILL_FORWARD pass.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._strips_per_row = size // LANES
        super().__init__(
            {
                "start": In(1),
                "scan_pass": In(ScanPass),
                "background_min": In(PIXEL_WIDTH),
                "background_max": In(PIXEL_WIDTH),
                "write_mask": In(1),
                "spans": In(stream.Signature(make_span_layout(size))),
                "frame": Out(make_strip_port(size)),
                "o": Out(make_valid_only_stream(make_selection_layout(size))),
                "has_candidates": Out(1),
                "used_pixel_bits": Out(PIXEL_WIDTH),
            }
        )

    def _add_address_counter(self, m: Module) -> tuple[Value, data.View, Value]:
        """Count strips in raster order. Returns a valid bit, the address, and the enabled lanes."""
        address = Signal(make_strip_address(self._size))
        span = Signal(make_span_layout(self._size))
        is_running = Signal()
        has_span = Signal()

        is_trim_pass = self.scan_pass == ScanPass.TRIM
        skips_interior = (self.scan_pass == ScanPass.BORDER) & address.y.any() & ~address.y.all()
        valid = is_running & (has_span | ~is_trim_pass)

        m.d.comb += self.spans.ready.eq(is_running & is_trim_pass & ~has_span)
        with m.If(self.spans.ready & self.spans.valid):
            m.d.sync += [span.eq(self.spans.payload), has_span.eq(1)]
        with m.If(self.start):
            m.d.sync += is_running.eq(1)
        with m.If(valid):
            m.d.sync += address.eq(address.as_value() + 1)
            with m.If(address.strip.all()):
                m.d.sync += [has_span.eq(0), is_running.eq(~address.y.all())]
            with m.Elif(skips_interior):
                m.d.sync += address.strip.eq(-1)

        def select_lanes_from(x: Value) -> Value:
            """Return the lanes of the current strip whose column is at least `x`."""
            strip = x[LANE_BITS:]
            upper_lanes = (_ALL_LANES << x[:LANE_BITS])[:LANES]
            whole_strip = Mux(strip < address.strip, _ALL_LANES, 0)
            return Mux(strip == address.strip, upper_lanes, whole_strip)

        border_lane = Mux(address.strip.all(), 1 << LANES - 1, 1)
        span_lanes = select_lanes_from(span.left) & ~select_lanes_from(span.right)
        enabled_lanes = Mux(skips_interior, border_lane, Mux(is_trim_pass, span_lanes, _ALL_LANES))
        return valid, address, enabled_lanes

    def _filter_majority(self, m: Module, candidates: Value, address: data.View) -> Value:
        """Return the 3x3 majority of `candidates`, which must be zero outside the frame.

        The strips of a pass must be in consecutive cycles. The result and `address` belong to the
        strip that entered one row and two cycles earlier.
        """
        centre_row = add_delay(m, candidates, self._strips_per_row, "centre_candidates")
        upper_row = add_delay(m, centre_row, self._strips_per_row, "upper_candidates")
        column_counts = Cat(
            (upper + centre + lower)[:_COUNT_WIDTH]
            for upper, centre, lower in zip(upper_row, centre_row, candidates, strict=True)
        )
        next_counts = add_delay(m, column_counts, 1, "column_counts")
        current_counts = add_delay(m, next_counts, 1)
        previous_count = add_delay(m, current_counts[-_COUNT_WIDTH:], 1, "last_column_count")
        counts = Cat(
            Mux(address.strip.any(), previous_count, 0),
            current_counts,
            Mux(address.strip.all(), 0, next_counts[:_COUNT_WIDTH]),
        )
        return Cat(
            select_constant(_MAJORITY, counts[_COUNT_WIDTH * lane : _COUNT_WIDTH * (lane + 3)])
            for lane in range(LANES)
        )

    def _compute_prefix_fill(self, m: Module, foreground: Value, address: data.View) -> Value:
        """Return the lanes whose column and row have both contained `foreground` so far."""
        column_prefix = Signal(LANES)
        row_prefix = Signal()
        previous_row = add_delay(m, column_prefix, self._strips_per_row)
        previous_strips = row_prefix & address.strip.any()
        m.d.comb += column_prefix.eq(foreground | Mux(address.y.any(), previous_row, 0))
        m.d.sync += row_prefix.eq(previous_strips | foreground.any())
        return column_prefix & Cat(
            previous_strips | foreground[: lane + 1].any() for lane in range(LANES)
        )

    def _track_statistics(
        self, m: Module, valid: Value, candidates: Value, cells: data.View
    ) -> None:
        """Accumulate `has_candidates` and `used_pixel_bits` from each `valid` strip."""
        with m.If(self.start & (self.scan_pass == ScanPass.FILL_FORWARD)):
            m.d.sync += [self.has_candidates.eq(0), self.used_pixel_bits.eq(0)]
        with m.Elif(valid):
            used_bits = Cat(
                Cat(cell.pixel[bit] for cell in cells).any() for bit in range(PIXEL_WIDTH)
            )
            m.d.sync += [
                self.has_candidates.eq(self.has_candidates | candidates.any()),
                self.used_pixel_bits.eq(self.used_pixel_bits | used_bits),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_border = add_delay(m, self.scan_pass == ScanPass.BORDER, 1, "is_border")
        is_forward = add_delay(m, self.scan_pass == ScanPass.FILL_FORWARD, 1, "is_forward")
        is_backward = add_delay(m, self.scan_pass == ScanPass.FILL_BACKWARD, 1, "is_backward")
        background_min = add_delay(m, self.background_min, 1)
        background_max = add_delay(m, self.background_max, 1)

        # The backward pass is a forward pass over the frame rotated by 180 degrees.
        def rotate_lanes(lanes: Value) -> Value:
            return Mux(is_backward, lanes[::-1], lanes)

        def rotate_address(address: data.View) -> Value:
            return Mux(is_backward, ~address.as_value(), address)

        valid, address, enabled_lanes = self._add_address_counter(m)
        m.d.comb += [
            self.frame.read.eq(valid),
            self.frame.source.eq(rotate_address(address)),
        ]
        pipeline = Pipeline(m, valid)
        pipeline.skip_stages(FrameStore.STRIP_LATENCY)
        candidates, cells = pipeline.add_stage(
            candidates=Cat(
                (cell.pixel < background_min) | (cell.pixel > background_max)
                for cell in self.frame.cells
            ),
            cells=self.frame.cells,
        )
        cell_latency = pipeline.latency
        self._track_statistics(m, pipeline.valid & is_forward, candidates, cells)

        stored_mask = Cat(cell.mask for cell in cells)
        enabled_lanes = pipeline.align_from(0, enabled_lanes, "enabled_lanes")
        eligible_lanes = enabled_lanes & Mux(
            is_border, candidates, Mux(is_forward, _ALL_LANES, stored_mask)
        )

        filter_input = Mux(pipeline.valid, rotate_lanes(candidates), 0)
        pipeline.skip_stages(self._strips_per_row + 2)  # the majority filter
        address = pipeline.align_from(0, address)
        foreground, address = pipeline.add_stage(
            foreground=self._filter_majority(m, filter_input, address), address=address
        )
        foreground, prefix_fill, address = pipeline.add_stage(
            foreground=foreground,
            prefix_fill=rotate_lanes(self._compute_prefix_fill(m, foreground, address)),
            address=address,
        )

        eligible_lanes = pipeline.align_from(cell_latency, eligible_lanes, "eligible_lanes")
        selected = eligible_lanes & Mux(
            is_forward, foreground, Mux(is_backward, prefix_fill, _ALL_LANES)
        )
        new_mask = Mux(is_forward, prefix_fill, selected)
        pixels = pipeline.align_from(cell_latency, Cat(cell.pixel for cell in cells), "pixels")
        new_cells = Cat(
            Cat(pixels.word_select(lane, PIXEL_WIDTH), new_mask[lane]) for lane in range(LANES)
        )
        is_last = address.as_value().all()
        selection = pipeline.add_stage(
            selection=Cat(rotate_address(address), selected, new_cells, is_last)
        )
        m.d.comb += [
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(selection),
            self.frame.write.eq(pipeline.valid & (is_forward | is_backward | self.write_mask)),
            self.frame.target.eq(self.o.payload.address),
            self.frame.written.eq(self.o.payload.cells),
        ]
        return m
