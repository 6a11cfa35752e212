"""The ULX3S with an LFE5U-85F, an LFE5U-45F or an LFE5U-25F."""

from amaranth.lib import io
from amaranth_boards.ulx3s import ULX3S_85F_Platform

from .board import video_resource
from .ecp5 import Ecp5Board

# Pairs 9 to 13 are shared with the ESP32. GP0 has a dedicated route to the clock network.
_VIDEO_CONTROL_PINS = ["0+", "5+", "5-", "6+", "6-"]
_VIDEO_DATA_PINS = ["1+", "1-", "2+", "2-", "3+", "3-", "4+", "4-"]


class Ulx3s(Ecp5Board, ULX3S_85F_Platform):
    """The video port is on header J1, and the reset button is `fire 1`."""

    resources = (
        *ULX3S_85F_Platform.resources,
        video_resource(_VIDEO_CONTROL_PINS + _VIDEO_DATA_PINS, ("gpio", 0)),
    )
    loader = ("--board", "ulx3s")

    def reset_button(self) -> io.PortLike:
        return self.request("button_fire", 0, dir="-")


class Ulx3s45F(Ulx3s):
    device = "LFE5U-45F"


class Ulx3s25F(Ulx3s):
    device = "LFE5U-25F"
