"""The figure core, which segments the foreground and measures its centroid and radius."""

from collections.abc import Iterator
from contextlib import contextmanager

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.figure import POSITION_FRACTION, RADIUS_FACTOR_FRACTION, TRIM_FRACTION
from striate_model.registers import FIGURE_RULE_REGISTERS
from striate_model.settings import Kind, get_size_bits

from ...dsp.arithmetic import select_maximum
from ...dsp.bit_serial import (
    SerialDivider,
    SerialMultiplier,
    SerialOperation,
    SerialSquareRoot,
    add_serial_states,
)
from ...memory.frame_store import make_strip_port
from .disc import DiscRasteriser
from .moments import MomentAccumulator
from .scanner import PIXEL_WIDTH, FrameScanner, ScanPass

RULES_LAYOUT = data.StructLayout(
    {field.name: field.width for register in FIGURE_RULE_REGISTERS for field in register.fields}
)
"""The fields of FIGURE_RULE_REGISTERS, which documents them, with no padding."""
_MAX_PIXEL = (1 << PIXEL_WIDTH) - 1


def make_geometry_layout(size: int) -> data.StructLayout:
    """Return the layout of the figure core's result, `striate_model.pathway.figure.Figure`.

    - `kind`: a `Kind`;
    - `ground`: the background level, which is the median of the border;
    - `ink`: the foreground is dark, so the sampler inverts it;
    - `gain`: the left shift that scales the brightest pixel to 8 bits;
    - `x`, `y`, `reach`: the centre and the outer radius of the log-polar map, in pixels, with
      POSITION_FRACTION fraction bits.
    """
    position_width = get_size_bits(size) + POSITION_FRACTION
    return data.StructLayout(
        {
            "kind": 2,
            "ground": PIXEL_WIDTH,
            "ink": 1,
            "gain": 3,
            "x": position_width,
            "y": position_width,
            "reach": position_width + 2,
        }
    )


