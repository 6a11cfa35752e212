"""The ports between the detector's cores."""

from amaranth import signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.gradients import DIRECTION_BITS, MAGNITUDE_BITS
from striate_model.detection.pyramid import LEVEL_COUNT
from striate_model.detection.verification import POSITION_BITS
from striate_model.detection.words import WEIGHTS

from ..bus.register_file import make_register_layout

POSITION = signed(POSITION_BITS)
SAMPLE_REQUEST = data.StructLayout({"x": POSITION, "y": POSITION, "level": range(LEVEL_COUNT)})
SAMPLE = data.StructLayout(
    {"direction": DIRECTION_BITS, "magnitude": MAGNITUDE_BITS, "is_visible": 1, "is_covered": 1}
)
SAMPLE_LATENCY = 10
SAMPLE_PORT = wiring.Signature(
    {"valid": Out(1), "request": Out(SAMPLE_REQUEST), "sample": In(SAMPLE)}
)
"""A client's port to the gradient pyramid, which accepts a request in every cycle.

Members
-------
valid, request
    Both must come from registers.
sample
    The model's `Samples` for the request of SAMPLE_LATENCY cycles before, from a register.
"""

WEIGHT_WRITE = data.StructLayout(
    {"weights": make_register_layout(WEIGHTS), "magnitude": MAGNITUDE_BITS, "go": 1}
)
"""A write to one row of a core's table of weights, in each cycle in which `go` is high."""
