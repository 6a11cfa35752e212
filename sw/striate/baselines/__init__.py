"""Optimised software implementations that Striate is compared with.

This package requires the `peers` extra.
"""

from importlib.util import find_spec

from striate_tools.external import ToolError

if not (find_spec("cv2") and find_spec("mahotas")):
    raise ToolError(
        "OpenCV or mahotas is not installed: run `make setup`, or install the `peers` extra"
    )
