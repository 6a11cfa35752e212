"""The ground truth of a scene, and its JSON file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from striate_model.errors import InputError
from striate_model.validation import check_argument, to_finite_float

from ..filesystem import read_text


@dataclass(frozen=True)
class Annotation:
    """One object's true label and pose, in the units of `DetectedObject`."""

    label: str | None
    """None for an object that is not enrolled."""
    centre: tuple[float, float]
    radius: float
    rotation: float | None = None
    """None if it is not known."""
    scale: float | None = None
    """None if it is not known."""

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "centre": self.centre,
            "radius": self.radius,
            "rotation": self.rotation,
            "scale": self.scale,
        }


def _parse_positive(name: str, value: Any) -> float:
    number = to_finite_float(name, value)
    check_argument(number > 0, f"{name} must be above 0, not {value}")
    return number


def _parse_annotation(fields: Any) -> Annotation:
    check_argument(isinstance(fields, dict), f"must be a JSON object, not {fields!r}")
    for key in ("label", "centre", "radius"):
        check_argument(key in fields, f"has no key {key!r}; its keys are {list(fields)}")
    label, centre = fields["label"], fields["centre"]
    rotation, scale = fields.get("rotation"), fields.get("scale")
    check_argument(
        label is None or (isinstance(label, str) and label),
        f"label must be a non-empty string or null, not {label!r}",
    )
    check_argument(
        isinstance(centre, list) and len(centre) == 2, f"centre must be [x, y], not {centre!r}"
    )
    return Annotation(
        label,
        (to_finite_float("centre's x", centre[0]), to_finite_float("centre's y", centre[1])),
        _parse_positive("radius", fields["radius"]),
        None if rotation is None else to_finite_float("rotation", rotation),
        None if scale is None else _parse_positive("scale", scale),
    )


def _make_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} has two values, {fields[key]!r} and {value!r}")
    return fields


def read_annotations(path: Path) -> list[Annotation]:
    """Read a JSON list of objects. Raises InputError, which names the first invalid object."""
    text = read_text(path)
    try:
        items = json.loads(text, object_pairs_hook=_make_unique_dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    check_argument(isinstance(items, list), f"{path}: must be a JSON list with an item per object")
    annotations = []
    for index, fields in enumerate(items):
        try:
            annotations.append(_parse_annotation(fields))
        except InputError as error:
            raise InputError(f"{path}, object {index}: {error}") from None
    return annotations
