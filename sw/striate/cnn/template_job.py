"""Compiling one run of a template into a program and its input planes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from striate_model.cnn.compiler.lowering import is_feedforward
from striate_model.cnn.formats import (
    MAX_STATE,
    ONE,
    STATE_RANGE,
    UNITY_RANGE,
    Guard,
    grey_to_values,
    values_to_grey,
    values_to_pixels,
)
from striate_model.cnn.interpreter import ExecutionResult, Progress
from striate_model.cnn.operations import (
    BIAS_STATE,
    INPUT_STATE,
    LAYERS,
    STATE,
    Memory,
    Plane,
    RunTemplate,
)
from striate_model.cnn.output_function import UNITY
from striate_model.cnn.program import Program, format_overflow
from striate_model.cnn.step_dependence import UnknownImage
from striate_model.cnn.template import (
    DISCRETE,
    PICTURE,
    SECOND_PICTURE,
    Dynamics,
    Network,
    has_input_weights,
)
from striate_model.errors import InputError
from striate_model.fixed import Floats, Frame

from ..backends.protocol import Backend, Planes
from ..images.io import ImageSource, get_image_name
from .planes import load_choice, load_plane
from .template_result import TemplateResult
from .templates import TemplateLike, library, load_template

MAX_BIAS_MAGNITUDE = 127

InitialState = ImageSource | float
"""An image, or one value for all cells."""
InitialStates = InitialState | Mapping[str, InitialState] | None
"""The first layer's initial state, or a mapping from layer names to initial states."""
Templates = TemplateLike | Sequence[TemplateLike]
"""One template, or the list of templates that a per-cell `choice` selects from."""


def check_same_size(inputs: Planes, sources: Mapping[str, Any]) -> None:
    """Raise InputError unless all `inputs` have one shape. `sources` has each input's origin."""
    first_name = next(iter(inputs))
    expected_height, expected_width = inputs[first_name].shape
    for name, values in inputs.items():
        height, width = values.shape
        if (height, width) != (expected_height, expected_width):
            raise InputError(
                f"{get_image_name(sources[name])}: the {name} is {width}x{height}, "
                f"but the {first_name} is {expected_width}x{expected_height}"
            )


def _fits_grey_plane(values: Floats) -> bool:
    """Return whether a grey plane stores `values` to the precision of a state."""
    return bool(abs(grey_to_values(values_to_grey(values)) - values).max() < 1 / ONE)


def override_template(source: TemplateLike, overrides: dict[str, Any]) -> Dynamics:
    """Load a template, and replace its fields by the `overrides` that are not None."""
    template = load_template(source)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if overrides.keys() & {"time", "function"} and template is library().get(template.name):
        # A library template's step is valid only for settling with its original function.
        overrides.setdefault("step", None)
    if overrides.get("cell") == DISCRETE:
        # The template's step is for integrating continuous-time cells.
        overrides.setdefault("step", None)
    if isinstance(template, Network) and "function" in overrides:
        function = overrides.pop("function")
        overrides["layers"] = {
            name: replace(layer, function=function) for name, layer in template.layers.items()
        }
    return replace(template, **overrides)


def _get_initial_states(template: Dynamics, state: InitialStates) -> dict[str, Any]:
    """Return the entry of `state` for each layer, or None where the layer's default applies."""
    first_layer_name = next(iter(template.layers))
    states = dict(state) if isinstance(state, Mapping) else {first_layer_name: state}
    for name in states:
        if name not in template.layers:
            raise InputError(
                f"{template.name} has no layer {name!r}; "
                f"its layers are {', '.join(template.layers)}"
            )
    for name, layer in template.layers.items():
        if states.get(name) is None and layer.initial_state == SECOND_PICTURE:
            suffix = f" of layer {name}" if len(template.layers) > 1 else ""
            raise InputError(
                f"{template.name} needs a second picture as the initial state{suffix}: set --state "
                "(`state` in Python) to an image, which may be the input image, or to a number"
            )
    return {name: states.get(name) for name in template.layers}


