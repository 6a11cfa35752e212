"""Overrides of the hardware's parameters, as `--set NAME=VALUE` gives them."""

import re
from collections.abc import Iterable, Sequence

from striate_model.settings import Build
from striate_model.validation import check_argument

type Assignments = Iterable[tuple[str, str]]
"""Pairs of a parameter's name and the text of its value. The last pair for a name applies."""

BUILD_PARAMETERS = tuple(
    name for name, value in Build().to_fields().items() if not isinstance(value, bool)
)


def parse_integer_assignments(assignments: Assignments, names: Sequence[str]) -> dict[str, int]:
    """Return the values by name. Each must be a decimal integer for one of `names`."""
    values = {}
    for name, text in assignments:
        check_argument(
            name in names and re.fullmatch(r"[0-9]{1,18}", text),
            f"--set {name}={text}: expected an integer for one of {', '.join(names)}",
        )
        values[name] = int(text)
    return values


def override_build(
    build: Build, assignments: Assignments, names: Sequence[str] = BUILD_PARAMETERS
) -> Build:
    """Return `build` with `assignments` applied. A smaller `size` also limits `sum_cells`."""
    overrides = parse_integer_assignments(assignments, names)
    cell_count = overrides.get("size", build.size) ** 2
    overrides.setdefault("sum_cells", min(build.sum_cells, cell_count))
    return Build.from_fields(build.to_fields() | overrides)
