"""Describes and parses the JSON objects that the camera's firmware prints."""

from typing import Any

from striate_model.detection.geometry import ANGLE_BITS, POSITION_FRACTION, Pose, encode_logarithm
from striate_model.detection.result import SCORE_FRACTION, SceneObject


def _parse_object(fields: dict[str, Any]) -> SceneObject:
    """The detector's pixel is two of the sensor's, and its origin is the corner of the first."""
    x, y = (round((value + 0.5) / 2 * 2**POSITION_FRACTION) for value in fields["centre"])
    angle = round(-(fields["rotation"] or 0) / 360 * 2**ANGLE_BITS) % 2**ANGLE_BITS
    pose = Pose(x, y, angle, encode_logarithm(fields["radius"] / 2))
    return SceneObject(fields["entry"], pose, round((fields["score"] or 0) * 2**SCORE_FRACTION))


def parse_objects(fields: dict[str, Any]) -> list[SceneObject]:
    """Return the exact values that the detector computed for a result's `objects`."""
    return [_parse_object(object_fields) for object_fields in fields["objects"]]


def _format_position(fields: dict[str, Any]) -> str:
    x, y = fields["centre"]
    return f"at ({x:.0f}, {y:.0f})"


def _format_pose(fields: dict[str, Any]) -> str:
    rotation = f"{fields['rotation']:.1f}\N{DEGREE SIGN}"
    return f"{rotation} x{fields['scale']:.2f} {_format_position(fields)}"


def _describe_object(fields: dict[str, Any]) -> str:
    if fields["label"] is None:
        return f"unknown {_format_position(fields)}"
    return f"{fields['label']}  score {fields['score']:.3f}  {_format_pose(fields)}"


def describe_objects(fields: dict[str, Any]) -> list[str]:
    """Return a line for each of a message's `objects`, if it has any."""
    return [_describe_object(object_fields) for object_fields in fields.get("objects", ())]


def _describe_scene(fields: dict[str, Any]) -> str:
    count = len(fields["objects"])
    summary = f"{count} object{'s' * (count != 1)}"
    return summary if fields["label"] is None else f"{summary}; {_describe_result(fields)}"


def _describe_result(fields: dict[str, Any]) -> str:
    if fields["kind"] == "blank":
        return "no label (empty frame)"
    if fields["entry"] is None:
        return "no label (the gallery is empty)"
    if fields["label"] is None:
        return f"no label (match {fields['match']:.3f} is below {fields['least_match']:.3f})"
    return f"{fields['label']}  match {fields['match']:.3f}  {_format_pose(fields)}"


def describe_message(fields: dict[str, Any]) -> str:
    """Return one line of text for a result, an event or a fault."""
    match fields:
        case {"error": message, "code": code}:
            return f"fault {code}: {message}"
        case {"event": "ready", "entries": entry_count, "templates": template_count}:
            return f"ready, with {entry_count:,} entries and {template_count:,} templates"
        case {"event": "ready", "entries": entry_count}:
            return f"ready, with {entry_count:,} entries"
        case {"event": "enrolled", "label": label}:
            return f"enrolled as {label}"
        case {"event": event, "reason": reason}:
            return f"{event}: {reason}"
        case {"objects": _}:
            return _describe_scene(fields)
    return _describe_result(fields)
