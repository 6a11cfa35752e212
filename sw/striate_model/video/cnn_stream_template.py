"""Conversion of a template to the settings of `cnn_stream`."""

import math
from dataclasses import replace

import numpy as np

from ..bitfields import Field
from ..cnn.boundary import Edge
from ..cnn.output_function import STANDARD
from ..cnn.response import RATE_TOLERANCE, get_response
from ..cnn.template import DISCRETE, PICTURE, SECOND_PICTURE, Dynamics, Template
from ..cnn.time_step import compute_safe_step
from ..errors import InputError
from ..fixed import Floats
from ..validation import check_argument, check_range
from .cnn_stream import (
    A_FRACTION,
    A_NAMES,
    A_WEIGHT,
    B_FRACTION,
    B_NAMES,
    B_WEIGHT,
    BIAS_WIDTH,
    INITIAL_VALUE,
    ONE,
    SIDE,
    STATE_SHIFT,
    STEP_SHIFT,
    TAP_COUNT,
    Z_VALUE,
    CnnStreamCore,
    make_weight_registers,
)
from .core import VideoSettings

STEPS = tuple(2.0**-shift for shift in range(STEP_SHIFT.maximum + 1))
"""The time steps that the core supports, by the value of `step.shift`."""
MAX_BIAS = (1 << BIAS_WIDTH - 1) // ONE
"""B*u + z does not saturate up to this magnitude."""
MAX_STATE = INITIAL_VALUE.maximum // ONE
"""The state does not saturate up to this magnitude."""
_CENTRE = TAP_COUNT // 2
_TOLERANCE = 1e-9


def _check_features(template: Template) -> None:
    for name, weights in (("A", template.A), ("B", template.B)):
        side = len(weights)
        check_argument(side == SIDE, f"{name} must be {SIDE}x{SIDE}, not {side}x{side}")
    check_argument(
        template.boundary.edge is not Edge.PERIODIC,
        "boundary must be zeroflux or a fixed value, not periodic, which needs the whole frame",
    )
    check_argument(
        template.initial_state != SECOND_PICTURE,
        f"initial_state must be a number or {PICTURE!r}, not {SECOND_PICTURE!r}",
    )
    check_argument(not template.full_range, f"cell must be chua-yang, not {template.cell}")
    check_argument(
        template.function == STANDARD, f"function must be standard, not {template.function}"
    )
    check_argument(not template.requires, f"requires must be empty, not {list(template.requires)}")


def _quantise_value(name: str, value: float, scale: int, field: Field) -> int:
    """Return `value * scale`, rounded. It must fit `field`, and be 0 only if `value` is."""
    quantised = round(value * scale)
    check_argument(
        field.minimum <= quantised <= field.maximum,
        f"{name} must be {field.minimum / scale:g} to {field.maximum / scale:g}, not {value:g}",
    )
    check_argument(
        quantised or abs(value) < _TOLERANCE,
        f"{name} must be 0 or have a magnitude above 1/{2 * scale}, not {value:g}",
    )
    return quantised


def _quantise_weights(name: str, weights: Floats, fraction_bits: int, field: Field) -> list[int]:
    """Round `weights`, and adjust the centre to preserve their sum, which is the DC gain."""
    scale = 1 << fraction_bits
    quantised = [
        _quantise_value(f"{name}[{row}][{column}]", float(weight), scale, field)
        for (row, column), weight in np.ndenumerate(weights)
    ]
    centre = quantised[_CENTRE] + round(float(weights.sum()) * scale) - sum(quantised)
    quantised[_CENTRE] = min(max(centre, field.minimum), field.maximum)
    return quantised


def _is_stable(template: Template, step: float) -> bool:
    """Return whether forward Euler amplifies no spatial frequency that should decay."""
    rates = get_response(template).rates
    gains = np.abs(1 + step * rates[rates.real < -RATE_TOLERANCE])
    return template.cell == DISCRETE or bool(np.all(gains <= 1 + _TOLERANCE))


def _choose_step(template: Template, max_iterations: int) -> float:
    """Return the template's own step if it has one, and otherwise one that does not overshoot."""
    stable_steps = [step for step in STEPS if _is_stable(template, step)]
    check_argument(
        stable_steps, f"A must be stable at the smallest step, {STEPS[-1]}; reduce its weights"
    )
    if template.step is not None:
        check_argument(
            template.step >= STEPS[-1], f"step must be at least {STEPS[-1]}, not {template.step:g}"
        )
        check_argument(
            template.step in stable_steps,
            f"step must be at most {stable_steps[0]:g} to be stable, not {template.step:g}",
        )
        return float(template.step)

    max_step = max(compute_safe_step([template]) + _TOLERANCE, STEPS[-1])
    steps = [step for step in stable_steps if step <= max_step]
    time = template.time
    if time is None:
        return steps[0]
    divisors = [step for step in steps if (time / step).is_integer()]
    check_argument(
        divisors, f"time must be a multiple of {STEPS[-1]} unless step is given, not {time:g}"
    )
    return min((step for step in divisors if time / step <= max_iterations), default=divisors[0])


