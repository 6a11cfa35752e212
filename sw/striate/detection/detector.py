"""Searching images of any size for a gallery's objects."""

import cmath
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from striate_model.detection.geometry import ANGLE_BITS, LOG_FRACTION, POSITION_FRACTION
from striate_model.detection.result import SCORE_FRACTION, SceneObject
from striate_model.fixed import Frame
from striate_model.validation import check_argument
from striate_tools.executor import Executor

from ..recognition.entry import Entry
from ..recognition.gallery import Gallery
from .engines import Engine, FrameResult, create_engine, detect_on_workers, sum_cycles
from .frames import SourceImage
from .merging import make_sighting, merge_sightings
from .result import DetectedObject, Scene, list_vertices, make_disc_outline
from .templates import load_templates
from .tiling import Tile, TilePlan, list_tiles, plan_tiles, render_frames

_DETECTOR_PIXEL_SIZE = 2
"""In a frame's pixels."""


def _decode_radius(log_radius: int) -> float:
    """Return a radius in a frame's pixels."""
    return _DETECTOR_PIXEL_SIZE * math.exp2(log_radius / 2**LOG_FRACTION)


class SceneDetector:
    """The detector of one backend, for the entries that a gallery has at construction.

    `engine_name` is `sim`, `model` or `reference`. `executor` and `progress` are passed to
    `load_templates`.
    """

    def __init__(
        self,
        engine_name: str,
        gallery: Gallery,
        executor: Executor | None = None,
        progress: Callable[[list[Entry]], Iterable[Entry]] = iter,
    ) -> None:
        check_argument(gallery, "the gallery is empty")
        self.templates = load_templates(gallery, executor, progress)
        self.engine_name = engine_name
        self._fit = gallery.fit
        self._entries = list(gallery.entries)
        self._enrolled_radii = [
            template.radius / entry.zoom
            for template, entry in zip(self.templates, self._entries, strict=True)
        ]
        self._min_zoom = max(
            _decode_radius(template.min_log_radius) / radius
            for template, radius in zip(self.templates, self._enrolled_radii, strict=True)
        )

    def is_current(self, gallery: Gallery) -> bool:
        return (gallery.fit, gallery.entries) == (self._fit, self._entries)

    @cached_property
    def _engine(self) -> Engine:
        return create_engine(self.engine_name, self.templates)

    def search_images(
        self, sources: Iterable[SourceImage], executor: Executor
    ) -> Iterator[tuple[TilePlan, list[FrameResult]]]:
        """Yield each image's plan and its tiles' results. The workers share all images' tiles."""
        plans = deque[TilePlan]()

        def generate_frames() -> Iterator[Frame]:
            for source in sources:
                plans.append(plan_tiles(source.size, self._min_zoom))
                yield from render_frames(source, plans[-1])

        frames = generate_frames()
        if executor.serial:
            results: Iterator[FrameResult] = map(self._engine, frames)
        else:
            results = detect_on_workers(executor, self.engine_name, self.templates, frames)
        for first_result in results:
            plan = plans.popleft()
            yield plan, [first_result, *islice(results, len(list_tiles(plan)) - 1)]

    def detect_scenes(self, sources: Iterable[SourceImage], executor: Executor) -> Iterator[Scene]:
        """Yield each image's objects."""
        for plan, results in self.search_images(sources, executor):
            sightings = [
                make_sighting(self.convert_object(scene_object, tile), tile, index)
                for index, (tile, result) in enumerate(zip(list_tiles(plan), results, strict=True))
                for scene_object in result.objects
            ]
            objects = merge_sightings(filter(None, sightings))
            yield Scene(objects, sum_cycles(results), len(results), plan.is_undersampled)

    def convert_object(self, scene_object: SceneObject, tile: Tile) -> DetectedObject:
        """Convert an object from the detector's formats to the source image's pixels."""
        index, pose, score = scene_object
        position = _DETECTOR_PIXEL_SIZE * complex(pose.x, pose.y) / 2**POSITION_FRACTION
        centre = tile.origin + tile.step * position
        point = (centre.real, centre.imag)
        radius = abs(tile.step) * _decode_radius(pose.log_radius)
        if index is None:
            return DetectedObject(None, point, radius, outline=make_disc_outline(point, radius))
        angle = 2 * math.pi * pose.angle / 2**ANGLE_BITS + cmath.phase(tile.step)
        outline = self.templates[index].outline @ np.array([1, 1j])
        return DetectedObject(
            self._entries[index].label,
            point,
            radius,
            rotation=round(-math.degrees(angle), 6) % 360,
            scale=radius / self._enrolled_radii[index],
            score=score / 2**SCORE_FRACTION,
            entry=index,
            outline=list_vertices(centre + cmath.rect(radius, angle) * outline),
        )
