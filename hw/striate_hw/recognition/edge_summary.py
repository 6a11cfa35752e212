"""Whole-frame statistics for segmentation: the noise level, and the kind of border."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.edges import (
    CLIPPED_LEVEL,
    DARK_LIMIT,
    LEVEL_COUNT,
    NOISE_LIMIT_FRACTION,
    NOISE_LIMITS,
)
from striate_model.settings import get_size_bits

from ..dsp.arithmetic import multiply_constant
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline

THRESHOLDS = data.StructLayout({"edge": 8, "contrast": 8})
"""`edge` is the lowest sharpness threshold, and `contrast` a luminance tolerance in grey levels."""
SHARPNESS_WIDTH = 12
SUMMARY = data.StructLayout(
    {
        "noise_level": range(LEVEL_COUNT),
        "foreground_classes": 4,
        "has_uniform_border": 1,
        "has_clipped_border": 1,
    }
)
"""The fields of the same names in `striate_model.recognition.edges.EdgeMap`."""
_CELL = data.StructLayout({"luma": 8, "sharpness": SHARPNESS_WIDTH, "is_border": 1})
"""A cell's mean `luma` and its `sharpness`. `is_border` is set in the outermost row or column."""


class EdgeSummary(wiring.Component):
    """Derives a frame's noise level and kind of border from majority votes of its cells.

    It accepts one cell per cycle, and `summary` includes a cell after a latency of LATENCY cycles.
    It uses no multipliers.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    clear : In(1)
        A pulse starts a frame.
    thresholds : In(THRESHOLDS)
        Must be constant from one cycle before the first cell until `summary` has been used.
    i : In(make_valid_only_stream(_CELL))
        Every cell of the frame, in any order.
    summary : Out(SUMMARY)
        The statistics of the cells since `clear`.
    """

    LATENCY = 4

    def __init__(self, size: int) -> None:
        self._balance_width = 2 * get_size_bits(size)
        super().__init__(
            {
                "clear": In(1),
                "thresholds": In(THRESHOLDS),
                "i": In(make_valid_only_stream(_CELL)),
                "summary": Out(SUMMARY),
            }
        )

    def _add_balance(self, m: Module, name: str, valid: Value, vote: Value, init: int) -> Value:
        """Add a counter that starts at `init`, and counts up if `vote` is set and down otherwise.

        Returns whether the count is 0 or more.
        """
        balance = Signal(signed(self._balance_width), reset_less=True, name=f"{name}_balance")
        with m.If(self.clear):
            m.d.sync += balance.eq(init)
        with m.Elif(valid):
            m.d.sync += balance.eq(balance + Mux(vote, 1, -1))
        return ~balance[-1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cell, contrast = self.i.payload, self.thresholds.contrast
        noise_limits = Signal(data.ArrayLayout(8, len(NOISE_LIMITS)), reset_less=True)
        m.d.sync += [
            register.eq(multiply_constant(self.thresholds.edge, limit) >> NOISE_LIMIT_FRACTION)
            for register, limit in zip(noise_limits, NOISE_LIMITS, strict=True)
        ]
        pipeline = Pipeline(m, self.i.valid)
        noise_votes, border_votes, luma, is_border = pipeline.add_stage(
            noise_vote=[cell.sharpness > limit for limit in noise_limits],
            border_vote={
                "dark": cell.luma < DARK_LIMIT,
                "black": cell.luma <= contrast,
                "light": ~cell.luma < DARK_LIMIT,
                "clipped": cell.luma >= CLIPPED_LEVEL,
                "white": ~cell.luma <= contrast,
            },
            luma=cell.luma,
            is_border=cell.is_border,
        )
        is_noisy = [
            self._add_balance(m, f"noise_{level}", pipeline.valid, vote, -1)
            for level, vote in enumerate(noise_votes)
        ]
        is_border &= pipeline.valid
        majority = {
            name: self._add_balance(m, name, is_border, vote, 0)
            for name, vote in border_votes.items()
        }

        min_luma = Signal(8, reset_less=True)
        max_luma = Signal(8, reset_less=True)
        with m.If(is_border & (luma < min_luma)):
            m.d.sync += min_luma.eq(luma)
        with m.If(is_border & (luma > max_luma)):
            m.d.sync += max_luma.eq(luma)
        with m.If(self.clear):
            m.d.sync += [min_luma.eq(255), max_luma.eq(0)]

        luma_range = Signal(8, reset_less=True)
        classes = self.summary.foreground_classes
        m.d.sync += [
            self.summary.has_clipped_border.eq(majority["clipped"]),
            luma_range.eq(max_luma - min_luma),
            self.summary.noise_level.eq(sum(is_noisy)),
            self.summary.has_uniform_border.eq(classes.any() | (luma_range <= contrast << 1)),
        ]
        with m.If(majority["dark"]):
            m.d.sync += classes.eq(Cat(0, is_noisy[0] & majority["black"], 1, 1))
        with m.Elif(majority["light"]):
            m.d.sync += classes.eq(Cat(1, 1, is_noisy[0] & majority["white"], 0))
        with m.Else():
            m.d.sync += classes.eq(0)
        return m
