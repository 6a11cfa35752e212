"""What the baseline detectors share: the enrolled objects, and the verification of a pose.

A point is a complex number x + iy, from the middle of the first pixel. A pose maps a model's point
p, which is relative to its centroid, to `centre + similarity * p`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from striate_model.fixed import Frame
from striate_model.kernels import Complexes
from striate_model.recognition.frame import CELL_SIZE

from ...detection.result import DetectedObject
from ...detection.segmentation import segment_entry
from ...recognition.entry import Entry
from ...recognition.gallery import Gallery

_MARGIN = 24
_CANNY_THRESHOLDS = (20, 50)
_EDGE_POINT_COUNT = 160
_GRADIENT_SOFTENING = 16
"""The Sobel magnitude at which an edge has half of its weight."""
_MIN_SEPARATION = 0.7
"""The minimum distance between two detections, in units of the larger RMS radius."""


@dataclass(frozen=True, eq=False)
class ObjectModel:
    label: str
    image: Frame
    coverage: Any
    """The fraction of each pixel of `image` that the object covers."""
    centre: complex
    radius: float
    zoom: float
    """Pixels of `image` per pixel of the enrolled source image."""
    edge_points: Complexes
    edge_orientations: Complexes
    """The gradient's direction at each edge point, with its angle doubled to ignore polarity."""

    def render_image(self, background: int) -> Frame:
        pixels = self.image * self.coverage + background * (1 - self.coverage)
        return np.asarray(np.rint(pixels), np.uint8)


class Hypothesis(NamedTuple):
    score: float
    model_index: int
    centre: complex
    similarity: complex


def measure_mask(mask: Any) -> tuple[complex, float]:
    """Return the centroid and the RMS radius of a mask that is not empty."""
    moments = cv2.moments(mask)
    centre = complex(moments["m10"], moments["m01"]) / moments["m00"]
    return centre, float(np.sqrt((moments["mu20"] + moments["mu02"]) / moments["m00"]))


def compute_gradients(image: Frame) -> Any:
    """Return the Sobel gradients (x, y) of a slightly blurred image, as two int16 channels."""
    return cv2.merge(cv2.spatialGradient(cv2.GaussianBlur(image, (5, 5), 1.2)))


def find_edges(gradients: Any, low_threshold: float, high_threshold: float) -> Any:
    along_x, along_y = cv2.split(gradients)
    return cv2.Canny(along_x, along_y, low_threshold, high_threshold)


def _make_object_model(entry: Entry, fit: str) -> ObjectModel:
    image = entry.colour_frame.luma
    segmentation = segment_entry(entry, fit)
    mask, interior = (
        cells.repeat(CELL_SIZE, 0).repeat(CELL_SIZE, 1)
        for cells in (segmentation.mask, segmentation.interior)
    )
    if not mask.all():  # Refine the rim, whose cells are larger than a pixel.
        contrast = abs(image - np.median(image[~mask]))
        is_near = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3))) > 0
        local_contrast = cv2.dilate(contrast, np.ones((5, 5)))
        mask = interior | is_near & (contrast >= local_contrast / 2)

    image = np.pad(image, _MARGIN, "edge")
    coverage = np.pad(mask.astype(np.float32), _MARGIN)
    centre, radius = measure_mask(coverage)
    gradients = compute_gradients(image)
    is_near = cv2.dilate(coverage, np.ones((3, 3))) > 0
    rows, columns = np.nonzero(is_near & (find_edges(gradients, *_CANNY_THRESHOLDS) > 0))
    indices = np.linspace(0, len(rows), min(_EDGE_POINT_COUNT, len(rows)), False).astype(int)
    rows, columns = rows[indices], columns[indices]
    directions = gradients[rows, columns] @ np.array([1, 1j])
    return ObjectModel(
        entry.label,
        image,
        coverage,
        centre,
        radius,
        entry.zoom,
        columns + 1j * rows - centre,
        np.exp(2j * np.angle(directions)),
    )


def make_object_models(gallery: Gallery) -> list[ObjectModel]:
    return [_make_object_model(entry, gallery.fit) for entry in gallery.entries]


def score_pose(gradients: Any, model: ObjectModel, centre: complex, similarity: complex) -> float:
    """Return the mean agreement, from -1 to 1, of the image's and the model's edge directions."""
    if not len(model.edge_points):
        return 0
    points = (centre + similarity * model.edge_points).astype(np.complex64)
    positions = points.view(np.float32).reshape(1, -1, 2)
    samples = cv2.remap(gradients, positions, None, cv2.INTER_NEAREST)
    values = samples.astype(np.float32).view(np.complex64).ravel()
    orientations = values**2 / (abs(values) ** 2 + _GRADIENT_SOFTENING**2)
    rotation = (similarity / abs(similarity)) ** 2
    return float((np.vdot(model.edge_orientations, orientations) / rotation).real) / len(points)


def select_objects(
    hypotheses: Iterable[Hypothesis], models: Sequence[ObjectModel]
) -> list[DetectedObject]:
    """Return the hypotheses by descending score, without those that are near a better one."""
    objects: list[DetectedObject] = []
    for score, index, centre, similarity in sorted(hypotheses, key=lambda item: -item.score):
        model = models[index]
        radius = abs(similarity) * model.radius
        if all(
            abs(complex(*other.centre) - centre) > _MIN_SEPARATION * max(radius, other.radius)
            for other in objects
        ):
            rotation = float(-np.angle(similarity, deg=True) % 360)
            scale = abs(similarity) * model.zoom
            position = (centre.real, centre.imag)
            objects.append(
                DetectedObject(model.label, position, radius, rotation, scale, score, index)
            )
    return objects
