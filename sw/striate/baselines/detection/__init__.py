"""Detectors in OpenCV. Each is constructed from a gallery, and searches a whole grey image."""

from collections.abc import Callable, Iterator, Sequence

from striate_model.fixed import Frame

from ...detection.result import DetectedObject
from ...recognition.gallery import Gallery
from .contours import ContourDetector
from .features import FEATURE_SETTINGS, FeatureDetector
from .object_model import ObjectModel, make_object_models

Detector = Callable[[Frame], list[DetectedObject]]


def _create_detector(name: str, models: Sequence[ObjectModel]) -> Detector:
    if name in FEATURE_SETTINGS:
        return FeatureDetector(FEATURE_SETTINGS[name], models)
    return ContourDetector(models)


def create_detectors(gallery: Gallery) -> Iterator[tuple[str, Detector]]:
    """Yield each baseline's name and its detector."""
    models = make_object_models(gallery)
    for name in (*FEATURE_SETTINGS, "contours"):
        yield name, _create_detector(name, models)
