"""The builder of programs for the CNN Universal Machine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..fixed import Floats
from ..validation import check_argument, to_finite_float
from .compiler.error_budget import choose_precision
from .compiler.lowering import (
    lower_to_passes,
    make_copy_operation,
    make_state_initialiser,
)
from .expressions import (
    BinaryPlane,
    Condition,
    LogicExpression,
    all_black,
    all_white,
    check_expression,
    more_than,
)
from .formats import STATE_RANGE, UNITY_RANGE, Guard
from .operations import (
    BIAS_STATE,
    INPUT_STATE,
    LAYERS,
    LOOP_COUNTER_COUNT,
    STATE,
    Branch,
    BranchIfNotFirstFrame,
    Fail,
    Jump,
    Loop,
    Memory,
    Operation,
    Plane,
    RunTemplate,
    SetCounter,
    Source,
)
from .output_function import STANDARD
from .precision import BiasRounding, Precision
from .schedule import MAX_STEPS, ONE_STEP
from .step_dependence import KnownValues, UnknownImage
from .template import FULL_RANGE, PICTURE, SECOND_PICTURE, Dynamics, Template
from .time_step import choose_schedule

__all__ = ["BinaryPlane", "Program", "all_black", "all_white", "more_than"]

PlaneLike = Plane | BinaryPlane
Operand = PlaneLike | float
_UNRESOLVED_TARGET = 0
"""The target of a forward jump until `Program._resolve_jump` replaces it."""


def _to_plane(plane: PlaneLike) -> Plane:
    check_argument(isinstance(plane, Plane | BinaryPlane), f"expected a plane, not {plane!r}")
    return plane.planes[0] if isinstance(plane, BinaryPlane) else plane


def _list_by_layer(template: Dynamics, argument: Any) -> list[Any]:
    """Return a value or None per layer, from a mapping by layer name or the first layer's value."""
    names = list(template.layers)
    values = argument if isinstance(argument, Mapping) else {names[0]: argument}
    for name in values:
        check_argument(
            name in names, f"{template.name} has no layer {name!r}; it has {', '.join(names)}"
        )
    return [values.get(name) for name in names]


def _check_choice(template: Dynamics, alternative: Dynamics) -> None:
    expected, actual = (
        [(name, layer.tau, layer.function) for name, layer in variant.layers.items()]
        for variant in (template, alternative)
    )
    check_argument(
        actual == expected,
        f"cells can choose between {template.name} and {alternative.name} only if both have the "
        "same layers, time constants and output functions",
    )


@contextmanager
def _name_template_in_errors(template: Dynamics) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{template.name}: {error}") from None


def format_overflow(template: Dynamics, guards: set[Guard]) -> str:
    """Return the error message for a state of `template` that violates one of `guards`."""
    limits = {
        Guard.UNITY: f"+-{UNITY_RANGE}, the range of the function unity",
        Guard.STATE: f"+-{STATE_RANGE}, where it saturates",
    }
    limit = ", or ".join(text for guard, text in limits.items() if guard in guards)
    return f"{template.name}: the state exceeds {limit}; reduce A, B, z or the initial state"