def _count_iterations(time: float | None, step: float, max_iterations: int) -> int:
    if time is None:
        return max_iterations
    count = round(time / step)
    check_argument(
        1 <= count <= max_iterations,
        f"time {time:g} is {count:,} steps of {step:g}, and must be 1 to {max_iterations} "
        "steps, which is the core's parameter iterations",
    )
    return count


def _check_saturation(template: Template, step: float, state_shift: int) -> None:
    """Raise InputError if the saturation of B*u + z or of the state could change a pixel."""
    feedback_sum = float(np.abs(template.A).sum())
    max_bias = float(np.abs(template.B).sum()) + abs(template.z)
    if max_bias > MAX_BIAS + _TOLERANCE:
        # A saturated bias is harmless if it saturates the output from the first step onwards.
        initial = template.initial_state
        max_initial = 1 if isinstance(initial, str) else abs(initial)
        min_first_state = step * (MAX_BIAS - feedback_sum) - (1 - step) * max_initial
        check_argument(
            not state_shift and min_first_state >= 1,
            f"the absolute weights of B and z must sum to at most {MAX_BIAS} with this A, "
            f"step={step:g} and state_shift={state_shift}, not {max_bias:g}",
        )
    max_state = feedback_sum + max_bias
    if max_state > MAX_STATE + _TOLERANCE:
        # A saturated state is harmless if the next step replaces it, or its output cannot change.
        max_drive_change = 2 * (feedback_sum - max(template.A.flat[_CENTRE], 0))
        check_argument(
            not state_shift and (step == 1 or MAX_STATE - max_drive_change >= 1),
            f"the absolute weights of A, B and z must sum to at most {MAX_STATE} with "
            f"step={step:g} and state_shift={state_shift}, not {max_state:g}",
        )


def _build_settings(template: Template, max_iterations: int, state_shift: int) -> VideoSettings:
    _check_features(template)
    feedback = _quantise_weights("A", template.A, A_FRACTION, A_WEIGHT)
    control = _quantise_weights("B", template.B, B_FRACTION, B_WEIGHT)
    z = _quantise_value("z", template.z, 1 << B_FRACTION, Z_VALUE)
    initial = template.initial_state
    initial_value = 0 if isinstance(initial, str) else initial
    step = _choose_step(template, max_iterations)
    registers = {
        **make_weight_registers(A_NAMES, feedback),
        **make_weight_registers(B_NAMES, control),
        "z": {"value": z},
        "initial_state": {
            "value": _quantise_value("initial_state", initial_value, ONE, INITIAL_VALUE),
            "is_input": int(initial == PICTURE),
        },
        "boundary": {
            "value": round(template.boundary.value * ONE),
            "is_zeroflux": int(template.boundary.edge is Edge.ZEROFLUX),
        },
        "step": {"shift": round(-math.log2(step))},
        "iterations": {"count": _count_iterations(template.time, step, max_iterations)},
        "output": {"state_shift": state_shift},
    }
    _check_saturation(template, step, state_shift)
    return VideoSettings(registers)


def convert_template(
    template: Dynamics, core: CnnStreamCore, step: float | None = None, state_shift: int = 0
) -> VideoSettings:
    """Return the settings with which `core` runs `template`, for `core.list_writes`.

    A template with a `time` runs for that time. Any other runs all `core.iterations` steps, whether
    or not it has settled by then. Every frame starts from the initial state.

    `step` overrides the template's. If neither is given, the step is one at which no frequency
    overshoots: the smallest that reaches `time`, or the largest if there is no `time`.

    With `state_shift`, the output frame shows the state divided by 2**`state_shift`.

    Raises InputError if the core cannot run the template, or if saturation could change a pixel.
    """
    check_range("state_shift", state_shift, 0, STATE_SHIFT.maximum)
    prefix = f"{core.name} cannot run {template.name}"
    if not isinstance(template, Template):
        raise InputError(
            f"{prefix}: it must be a template, not a network with the layers "
            f"{', '.join(template.layers)}"
        )
    try:
        if step is not None:
            template = replace(template, step=step)
        return _build_settings(template, core.iterations, state_shift)
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None
