"""Xilinx's ML402, which the paper used. The pins come from published constraint files."""

from amaranth.build import Attrs, Clock, Pins, PinsN, Resource
from amaranth.lib import io
from amaranth.vendor import XilinxPlatform
from amaranth_boards.resources import LEDResources, UARTResource

from .board import STATUS_LED_COUNT
from .resources import Resources
from .virtex4 import Virtex4Board

_LVCMOS25 = Attrs(IOSTANDARD="LVCMOS25")
_LVCMOS33 = Attrs(IOSTANDARD="LVCMOS33")


class Ml402(Virtex4Board, XilinxPlatform):
    """No video pins are assigned, and the RS-232 port requires a low baud rate."""

    device = "xc4vsx35"
    package = "ff668"
    speed = "10"
    capacity = Resources(multipliers=192, block_rams=192, luts=30_720, flip_flops=30_720)
    default_clk = "clk100"
    baud = 115_200
    resources = (
        Resource("clk100", 0, Pins("AE14", dir="i"), Clock(100e6), _LVCMOS33),
        Resource("rst", 0, PinsN("D6", dir="i"), Attrs(IOSTANDARD="LVCMOS25", PULLUP="TRUE")),
        *LEDResources(pins="G5 G6 A11 A12", attrs=_LVCMOS25),
        UARTResource(0, rx="W2", tx="W1", attrs=_LVCMOS33),
    )
    connectors = ()

    def reset_button(self) -> io.PortLike:
        return self.request("rst", dir="-")

    def status_leds(self) -> list[io.PortLike]:
        return [self.request("led", index, dir="-") for index in range(STATUS_LED_COUNT)]
