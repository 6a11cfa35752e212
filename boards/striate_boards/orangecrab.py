"""The OrangeCrab r0.2, with an LFE5U-25F or an LFE5U-85F."""

from amaranth.build import Attrs
from amaranth.lib import io
from amaranth_boards.orangecrab_r0_2 import OrangeCrabR0_2_25FPlatform
from amaranth_boards.resources import UARTResource

from .ecp5 import Ecp5Board

# These are the Feather header's RX and TX. The pull-up holds RX idle if nothing is connected.
_FEATHER_UART = UARTResource(
    0, rx="0", tx="1", conn=("io", 0), attrs=Attrs(IO_TYPE="LVCMOS33", PULLMODE="UP")
)


class OrangeCrab(Ecp5Board, OrangeCrabR0_2_25FPlatform):
    """The USB port has no UART, so the serial link needs a 3.3 V adapter on the header.

    openFPGALoader writes the bitstream to the flash, through the board's DFU bootloader.
    """

    resources = (*OrangeCrabR0_2_25FPlatform.resources, _FEATHER_UART)
    baud = 115_200  # every adapter supports this
    loader = ("--board", "orangeCrab")
    # MCCLK_FREQ is the clock with which the FPGA reads the flash, in MHz.
    lpf_preferences = "SYSCONFIG MCCLK_FREQ=38.8;"

    def reset_button(self) -> io.PortLike:
        return self.request("button", 0, dir="-")


class OrangeCrab85F(OrangeCrab):
    device = "LFE5U-85F"