def _load_inputs(sources: dict[str, ImageSource], template_count: int) -> Planes:
    """Load the cell values of `sources`, and check that their sizes match.

    The keys are `picture`, names of planes in LAYERS, `mask`, `bias` and `choice`. `choice` becomes
    one binary input, `choice_N`, for each template after the first.
    """
    max_magnitudes = {"picture": 1, "mask": 1, "bias": MAX_BIAS_MAGNITUDE}
    max_magnitudes |= {plane.name: STATE_RANGE for plane in LAYERS}
    inputs = {}
    for name, source in sources.items():
        if name == "choice":
            inputs[name] = load_choice(source, template_count).astype(float)
        else:
            inputs[name] = load_plane(source, max_magnitudes[name])
    check_same_size(inputs, sources)
    if "choice" in inputs:
        template_indices = inputs.pop("choice")
        for index in range(1, template_count):
            inputs[f"choice_{index}"] = np.where(template_indices == index, 1.0, -1.0)
    return inputs


def _is_image_used(templates: list[Dynamics], states: dict[str, Any]) -> bool:
    """Return whether the input image affects the result, through B or as an initial state."""
    return any(
        layer.B.any() for template in templates for layer in template.layers.values()
    ) or any(
        layer.initial_state == PICTURE and states[name] is None
        for name, layer in templates[0].layers.items()
    )


def _allocate_planes(
    program: Program, inputs: Planes, is_streaming: bool, has_input: bool
) -> dict[str, Any]:
    """Return a plane of `program` for each input. `has_input` is whether a template has a B.

    A state plane has more precision than a grey plane, but is slower to load. The hardware has
    room for one of each at its full size. A sequence's frames are always grey.
    """
    planes: dict[str, Any] = {plane.name: plane for plane in LAYERS if plane.name in inputs}
    for name, values in inputs.items():
        if name in planes:
            continue
        if name not in ("picture", "bias"):
            planes[name] = program.binary(name)
            continue
        is_state_free = not is_streaming and STATE not in planes.values()
        if name == "picture":
            needs_precision = not is_streaming and not _fits_grey_plane(values)
            leaves_grey_plane = "bias" in inputs and not has_input
        else:
            needs_precision = not _fits_grey_plane(values)
            leaves_grey_plane = "picture" in planes
        if is_state_free and (needs_precision or leaves_grey_plane):
            planes[name] = STATE
        elif needs_precision:
            planes[name] = INPUT_STATE if name == "picture" else BIAS_STATE
        else:
            planes[name] = program.grey(name)
    return planes


