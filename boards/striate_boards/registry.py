"""The boards that `striate build` accepts by name."""

from .arty_a7 import ArtyA7100
from .board import Board
from .colorlight_i5 import ColorlightI5
from .ecpix5 import Ecpix5, Ecpix5R03
from .ml402 import Ml402
from .orangecrab import OrangeCrab, OrangeCrab85F
from .ulx3s import Ulx3s, Ulx3s25F, Ulx3s45F

BOARDS: dict[str, type[Board]] = {
    "ulx3s": Ulx3s,
    "ulx3s-45f": Ulx3s45F,
    "ulx3s-25f": Ulx3s25F,
    "ecpix5": Ecpix5,
    "ecpix5_r03": Ecpix5R03,
    "colorlight-i5": ColorlightI5,
    "orangecrab": OrangeCrab,
    "orangecrab-85f": OrangeCrab85F,
    "ml402": Ml402,
    "arty-a7-100": ArtyA7100,
}
CAMERA_CONFIG = "camera"
CAMERA_BOARD = "ulx3s"
"""The only board that has the stand-alone camera's pins."""
