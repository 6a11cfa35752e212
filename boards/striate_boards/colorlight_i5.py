"""The Colorlight i5 v7.0 on Muse Lab's extension board.

The pins are those on which litex-boards and the extension board's examples agree.
"""

from amaranth.build import Attrs, Clock, Pins, Resource
from amaranth_boards.resources import LEDResources, UARTResource

from .ecp5 import Ecp5Board

_LVCMOS33 = Attrs(IO_TYPE="LVCMOS33")


class ColorlightI5(Ecp5Board):
    """The extension board's DAPLink is the JTAG adapter and the UART. There is no button."""

    device = "LFE5U-25F"
    package = "BG381"
    speed = "6"
    default_clk = "clk25"
    resources = (
        Resource("clk25", 0, Pins("P3", dir="i"), Clock(25e6), _LVCMOS33),
        *LEDResources(pins="U16", invert=True, attrs=_LVCMOS33),
        UARTResource(0, rx="H18", tx="J17", attrs=_LVCMOS33),
    )
    connectors = ()
    # The DAPLink is a microcontroller without flow control, and has no specified maximum rate.
    baud = 115_200
    loader = ("--board", "colorlight-i5")
