"""The CNN by forward Euler integration with `cv2.filter2D`, in place and in single precision."""

from typing import Any

import cv2
import numpy as np

from striate_model.cnn.boundary import Edge
from striate_model.cnn.template import PICTURE, Template
from striate_model.fixed import Floats

_SETTLE_CHECK_INTERVAL = 16
"""The number of steps between convergence checks."""
_SETTLE_TOLERANCE = 1e-6


def integrate_template(
    template: Template, image: Floats, time_step: float, step_count: int | None
) -> Any:
    """Return the state after `step_count` steps, or the settled state if `step_count` is None.

    The template's boundary must be fixed or zero-flux.
    """
    inputs = image.astype(np.float32)
    feedback_kernel = (time_step * template.A).astype(np.float32)
    input_kernel = (time_step * template.B).astype(np.float32)
    is_boundary_fixed = template.boundary.edge is Edge.FIXED
    border = cv2.BORDER_CONSTANT if is_boundary_fixed else cv2.BORDER_REPLICATE

    bias = None
    if is_boundary_fixed or input_kernel.any() or template.z:
        constant = time_step * template.z
        bias = cv2.filter2D(inputs, -1, input_kernel, delta=constant, borderType=border)
        # OpenCV's constant border is 0, so add the fixed boundary's contribution to the bias.
        for kernel in (feedback_kernel, input_kernel):
            interior_weights = cv2.filter2D(np.ones_like(inputs), -1, kernel, borderType=border)
            bias += template.boundary.value * (kernel.sum() - interior_weights)

    if template.initial_state == PICTURE:
        state = inputs.copy()
    else:
        state = np.full_like(inputs, template.initial_state)
    output = np.empty_like(inputs)
    # With a time step of 1, the old state decays completely, so the feedback overwrites it.
    feedback = state if time_step == 1 else np.empty_like(inputs)

    completed_steps = 0
    while completed_steps != step_count:
        completed_steps += 1
        is_check_due = step_count is None and completed_steps % _SETTLE_CHECK_INTERVAL == 0
        if is_check_due:
            previous_state = state.copy()
        np.clip(state, -1, 1, out=output)
        cv2.filter2D(output, -1, feedback_kernel, feedback, borderType=border)
        if time_step != 1:
            cv2.scaleAdd(state, 1 - time_step, feedback, state)
        if bias is not None:
            cv2.add(state, bias, state)
        if is_check_due and cv2.norm(state, previous_state, cv2.NORM_INF) < _SETTLE_TOLERANCE:
            break
    return state
