"""The result of recognising one image."""

from dataclasses import dataclass, field
from typing import Any

from striate_model.fixed import Floats, Mask
from striate_model.settings import Kind

NEAREST_COUNT = 5
EMPTY_REASON = "empty frame: no object stands out from the background"


@dataclass(frozen=True)
class Neighbour:
    label: str
    score: float
    """The overlap of the signatures."""
    entry: int
    source: str
    match: float = 0
    """1 minus the verification distance; under `paper`, the correlation of the spectra."""

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "score": self.score,
            "entry": self.entry,
            "source": self.source,
            "match": self.match,
        }


@dataclass(frozen=True, eq=False)
class MaskOverlay:
    """The segmentation's cells, and the left, top, right and bottom edges that they span."""

    cells: Mask
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class Recognition:
    """The result for one image. Positions and lengths are in the source image's pixels."""

    label: str | None
    """None for an unknown object or an empty frame."""
    reason: str | None
    """Why there is no label."""
    score: float
    """The overlap with the nearest entry's signature; 1 for the same image."""
    threshold: float
    """The minimum accepted `score`; 0 where only `match` counts."""
    nearest: list[Neighbour]
    cycles: int | None
    """RTL clock cycles from start to interrupt, over all pages. The models have none."""
    overlaps: Floats = field(repr=False, compare=False)
    kind: Kind = Kind.FIGURE
    """PHOTO if the whole frame was used."""
    touches_edge: bool = False
    """Whether the object touches the image's edge, and so may be cut off."""
    match: float = 0
    """The nearest entry's `match`; 1 for the same image."""
    least_match: float = 0
    """The minimum accepted `match`; 0 where only `score` counts."""
    rotation: float | None = None
    """Degrees anticlockwise from the nearest entry's image. None without a label."""
    scale: float | None = None
    """The ratio of the object's size to its size in the entry's image. None without a label."""
    centre: tuple[float, float] | None = None
    """The object's centroid: x, then y, from the middle of the first pixel."""
    radius: float | None = None
    """The object's root-mean-square radius."""
    mask: MaskOverlay | None = field(default=None, repr=False, compare=False)
    """The segmentation that the backend used, if it found an object."""
    runner_up_margin: float = field(default=float("-inf"), repr=False, compare=False)
    """The `margin` of the nearest entry with another label, against that label's threshold."""
    refine_seconds: float = field(default=0, compare=False)
    """The host's time for refining the pose."""

    @property
    def margin(self) -> float:
        """The nearest entry's `match` or `score` minus its minimum; negative if it is rejected."""
        return self.match - self.least_match if self.least_match else self.score - self.threshold

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "reason": self.reason,
            "score": self.score,
            "threshold": self.threshold,
            "nearest": [neighbour.to_json() for neighbour in self.nearest],
            "cycles": self.cycles,
            "kind": self.kind.name.lower(),
            "touches_edge": self.touches_edge,
            "match": self.match,
            "least_match": self.least_match,
            "rotation": self.rotation,
            "scale": self.scale,
            "centre": self.centre,
            "radius": self.radius,
        }


def describe_rejection(result: Recognition) -> str:
    if result.least_match:
        comparison = (
            f"match, {result.match:.3f}, is below the {result.least_match:.3f} that it needs"
        )
    else:
        comparison = f"score, {result.score:.5f}, is below the threshold {result.threshold:.5f}"
    return f"stranger: the best {comparison}"