class Program:
    """A program builder. Its methods append operations, which run when a backend executes it."""

    def __init__(self, name: str = "program") -> None:
        self.name = name
        self.operations: list[Operation] = []
        self.planes: list[Plane] = []
        self.inputs: dict[str, Plane] = {}
        self.outputs: dict[str, Plane] = {}
        # The planes that are written on every control path to the end of `operations`.
        self._initialised_planes: set[Plane] = set()
        # For each open loop, the index of each exit branch and the planes initialised there.
        self._loop_exits: list[list[tuple[int, set[Plane]]]] = []
        self._known_values = KnownValues()
        self._has_first_frame_block = False

    def grey(self, name: str) -> Plane:
        """Declare a plane of 256 grey levels."""
        return self._declare_plane(name, Memory.GREY)

    def binary(self, name: str) -> BinaryPlane:
        """Declare a plane of one bit per cell. It stores any value above zero as black."""
        return BinaryPlane.from_plane(self._declare_plane(name, Memory.BINARY))

    def input(self, *planes: PlaneLike) -> None:
        """Declare the planes that the host loads before the program starts."""
        for plane in map(self._use_destination, planes):
            self.inputs[plane.name] = plane

    def assume_values(self, plane: Plane, values: Floats | UnknownImage) -> None:
        """Let the compiler assume that the input `plane` is loaded with `values`.

        It may then select a larger step or faster arithmetic. Do not use the plane inside a loop.
        """
        self._known_values[plane] = values

    def output(self, **planes: PlaneLike) -> None:
        """Declare the planes that the host reads after the program ends, and name each output."""
        for name, plane in planes.items():
            check_argument(
                f"_{name}".isidentifier(),
                f"{name!r} cannot name an output: use only letters, digits and underscores",
            )
            self._use_source(_to_plane(plane))
            self.outputs[name] = _to_plane(plane)

    def has_outputs_after(self, failed_at: int | None) -> bool:
        """Return whether the outputs are valid after a failure at the operation index `failed_at`.

        They are valid if there was no failure, or if only the last operation failed.
        """
        return failed_at in (None, len(self.operations) - 1)

    def failure(self, failed_at: int) -> str:
        """Return the error message for a failure at the operation index `failed_at`."""
        operation = self.operations[failed_at]
        if isinstance(operation, Fail):
            limit = operation.iteration_limit
            return f"{self.name}: a loop did not exit within its limit of {limit:,} rounds"
        assert isinstance(operation, RunTemplate)
        limit = operation.schedule.steps
        return f"{operation.template.name} did not settle within the limit of {limit:,} steps"

    def check_overflow(self, failed_at: int | None, overflowed: bool) -> None:
        """Raise InputError if a state overflowed in the operation at the index `failed_at`."""
        if failed_at is not None and overflowed:
            operation = self.operations[failed_at]
            assert isinstance(operation, RunTemplate)
            raise InputError(format_overflow(operation.template, set(operation.precision.guards)))

    def require_success(self, failed_at: int | None, overflowed: bool = False) -> None:
        """Raise InputError unless `failed_at` is None."""
        self.check_overflow(failed_at, overflowed)
        if failed_at is not None:
            raise InputError(self.failure(failed_at))

    def run(
        self,
        template: Dynamics,
        picture: Operand = 0,
        state: Operand | Mapping[str, Operand] | None = None,
        into: PlaneLike | Mapping[str, PlaneLike] = STATE,
        mask: BinaryPlane | None = None,
        limit: int | None = None,
        *,
        bias: Operand | None = None,
        bias_gain: float = 1,
        choices: Sequence[tuple[BinaryPlane, Dynamics]] = (),
        persist: bool = False,
    ) -> None:
        """Run `template` with the input `picture`, from `state` or the template's initial state.

        The final states are stored in LAYERS, whose first plane is STATE, and the output in `into`.
        `state` and `into` apply to the first layer, unless they are mappings by layer name. Cells
        that are black in `mask` are not updated. A template that should settle fails the program
        after `limit` steps.

        `bias` times `bias_gain` is added to the first layer's z. Cells that are black in a plane of
        `choices` use that template's weights and z; the last match applies. With `persist`, each
        frame of a sequence after the first continues from the states that are in LAYERS.
        """
        state_planes = LAYERS[: len(template.layers)]
        layer_destinations = _list_by_layer(template, into)
        outputs = [
            (state_plane, layer.function, _to_plane(destination))
            for state_plane, layer, destination in zip(
                state_planes, template.layers.values(), layer_destinations, strict=True
            )
            if destination not in (None, state_plane)
        ]
        destinations = [destination for _, _, destination in outputs]
        for destination in destinations:
            check_argument(
                destination not in state_planes,
                f"into cannot be {destination}, which holds another layer of the same run",
            )
        for _, alternative in choices:
            _check_choice(template, alternative)
            alternative.check_required_maps(bias=bias, mask=mask)
        template.check_required_maps(bias=bias, mask=mask)

        states = self._resolve_initial_states(template, picture, state)
        may_repeat = bool(self._loop_exits) or self._has_first_frame_block
        is_repeated = persist or (may_repeat and states[0] in LAYERS)
        run = RunTemplate(
            template, ONE_STEP, self._use_source(picture), states, is_continuation=is_repeated
        )
        if mask is not None:
            run = replace(run, mask=self._use_selector(mask, "mask", destinations))
        if bias is not None:
            bias_map = (self._use_source(bias), to_finite_float("bias_gain", bias_gain))
            run = replace(run, bias_map=bias_map)
        for plane, alternative in choices:
            choice = (self._use_selector(plane, "choice", destinations), alternative)
            run = replace(run, choices=(*run.choices, choice))
        run = self._plan_run(run, limit)
        if persist:
            run = self._initialise_on_first_frame(run)
        elif run.precision.recomputes_bias:
            run = self._preserve_bias_sources(run)
        for written_plane in (*state_planes, *destinations):
            self._use_destination(written_plane)

        # The hardware can write a single layer's standard output as it steps, without a copy.
        if len(state_planes) == 1 and outputs and not run.precision.recomputes_bias:
            _, function, destination = outputs[0]
            if function == STANDARD and destination.memory is not Memory.STATE:
                self._append_run(replace(run, into=destination))
                return
        self._append_run(run)
        for state_plane, function, destination in outputs:
            self._append_run(make_copy_operation(state_plane, destination, function))

    def mix(
        self,
        first: Operand,
        second: Operand = 0,
        *,
        into: PlaneLike,
        gains: tuple[float, float] = (1, 0),
        offset: float = 0,
        name: str = "mix",
    ) -> None:
        """Store `gains[0] * first + gains[1] * second + offset`, clamped to -1 to 1, in `into`."""
        # One Euler step of length 1 sets x to A*y + B*u + z.
        template = Template(*gains, offset, time=1, step=1, cell=FULL_RANGE, name=name)
        is_binary = _to_plane(into).memory is Memory.BINARY
        rounding = BiasRounding.DOWN if is_binary else BiasRounding.NEAREST
        run = RunTemplate(
            template,
            ONE_STEP,
            input=self._use_source(second),
            states=(self._use_source(first),),
            into=self._use_destination(into),
            is_auxiliary=True,
            precision=Precision(bias_rounding=rounding),
        )
        self._append_run(run)

    def add(self, first: Operand, second: Operand, into: PlaneLike) -> None:
        """Store `first + second`, clamped to -1 to 1, in `into`."""
        self.mix(first, second, into=into, gains=(1, 1), name="add")

    def subtract(self, first: Operand, second: Operand, into: PlaneLike) -> None:
        """Store `first - second`, clamped to -1 to 1, in `into`."""
        self.mix(first, second, into=into, gains=(1, -1), name="subtract")

    def copy(self, source: Operand, into: PlaneLike) -> None:
        """Store `source`, clamped to -1 to 1, in `into`."""
        self.mix(source, into=into, name="copy")

    def threshold(self, source: Operand, level: float, into: BinaryPlane) -> None:
        """Set the cells of `into` to black where `source` exceeds `level`, and else to white."""
        check_argument(
            isinstance(into, BinaryPlane), f"a threshold's into must be a binary plane, not {into}"
        )
        self.mix(source, into=into, offset=-level, name="threshold")

    def logic(self, bits: LogicExpression, into: BinaryPlane | None = None) -> None:
        """Evaluate `bits` per cell, count the black results, and store them in `into`, if any."""
        check_expression(bits)
        check_argument(
            into is None or isinstance(into, BinaryPlane), f"{into} is not a binary plane"
        )
        for plane in bits.planes:
            self._use_source(plane)
        destination = None if into is None else self._use_destination(into)
        self.operations.append(bits.to_operation(destination))

    @contextmanager
    def when(self, condition: Condition) -> Iterator[Callable[[], None]]:
        """Run the block if `condition` is true. The yielded function starts an else branch."""
        jump_index = self._append_branch(~condition)
        initialised_on_other_path = set(self._initialised_planes)
        has_else_branch = False

        def start_else_branch() -> None:
            nonlocal jump_index, initialised_on_other_path, has_else_branch
            check_argument(not has_else_branch, "a `when` block can have only one else branch")
            has_else_branch = True
            self.operations.append(Jump(_UNRESOLVED_TARGET))
            self._resolve_jump(jump_index)
            jump_index = len(self.operations) - 1
            initialised_by_then_branch = self._initialised_planes
            self._initialised_planes = initialised_on_other_path
            initialised_on_other_path = initialised_by_then_branch

        yield start_else_branch
        self._resolve_jump(jump_index)
        self._initialised_planes &= initialised_on_other_path

    @contextmanager
    def first_frame(self) -> Iterator[None]:
        """Run the block only on a sequence's first frame. Every plane persists between frames."""
        jump_index = len(self.operations)
        self._has_first_frame_block = True
        self.operations.append(BranchIfNotFirstFrame(_UNRESOLVED_TARGET))
        yield
        self._resolve_jump(jump_index)

    @contextmanager
    def repeat(self, rounds: int, must_leave: bool = False) -> Iterator[None]:
        """Run the block `rounds` times, or until `leave_if` exits it.

        With `must_leave`, the program fails if the block completes all `rounds` iterations.
        """
        counter = len(self._loop_exits)
        check_argument(
            counter < LOOP_COUNTER_COUNT, f"loops can be nested at most {LOOP_COUNTER_COUNT} deep"
        )
        check_argument(
            isinstance(rounds, int) and 1 <= rounds <= MAX_STEPS,
            f"a loop must have 1 to {MAX_STEPS:,} rounds, not {rounds}",
        )
        self.operations.append(SetCounter(counter, rounds))
        body_index = len(self.operations)
        self._loop_exits.append([])
        yield
        self.operations.append(Loop(counter, body_index))
        if must_leave:
            self.operations.append(Fail(rounds))
        for jump_index, initialised_at_exit in self._loop_exits.pop():
            self._resolve_jump(jump_index)
            self._initialised_planes &= initialised_at_exit

    @contextmanager
    def loop(self, limit: int = 10_000) -> Iterator[None]:
        """Run the block until `leave_if` exits it. The program fails after `limit` iterations."""
        with self.repeat(limit, must_leave=True):
            yield

    def leave_if(self, condition: Condition) -> None:
        """Exit the innermost loop if `condition` is true."""
        check_argument(self._loop_exits, "leave_if must be inside a loop")
        jump_index = self._append_branch(condition)
        self._loop_exits[-1].append((jump_index, set(self._initialised_planes)))

    def _declare_plane(self, name: str, memory: Memory) -> Plane:
        is_duplicate = any(name == plane.name for plane in (STATE, *self.planes))
        check_argument(
            name.isidentifier() and not is_duplicate,
            f"{name!r} cannot name a new plane: the name must be an unused identifier",
        )
        plane = Plane(name, memory)
        self.planes.append(plane)
        return plane

    def _use_source(self, operand: Operand, max_magnitude: float = 1) -> Source:
        """Check that `operand` is an initialised plane, or a constant within `max_magnitude`."""
        if not isinstance(operand, Plane | LogicExpression):
            constant = to_finite_float("a constant operand", operand)
            check_argument(
                abs(constant) <= max_magnitude,
                f"a constant operand must be {-max_magnitude} to {max_magnitude}, not {constant:g}",
            )
            return constant
        plane = _to_plane(operand)
        check_argument(
            plane in self._initialised_planes, f"{plane} may be read before it is written"
        )
        return plane

    def _use_destination(self, destination: PlaneLike) -> Plane:
        """Check that `destination` belongs to this program, and mark it as initialised."""
        plane = _to_plane(destination)
        if plane in (*LAYERS[1:], INPUT_STATE, BIAS_STATE) and plane not in self.planes:
            self.planes.append(plane)
        check_argument(plane in (STATE, *self.planes), f"{plane} belongs to another program")
        self._initialised_planes.add(plane)
        self._known_values.pop(plane, None)
        return plane

    def _use_selector(self, selector: BinaryPlane, role: str, destinations: list[Plane]) -> Plane:
        """Check the binary plane that is a run's mask or choice. `role` names it in errors."""
        check_argument(
            isinstance(selector, BinaryPlane), f"a {role} must be a binary plane, not {selector}"
        )
        plane = _to_plane(selector)
        self._use_source(plane)
        check_argument(
            plane not in destinations, f"{plane} cannot be both the {role} and the output"
        )
        return plane

    def _resolve_initial_states(
        self, template: Dynamics, image: Operand, overrides: Any
    ) -> tuple[Source, ...]:
        """Return each layer's initial state: its entry in `overrides`, or else its default."""
        states = []
        layers = template.layers.values()
        for layer, state in zip(layers, _list_by_layer(template, overrides), strict=True):
            if state is None:
                default: Any = layer.initial_state
                check_argument(
                    default != SECOND_PICTURE, f"{template.name} also needs an image as its state"
                )
                state = image if default == PICTURE else default
            states.append(self._use_source(state, STATE_RANGE))
        return tuple(states)

    def _plan_run(self, run: RunTemplate, limit: int | None) -> RunTemplate:
        """Return `run` with its schedule and its precision."""
        with _name_template_in_errors(run.template):
            schedule = choose_schedule(run, limit, self._known_values)
            initial_bounds = [self._known_values.get_magnitude(source) for source in run.states]
            return choose_precision(replace(run, schedule=schedule), initial_bounds)

    def _preserve_bias_sources(self, run: RunTemplate) -> RunTemplate:
        """Append copies of the inputs that every step reads, if the states would overwrite them."""

        def preserve_source(source: Source, copy: Plane) -> Source:
            if source not in run.state_planes or source not in run.bias_sources:
                return source
            self._append_run(make_state_initialiser(source, self._use_destination(copy)))
            return copy

        preserved = replace(run, input=preserve_source(run.input, INPUT_STATE))
        if run.bias_map:
            source, gain = run.bias_map
            preserved = replace(preserved, bias_map=(preserve_source(source, BIAS_STATE), gain))
        return preserved

    def _initialise_on_first_frame(self, run: RunTemplate) -> RunTemplate:
        """Append the first frame's state initialisation, and return `run` without it."""
        for plane in run.bias_sources:
            check_argument(
                plane not in run.state_planes, f"{plane} cannot both persist and be an input"
            )
        # Copy from the state planes first, before another copy overwrites them.
        copies = sorted(
            zip(run.states, run.state_planes, strict=True), key=lambda pair: pair[0] not in LAYERS
        )
        with self.first_frame():
            for source, state_plane in copies:
                if source != state_plane:
                    self._append_run(make_state_initialiser(source, state_plane))
        return replace(run, states=run.state_planes)

    def _append_run(self, run: RunTemplate) -> None:
        """Append `run`. It is compiled here, so that an error is raised where it was caused."""
        with _name_template_in_errors(run.template):
            lower_to_passes(run)
        self.operations.append(run)

    def _append_branch(self, condition: Condition) -> int:
        """Append a forward branch on `condition`, and return its index for `_resolve_jump`."""
        self.logic(condition.expression)
        self.operations.append(Branch(_UNRESOLVED_TARGET, condition.threshold, condition.if_above))
        return len(self.operations) - 1

    def _resolve_jump(self, index: int) -> None:
        """Set the target of the jump at `index` to the next operation that is appended."""
        jump = self.operations[index]
        assert isinstance(jump, Branch | Jump | BranchIfNotFirstFrame)
        self.operations[index] = replace(jump, target=len(self.operations))
