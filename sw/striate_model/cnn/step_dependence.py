"""Conditions under which a template's equilibrium does not depend on the time step."""

from dataclasses import dataclass

import numpy as np

from ..fixed import Floats
from .boundary import Edge
from .formats import STATE_RANGE
from .operations import Memory, Plane, RunTemplate, Source, is_in_memory
from .output_function import STANDARD
from .response import get_response
from .template import Dynamics, Template

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class UnknownImage:
    """An image that is supplied after compilation. Its cell values are from -1 to 1."""

    is_binary: bool = False
    """Whether every cell is -1 or 1."""


class KnownValues(dict[Plane, Floats | UnknownImage]):
    """What is known about the planes' contents when a program is compiled."""

    def get_values(self, source: Source) -> Floats | float | None:
        values = self.get(source) if isinstance(source, Plane) else source
        return None if isinstance(values, UnknownImage) else values

    def get_magnitude(self, source: Source) -> float:
        """Return an upper bound on the magnitude of the cells of `source`."""
        values = self.get_values(source)
        if values is not None:
            return float(np.abs(values).max())
        return STATE_RANGE if is_in_memory(source, Memory.STATE) and source not in self else 1

    def is_binary(self, source: Source) -> bool:
        """Return whether every cell of `source` is known to be -1 or 1."""
        values = self.get_values(source)
        if values is not None:
            return bool(np.all(np.abs(values) == 1))
        image = self.get(source) if isinstance(source, Plane) else None
        is_binary_image = isinstance(image, UnknownImage) and image.is_binary
        return is_binary_image or is_in_memory(source, Memory.BINARY)


def _remove_centre(weights: Floats) -> Floats:
    neighbour_weights = weights.copy()
    neighbour_weights.flat[weights.size // 2] = 0
    return neighbour_weights


def get_self_feedback(template: Dynamics) -> float:
    """Return the centre weight of A, for a template of one layer."""
    (layer,) = template.layers.values()
    return float(sum(weights.flat[weights.size // 2] for weights in layer.A.values()))


def compute_min_self_feedback(template: Dynamics) -> float:
    """Return the lowest weight of any cell's own output, for a template of one layer.

    With a zero-flux boundary, a cell at an edge or a corner also replaces its missing neighbours.
    """
    (layer,) = template.layers.values()
    if template.boundary.edge is not Edge.ZEROFLUX or not layer.A:
        return get_self_feedback(template)
    (weights,) = layer.A.values()
    centre = len(weights) // 2
    spans = (slice(centre, centre + 1), slice(centre + 1), slice(centre, None))
    return float(min(weights[rows, columns].sum() for rows in spans for columns in spans))


def is_uncoupled(template: Dynamics) -> bool:
    """Return whether each cell is one equation, which does not depend on any other cell's state.

    Such a state moves monotonically to the nearest equilibrium in its direction.
    """
    layer, *other_layers = template.layers.values()
    return not other_layers and not any(_remove_centre(A).any() for A in layer.A.values())


def _get_standard_template(run: RunTemplate) -> Template | None:
    """Return the template of `run`, if all cells use it, it is standard, and it starts afresh."""
    template = run.template
    if run.choices or run.is_continuation or not isinstance(template, Template):
        return None
    return template if template.function == STANDARD else None


def _starts_in_one_direction(run: RunTemplate, template: Template, known: KnownValues) -> bool:
    """Return whether the inputs are known, and either no output falls at first, or none rises."""
    bias_source, bias_gain = run.bias_map or (0, 0)
    operands = [known.get_values(source) for source in (run.states[0], run.input, bias_source)]
    arrays = [np.clip(values, -1, 1) for values in operands if values is not None]
    if len(arrays) < len(operands) or not any(values.ndim for values in arrays):
        return False
    output, image, bias = np.broadcast_arrays(*arrays)
    boundary = template.boundary
    drive = boundary.correlate_values(output, template.A) + bias_gain * bias + template.z
    drive += boundary.correlate_values(image, template.B)
    change = drive.clip(-1, 1) - output
    return bool(change.min() >= -_TOLERANCE or change.max() <= _TOLERANCE)


def _has_permanent_colour(run: RunTemplate, template: Template) -> bool:
    """Return whether cells that start black never change, or those that start white never do."""
    support = get_self_feedback(template) - 1 + abs(template.z)
    control = template.B
    if run.input == run.states[0]:
        support += control.flat[control.size // 2]
        control = _remove_centre(control)
    _, bias_gain = run.bias_map or (0, 0)
    return bool(support >= _remove_centre(template.A).sum() + abs(control).sum() + abs(bias_gain))


def is_monotonic(run: RunTemplate, known: KnownValues) -> bool:
    """Return whether all outputs move in one direction, to the nearest equilibrium in it.

    That is so if they start in one direction, and no neighbour has a negative weight.
    """
    template = _get_standard_template(run)
    if template is None or _remove_centre(template.A).min() < 0:
        return False
    if run.states[0] in (-1, 1):
        return True
    if known.is_binary(run.states[0]) and _has_permanent_colour(run, template):
        return True
    return _starts_in_one_direction(run, template, known)


def _is_component_detector(run: RunTemplate, known: KnownValues) -> bool:
    """Return whether `run` applies the weights 1, 2, -1, along any line, to a binary image.

    That template preserves the number of runs in each line, which determines its equilibrium.
    """
    template = _get_standard_template(run)
    if template is None or run.has_bias or run.mask or template.z:
        return False
    if template.boundary.edge is Edge.FIXED and abs(template.boundary.value) != 1:
        return False
    weights = _remove_centre(template.A)
    return (
        get_self_feedback(template) == 2
        and sorted(weights[weights != 0]) == [-1, 1]
        and np.array_equal(weights, -weights[::-1, ::-1])
        and known.is_binary(run.states[0])
    )


def is_step_independent(run: RunTemplate, known: KnownValues) -> bool:
    """Return whether every step that does not overshoot reaches the same equilibrium.

    If no mode grows, the equilibrium is unique, or depends on a sum that forward Euler conserves.
    """
    variants = run.template_variants
    return (
        all(map(is_uncoupled, variants))
        or all(get_response(variant).growth_rate == 0 for variant in variants)
        or is_monotonic(run, known)
        or _is_component_detector(run, known)
    )
