"""Digilent's Arty A7-100."""

from amaranth.build import Attrs, Resource
from amaranth_boards.arty_a7 import ArtyA7_100Platform

from .artix7 import Artix7Board
from .board import video_resource
from .resources import Resources

# JB and JC have no series resistors. JB3 is the positive pin of a multi-region clock input.
_JB_PINS = [f"pmod_1:{pin}" for pin in (3, 1, 2, 7, 8)]
_JC_PINS = [f"pmod_2:{pin}" for pin in (1, 2, 3, 4, 7, 8, 9, 10)]
_VIDEO_ATTRIBUTES = Attrs(IOSTANDARD="LVCMOS33", PULLTYPE="PULLDOWN")


class ArtyA7100(Artix7Board, ArtyA7_100Platform):
    """The video port's clock and handshake are on PMOD JB, and its data on JC."""

    # amaranth-boards names the industrial part, which only the Arty A7-35 has.
    device = "xc7a100t"
    speed = "1"
    capacity = Resources(multipliers=240, block_rams=270, luts=63_400, flip_flops=126_800)
    resources = (
        *ArtyA7_100Platform.resources,
        Resource("video", 0, *video_resource(_JB_PINS + _JC_PINS).ios, _VIDEO_ATTRIBUTES),
    )
    xdc_statements = """\
set_property CFGBVS VCCO [current_design]
set_property CONFIG_VOLTAGE 3.3 [current_design]
"""
