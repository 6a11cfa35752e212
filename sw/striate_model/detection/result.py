"""The detector's result for one object."""

from typing import NamedTuple

from .geometry import Pose

SCORE_FRACTION = 8
MAX_OBJECTS = 64


class SceneObject(NamedTuple):
    template_index: int | None
    """None for a separate object that matches no template. Its angle and its score are then 0."""
    pose: Pose
    score: int