class Figure(wiring.Component):
    """Segments the foreground of the frame in the frame store, and measures its geometry.

    1. The background level is the median of the frame's border.
    2. The pixels that differ from it by more than a threshold are majority-filtered, and holes are
       filled. The result is written to the frame store's mask bits.
    3. The mask is trimmed to a disc around its centroid, `rules.trims` times.
    4. The centre is the mask's centroid, and the outer radius is a multiple of its RMS radius.

    If the border is not uniform or there is no foreground, the result is the frame's inscribed
    circle, with a `kind` of PHOTO or BLANK.

    The latency is about 27,000 cycles at 256x256. It uses no multipliers. Keep `enable` and `rules`
    constant from `start` until `o` is valid.

    Parameters
    ----------
    size : int
        The frame's width and height.

    Members
    -------
    start : In(stream.Signature(0))
        Each transfer processes one frame.
    enable : In(1)
        If low, `kind` is never FIGURE. `ground` and `gain` are still measured.
    rules : In(RULES_LAYOUT)
        The thresholds, from `striate_model.pathway.figure.encode_figure_rules`.
    frame : Out(make_strip_port(size))
        Connect it to a FrameStore's `strips`.
    o : Out(stream.Signature(make_geometry_layout(size)))
        One result per `start`. The payload remains constant until the next `start`.
    """

    def __init__(self, size: int = 256) -> None:
        size_bits = get_size_bits(size)
        self._size = size
        super().__init__(
            {
                "start": In(stream.Signature(0)),
                "enable": In(1),
                "rules": In(RULES_LAYOUT),
                "frame": Out(make_strip_port(size)),
                "o": Out(stream.Signature(make_geometry_layout(size))),
            }
        )
        self._scanner = FrameScanner(size)
        self._accumulator = MomentAccumulator(size)
        self._disc = DiscRasteriser(size)
        self._spread_width = 6 * size_bits
        factor_width = max(3 * size_bits, RADIUS_FACTOR_FRACTION + 2)
        self._multiplier = SerialMultiplier(self._spread_width, factor_width)
        self._divider = SerialDivider(self._spread_width + 4, 2 * size_bits + 1)
        self._square_root = SerialSquareRoot(self._spread_width, POSITION_FRACTION)

    @contextmanager
    def _add_scan_states(self, m: Module, state: str, scan_pass: ScanPass) -> Iterator[None]:
        """Add states that run `scan_pass`, starting at `state`.

        The statements in the `with` block take effect when the pass's moments are valid.
        """
        with m.State(state):
            m.d.sync += self._scanner.scan_pass.eq(scan_pass)
            m.next = f"{state}_START"
        with m.State(f"{state}_START"):
            m.d.comb += [
                self._scanner.start.eq(1),
                self._accumulator.clear.eq(1),
                self._disc.start.eq(scan_pass is ScanPass.TRIM),
            ]
            m.next = f"{state}_WAIT"
        with m.State(f"{state}_WAIT"), m.If(self._accumulator.done):
            yield

    def _add_border_states(self, m: Module, is_uniform: Signal) -> None:
        """Add the states that find the background level and `is_uniform`, and go to "SEGMENT"."""
        scanner = self._scanner
        rules = self.rules
        background = self.o.payload.ground
        candidate_count = self._accumulator.moments.count
        trial_bit = Signal(PIXEL_WIDTH, init=1 << PIXEL_WIDTH - 1)
        threshold = Signal(PIXEL_WIDTH)

        relative_contrast = background >> rules.contrast_shift
        m.d.sync += threshold.eq(select_maximum(relative_contrast, rules.contrast))

        # The median is found by binary search, with one pass over the border per bit.
        with m.State("SET_TRIAL_RANGE"):
            m.d.sync += [
                scanner.background_min.eq(0),
                scanner.background_max.eq(background | (trial_bit - 1)),
            ]
            m.next = "MEDIAN"
        with self._add_scan_states(m, "MEDIAN", ScanPass.BORDER):
            border_length = 4 * (self._size - 1)
            m.d.sync += trial_bit.eq(trial_bit.rotate_right(1))
            with m.If(candidate_count > border_length // 2):
                m.d.sync += background.eq(background | trial_bit)
            with m.If(trial_bit[0]):
                m.next = "UPDATE_THRESHOLD"
            with m.Else():
                m.next = "SET_TRIAL_RANGE"

        with m.State("UPDATE_THRESHOLD"):
            m.next = "SET_BACKGROUND_RANGE"
        with m.State("SET_BACKGROUND_RANGE"):
            minimum = background - threshold
            maximum = background + threshold
            m.d.sync += [
                scanner.background_min.eq(Mux(minimum[-1], 0, minimum)),
                scanner.background_max.eq(Mux(maximum[-1], _MAX_PIXEL, maximum)),
            ]
            m.next = "CHECK_BORDER"
        with self._add_scan_states(m, "CHECK_BORDER", ScanPass.BORDER):
            is_extreme = (background < rules.dark) | (background >= rules.light)
            max_count = Mux(is_extreme, rules.most_marked_extreme, rules.most_marked)
            m.d.sync += is_uniform.eq(candidate_count <= max_count)
            m.next = "SEGMENT"

    def _add_mask_states(self, m: Module, is_uniform: Value) -> None:
        """Add the states that build the mask, and set `kind`, `gain` and `ink`.

        They go to "SPREAD" if `kind` is FIGURE, and otherwise to "OUTPUT".
        """
        scanner = self._scanner
        geometry = self.o.payload
        moments = self._accumulator.moments
        max_ink_shift = (1 << len(self.rules.ink_shift)) - 1
        scaled_pixel_sum = Signal(len(moments.pixel_sum) + max_ink_shift, reset_less=True)
        m.d.sync += scaled_pixel_sum.eq(moments.pixel_sum << self.rules.ink_shift)

        with self._add_scan_states(m, "SEGMENT", ScanPass.FILL_FORWARD):
            for bit in range(PIXEL_WIDTH):  # the highest bit in use has priority
                with m.If(scanner.used_pixel_bits[bit] | (bit == 0)):
                    m.d.sync += geometry.gain.eq(PIXEL_WIDTH - 1 - bit)
            with m.If(self.enable & is_uniform & moments.count.any()):
                m.d.sync += geometry.kind.eq(Kind.FIGURE)
                m.next = "CHECK_INVERSION"
            with m.Else():
                m.d.sync += geometry.kind.eq(Mux(scanner.has_candidates, Kind.PHOTO, Kind.BLANK))
                m.next = "OUTPUT"

        def store_inversion(background_sum: Value) -> Value:
            return geometry.ink.eq(scaled_pixel_sum < background_sum[: len(moments.pixel_sum)])

        comparison = (self._multiplier, moments.count, geometry.ground, store_inversion)
        add_serial_states(m, "CHECK_INVERSION", [comparison], "FILL")
        with self._add_scan_states(m, "FILL", ScanPass.FILL_BACKWARD):
            m.next = "SPREAD"

    def _add_geometry_states(self, m: Module, trims_remaining: Signal) -> None:
        """Add the states that trim the mask, compute its centre and radius, and go to "OUTPUT"."""
        multiplier = self._multiplier
        divider = self._divider
        moments = self._accumulator.moments
        geometry = self.o.payload
        spread = Signal(self._spread_width, reset_less=True)  # (count * RMS radius)**2

        def subtract_from_spread(square: Value) -> Value:
            return spread.eq(spread - square)

        def store_disc_offset(bound: Value) -> Value:
            """Store `square_sum - bound - 1`, so that the disc includes its boundary."""
            return self._disc.offset.eq(moments.square_sum + ~bound.as_signed())

        spread_operations: list[SerialOperation] = [
            (multiplier, moments.square_sum, moments.count, spread.eq),
            (multiplier, moments.x_sum, moments.x_sum, subtract_from_spread),
            (multiplier, moments.y_sum, moments.y_sum, subtract_from_spread),
        ]
        disc_operations: list[SerialOperation] = [
            (multiplier, spread, self.rules.trim_squared + (1 << TRIM_FRACTION), None),
            (divider, multiplier.result[TRIM_FRACTION:], moments.count, store_disc_offset),
        ]
        geometry_operations: list[SerialOperation] = [
            (divider, moments.x_sum << POSITION_FRACTION, moments.count, geometry.x.eq),
            (divider, moments.y_sum << POSITION_FRACTION, moments.count, geometry.y.eq),
            (self._square_root, spread, 0, None),
            (multiplier, self._square_root.result, self.rules.reach, None),
            (divider, multiplier.result[RADIUS_FACTOR_FRACTION:], moments.count, geometry.reach.eq),
        ]
        add_serial_states(m, "SPREAD", spread_operations, "COUNT_TRIMS")
        with m.State("COUNT_TRIMS"):
            # Every trim starts from the filled mask, so only the last may overwrite it.
            m.d.sync += [
                trims_remaining.eq(trims_remaining - 1),
                self._scanner.write_mask.eq(trims_remaining == 1),
            ]
            with m.If(trims_remaining == 0):
                m.next = "GEOMETRY"
            with m.Else():
                m.next = "DISC"
        add_serial_states(m, "DISC", disc_operations, "TRIM")
        add_serial_states(m, "GEOMETRY", geometry_operations, "OUTPUT")
        with self._add_scan_states(m, "TRIM", ScanPass.TRIM):
            m.next = "SPREAD"

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner = scanner = self._scanner
        m.submodules.accumulator = accumulator = self._accumulator
        m.submodules.disc = disc = self._disc
        m.submodules.multiplier = self._multiplier
        m.submodules.divider = self._divider
        m.submodules.square_root = self._square_root
        wiring.connect(m, scanner.frame, wiring.flipped(self.frame))
        wiring.connect(m, scanner.o, accumulator.i)
        wiring.connect(m, disc.o, scanner.spans)
        m.d.comb += disc.moments.eq(accumulator.moments)

        geometry = self.o.payload
        is_uniform = Signal()
        trims_remaining = Signal(len(self.rules.trims))
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += self.start.ready.eq(1)
                with m.If(self.start.valid):
                    frame_centre = (self._size - 1) << (POSITION_FRACTION - 1)
                    m.d.sync += [
                        geometry.x.eq(frame_centre),
                        geometry.y.eq(frame_centre),
                        geometry.reach.eq(frame_centre),
                        geometry.ground.eq(0),
                        geometry.ink.eq(0),
                        trims_remaining.eq(self.rules.trims),
                    ]
                    m.next = "SET_TRIAL_RANGE"
            self._add_border_states(m, is_uniform)
            self._add_mask_states(m, is_uniform)
            self._add_geometry_states(m, trims_remaining)
            with m.State("OUTPUT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "IDLE"
        return m