@dataclass(frozen=True)
class TemplateJob:
    """A program whose last operation runs a template, and the values of the program's inputs."""

    program: Program
    inputs: Planes
    input_roles: tuple[str, ...]
    """What each input is: `picture`, a name in LAYERS, `mask`, `bias` or `choice_N`."""

    @classmethod
    def from_template(
        cls,
        template: Templates,
        image: ImageSource,
        state: InitialStates = None,
        mask: ImageSource | None = None,
        limit: int | None = None,
        bias: ImageSource | None = None,
        choice: ImageSource | None = None,
        is_streaming: bool = False,
        unknown_image: UnknownImage | None = None,
        **overrides: Any,
    ) -> TemplateJob:
        """Build the job for the arguments of `Striate.cnn`.

        `overrides` replace the template's fields. With `is_streaming`, `image` is the first frame
        of a sequence, and the state persists between frames unless the template has `restart`.
        With `unknown_image`, the images are placeholders, and the program suits any 8-bit images.
        """
        variants: list[Any] = [*template] if isinstance(template, list | tuple) else [template]
        if choice is None and len(variants) != 1:
            raise InputError(
                f"without `choice` there must be exactly one template, not {len(variants)}"
            )
        if choice is not None and len(variants) < 2:
            raise InputError(f"`choice` requires at least two templates, not {len(variants)}")
        templates = [override_template(variant, overrides) for variant in variants]
        primary = templates[0]
        state_planes = dict(zip(primary.layers, LAYERS, strict=False))

        # An initial state that is an image is loaded directly into its layer's state plane.
        states = _get_initial_states(primary, state)
        sources = {"picture": image}
        for name, plane in state_planes.items():
            if states[name] is not None and not isinstance(states[name], Real):
                sources[plane.name] = states[name]
                states[name] = plane
        for name, source in (("mask", mask), ("bias", bias), ("choice", choice)):
            if source is not None:
                sources[name] = source
        inputs = _load_inputs(sources, len(templates))

        # A program needs at least one input, which determines the size of the cell array.
        if len(inputs) > 1 and not is_streaming and not _is_image_used(templates, states):
            del inputs["picture"]
        # Normalise the bias map to -1..1, so that a grey plane can hold it.
        bias_gain = 1.0
        if "bias" in inputs and not _fits_grey_plane(inputs["bias"]):
            bias_gain = float(abs(inputs["bias"]).max()) or 1
            inputs["bias"] /= bias_gain

        program = Program(primary.name)
        has_input = any(has_input_weights(variant.layers) for variant in templates)
        planes = _allocate_planes(program, inputs, is_streaming, has_input)
        program.input(*(planes[name] for name in inputs))
        for name, values in inputs.items():
            if name != "picture" or not is_streaming:
                program.assume_values(planes[name], unknown_image or values)
        program.run(
            primary,
            planes.get("picture", 0),
            states,
            mask=planes.get("mask"),
            limit=limit,
            bias=planes.get("bias"),
            bias_gain=bias_gain,
            choices=[
                (planes[f"choice_{index}"], variant)
                for index, variant in enumerate(templates[1:], 1)
            ],
            persist=is_streaming and not primary.restart,
        )
        program.output(**state_planes)
        return cls(program, dict(zip(program.inputs, inputs.values(), strict=True)), tuple(inputs))

    @property
    def template_operation(self) -> RunTemplate:
        operation = self.program.operations[-1]
        assert isinstance(operation, RunTemplate)
        return operation

    def make_result(self, execution: ExecutionResult) -> TemplateResult:
        """Apply each layer's output function to the states that the program returned.

        Raises InputError if a state overflowed, so that an output would be wrong.
        """
        self.program.check_overflow(execution.failed_at, execution.overflowed)
        run = self.template_operation
        states = execution.outputs
        saturation_error = None
        for name, layer in run.template.layers.items():
            if layer.function == UNITY and abs(states[name]).max() > UNITY_RANGE:
                raise InputError(format_overflow(run.template, {Guard.UNITY}))
            if np.isin(states[name], (-STATE_RANGE, MAX_STATE / ONE)).any():
                saturation_error = format_overflow(run.template, {Guard.STATE})
        return TemplateResult(
            _states=states,
            _saturation_error=saturation_error,
            outputs={
                name: layer.function(states[name]) for name, layer in run.template.layers.items()
            },
            steps=execution.steps,
            step=run.schedule.step,
            settled=execution.settled or is_feedforward(run),
            cycles=execution.cycles,
        )

    def iterate_inputs(self, later_frames: Iterable[Floats]) -> Iterator[Planes]:
        """Yield a streaming job's inputs for its first frame, then for each of `later_frames`."""
        yield self.inputs
        # A run overwrites the state planes, so a template that restarts must reload them.
        initial_states = {}
        if self.template_operation.template.restart:
            initial_states = {
                name: self.inputs[name]
                for name, plane in self.program.inputs.items()
                if plane.memory is Memory.STATE
            }
        for frame in later_frames:
            yield {"picture": frame, **initial_states}

    def _get_first_layer_initial_state(self) -> Floats:
        """Return the values that a streaming job puts in STATE before its first step."""
        sources = (
            operation.states[0]
            for operation in self.program.operations[:-1]
            if isinstance(operation, RunTemplate) and operation.into == STATE
        )
        source = next(sources, STATE)
        if isinstance(source, Plane):
            return self.inputs[source.name]
        return np.full(self.inputs["picture"].shape, source)

    def record_transient(
        self,
        backend: Backend,
        original: RunTemplate,
        step_count: int,
        frame_count: int,
        progress: Progress,
    ) -> Iterator[Frame]:
        """Yield the first layer's output at equal intervals during `step_count` steps.

        The snapshots include the initial state and exclude the final one, with which they would
        number about `frame_count`. The job must be streaming and must not restart. Its program is
        modified to run one interval per frame, with the time step and precision of `original`.
        """
        run = self.template_operation
        name, layer = next(iter(run.template.layers.items()))
        yield values_to_pixels(layer.function(self._get_first_layer_initial_state()))

        interval_steps = math.ceil(step_count / max(frame_count - 1, 1))
        interval_count = (step_count - 1) // interval_steps
        if interval_count == 0:
            return
        schedule = replace(
            original.schedule, steps=interval_steps, must_settle=False, is_windowed=False
        )
        self.program.operations[-1] = replace(run, schedule=schedule, precision=original.precision)
        self.program.outputs = {name: STATE}
        frames = self.iterate_inputs([self.inputs["picture"]] * (interval_count - 1))
        for execution in backend.run_sequence(self.program, frames, progress):
            yield values_to_pixels(layer.function(execution.outputs[name]))
