"""The register map and the integer model of `cnn_stream`, a chain of Euler steps of a 3x3 template.

A cell value is an integer in units of 1/255, so the input u = 255 - 2 * pixel is exact. The state
has REMAINDER_BITS more bits, which accumulate small increments. The derivative does not read them,
so a uniform region of a diffusion is an exact equilibrium.

Every sum is exact. Only the bias and the state are rounded, and both saturate.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ..bitfields import Field
from ..fixed import Ints, round_shift, saturate_signed
from ..registers import Register
from .core import (
    SHELL_LATENCY,
    FieldValues,
    FrameFormat,
    VideoCore,
    VideoSettings,
    declare_parameter,
)
from .registers import make_setting_registers

ONE = 255
"""The cell value +1, which is black."""
VALUE_WIDTH = 9
"""The width of an input u or an output y."""
BIAS_WIDTH = 12
"""The width of B*u + z, which saturates at about -8 and 8."""
REMAINDER_BITS = 2
STATE_WIDTH = 15
"""The width of x with its remainder. It saturates at about -16 and 16.

A state, a bias and an output fill the 36 bits of four block RAMs with 2,048 words each.
"""
INITIAL_REMAINDER = 1 << REMAINDER_BITS - 1
"""Half a unit, so that discarding the remainder rounds the state to the nearest value."""
A_FRACTION = 8
B_FRACTION = 11
"""The fraction bits of z and of the weights of B."""
SIDE = 3
TAP_COUNT = SIDE**2
MAX_ITERATIONS = 63
STAGE_LATENCY = 14
"""The cycles, beyond one row, by which each iteration delays a frame."""
_FIXED_LATENCY = SHELL_LATENCY + 24
"""The cycles, beyond one row, of the shell, the bias stage and the output buffer."""

A_NAMES = tuple(f"a_{row}{column}" for row, column in product(range(SIDE), repeat=2))
"""The registers of A, in row-major order. `a_01` is the weight of the cell above."""
B_NAMES = tuple(f"b_{row}{column}" for row, column in product(range(SIDE), repeat=2))

A_WEIGHT = Field("weight", 12, f"A[row][column]; {A_FRACTION} fraction bits", signed=True)
B_WEIGHT = Field("weight", 16, f"B[row][column]; {B_FRACTION} fraction bits", signed=True)
Z_VALUE = Field("value", 18, f"the bias z; {B_FRACTION} fraction bits", signed=True)
INITIAL_VALUE = Field(
    "value", STATE_WIDTH - REMAINDER_BITS, f"the constant initial state, times {ONE}", signed=True
)
STEP_SHIFT = Field("shift", 2, "the time step is 2^-shift")
ITERATION_COUNT = Field(
    "count",
    MAX_ITERATIONS.bit_length(),
    "the number of Euler steps; a count above the parameter `iterations` runs that many",
)
STATE_SHIFT = Field(
    "state_shift", 3, "a pixel is x / 2^state_shift, clamped to -1 to 1; 0 gives the output y"
)
_SETTING_REGISTERS = make_setting_registers(
    **dict.fromkeys(A_NAMES, (A_WEIGHT,)),
    **dict.fromkeys(B_NAMES, (B_WEIGHT,)),
    z=(Z_VALUE,),
    initial_state=(INITIAL_VALUE, Field("is_input", 1, "1 starts from the input u instead")),
    boundary=(
        Field("value", VALUE_WIDTH, f"u and y outside the frame, times {ONE}", signed=True),
        Field("is_zeroflux", 1, "1 replicates the nearest cell instead"),
    ),
    step=(STEP_SHIFT,),
    iterations=(ITERATION_COUNT,),
    output=(STATE_SHIFT,),
)


def make_weight_registers(names: tuple[str, ...], weights: ArrayLike) -> dict[str, FieldValues]:
    """Return the registers A_NAMES or B_NAMES for a 3x3 matrix of fixed-point `weights`."""
    values = np.ravel(weights).tolist()
    return {name: {"weight": value} for name, value in zip(names, values, strict=True)}


def _correlate_values(values: Ints, names: tuple[str, ...], settings: VideoSettings) -> Ints:
    """Return the exact correlation of `values` with the weights in the registers `names`."""
    boundary = settings.registers["boundary"]
    if boundary["is_zeroflux"]:
        padded = np.pad(values, 1, "edge")
    else:
        padded = np.pad(values, 1, constant_values=boundary["value"])
    height, width = values.shape
    total = np.zeros_like(values)
    for index, name in enumerate(names):
        row, column = divmod(index, SIDE)
        neighbours = padded[row : row + height, column : column + width]
        total += settings.registers[name]["weight"] * neighbours
    return total


def _compute_bias(inputs: Ints, initial_values: Ints, settings: VideoSettings) -> Ints:
    """Return B*u + z, rounded so that its sum with the initial state is odd if it is inexact.

    That preserves the sign of the sum, so rounding does not leave a cell balanced at a threshold.
    """
    total = _correlate_values(inputs, B_NAMES, settings) + ONE * settings.registers["z"]["value"]
    is_inexact = total % (1 << B_FRACTION) != 0
    floor = total >> B_FRACTION
    rounds_up = is_inexact & ((floor + initial_values) % 2 == 0)
    return saturate_signed(floor + rounds_up, BIAS_WIDTH)


def _step_state(state: Ints, bias: Ints, iteration_index: int, settings: VideoSettings) -> Ints:
    """Return the next state. Ties round up and down in alternate iterations, to avoid a drift."""
    value = state >> REMAINDER_BITS
    feedback = _correlate_values(value.clip(-ONE, ONE), A_NAMES, settings)
    derivative = feedback + (bias - value << A_FRACTION)
    shift = A_FRACTION - REMAINDER_BITS + settings.registers["step"]["shift"]
    increment = round_shift(derivative - iteration_index % 2, shift)
    return saturate_signed(state + increment, STATE_WIDTH)


@dataclass(frozen=True)
class CnnStreamCore(VideoCore):
    """Computes B*u + z once, and then repeats x += step * (A*y + B*u + z - x) in a chain of stages.

    The input u is +1 for a black pixel and -1 for a white one, and y is x clamped to -1 to 1. `*`
    is a correlation: `a_01` is the weight of the cell above. Every frame starts from the initial
    state, and is output after `iterations.count` steps, whether or not it has settled.

    Values are multiples of 1/255, and x has two more bits. B*u + z saturates at -8 and 8, and x at
    -16 and 16. `striate export template --core cnn_stream` computes the registers for a template.

    The last `iterations + 1` lines of a frame are output while the next frame is input. If none is
    waiting, the core outputs them by itself, and the next frame can be delayed by up to one line.
    """

    name = "cnn_stream"
    summary = (
        "Runs Euler steps of a 3x3 cellular neural network template, dx/dt = -x + A*y + B*u + z, "
        "on each frame. After reset it detects edges."
    )
    identifier = b"SCNN"

    iterations: int = declare_parameter(8, 1, MAX_ITERATIONS, "the maximum number of Euler steps")
    multipliers: int = declare_parameter(
        3,
        0,
        TAP_COUNT,
        "hardware multipliers per iteration and for B; the other of the 9 products use LUTs",
    )

    @property
    def input_format(self) -> FrameFormat:
        return FrameFormat(self.width, self.height, "the input u: 0 is black (+1), 255 white (-1)")

    @property
    def output_format(self) -> FrameFormat:
        return FrameFormat(self.width, self.height, "the output y: 0 is black (+1), 255 white (-1)")

    @property
    def setting_registers(self) -> tuple[Register, ...]:
        return _SETTING_REGISTERS

    @property
    def default_settings(self) -> VideoSettings:
        """The library's template `edge`, with a time step of 1."""
        feedback = np.array([0, 0, 0, 0, 1, 0, 0, 0, 0])
        control = np.array([-1, -1, -1, -1, 8, -1, -1, -1, -1])
        return VideoSettings(
            {
                **make_weight_registers(A_NAMES, feedback << A_FRACTION),
                **make_weight_registers(B_NAMES, control << B_FRACTION),
                "z": {"value": -1 << B_FRACTION},
                "initial_state": {"value": 0, "is_input": 0},
                "boundary": {"value": 0, "is_zeroflux": 1},
                "step": {"shift": 0},
                "iterations": {"count": self.iterations},
                "output": {"state_shift": 0},
            }
        )

    @property
    def example_settings(self) -> VideoSettings:
        """An asymmetric diffusion with a source term. Every weight affects the output."""
        feedback = [13, 41, -22, 55, 27, 38, -9, 47, 19]
        control = [-171, 205, 94, -310, 1229, 133, 58, -247, 119]
        return VideoSettings(
            {
                **make_weight_registers(A_NAMES, feedback),
                **make_weight_registers(B_NAMES, control),
                "z": {"value": 150},
                "initial_state": {"value": 0, "is_input": 1},
                "boundary": {"value": -100, "is_zeroflux": 0},
                "step": {"shift": 2},
                "iterations": {"count": self.iterations},
                "output": {"state_shift": 0},
            }
        )

    @property
    def latency_cycles(self) -> int:
        return self.iterations * (self.width + STAGE_LATENCY) + self.width + _FIXED_LATENCY

    def _compute_output(self, frame: Ints, settings: VideoSettings) -> Ints:
        registers = settings.registers
        inputs = ONE - 2 * frame
        initial = registers["initial_state"]
        value = inputs if initial["is_input"] else np.full_like(inputs, initial["value"])
        bias = _compute_bias(inputs, value, settings)
        state = value << REMAINDER_BITS | INITIAL_REMAINDER
        for iteration_index in range(min(registers["iterations"]["count"], self.iterations)):
            state = _step_state(state, bias, iteration_index, settings)
        output = (state >> REMAINDER_BITS + registers["output"]["state_shift"]).clip(-ONE, ONE)
        return round_shift(ONE - output, 1)
