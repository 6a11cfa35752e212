"""The ECPIX-5 with an LFE5UM5G-85F."""

from amaranth.lib import io
from amaranth_boards.ecpix5 import ECPIX585Platform

from .board import STATUS_LED_COUNT, video_resource
from .ecp5 import Ecp5Board

_PMOD_DATA_PINS = (1, 2, 3, 4, 7, 8, 9, 10)
# The clock pin is GR_PCLK2_1. No PMOD has a PCLKT pin, and a PCLKC pin reaches the clock network
# only as half of a differential pair.
_VIDEO_CONTROL_PINS = ["pmod_2:7", "pmod_1:2", "pmod_1:3", "pmod_1:4", "pmod_1:7"]
_VIDEO_DATA_PINS = [f"pmod_0:{pin}" for pin in _PMOD_DATA_PINS]


class Ecpix5(Ecp5Board, ECPIX585Platform):
    """The video port has its data on PMOD 0, its control signals on PMOD 1 and its clock on 2."""

    resources = (
        *ECPIX585Platform.resources,
        video_resource(_VIDEO_CONTROL_PINS + _VIDEO_DATA_PINS),
    )
    loader = ("--board", "ecpix5")

    def status_leds(self) -> list[io.PortLike]:
        return [self.request("rgb_led", index, dir="-").g for index in range(STATUS_LED_COUNT)]


class Ecpix5R03(Ecpix5):
    """Revision r03, whose JTAG adapter is an FT4232H instead of an FT2232H."""

    loader = ("--board", "ecpix5_r03")
