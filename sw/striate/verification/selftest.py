"""Checking a backend against the golden model, on generated inputs."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from striate_model.cnn.template import Template
from striate_model.fixed import Frame
from striate_model.recognition.frame import ColourFrame

from ..api import Striate
from ..backends.simulator import get_backend_build
from ..cnn.previews import draw_shapes
from ..images.camera import photograph_object
from ..images.io import FRAME_SIZE, fit_image
from ..images.objects import OBJECTS, draw_object, warp_image
from ..recognition.engines import Query
from .compare import StageCheck, compare_pathway, compare_program, compare_recogniser

MIN_DB = 40
"""The minimum signal-to-error ratio against the float reference."""
MIN_RECOGNISER_DB = 15
"""The minimum for the stages of the `robust` recogniser, whose gradients have only four bits."""
_BLUR_5X5 = Template(np.full((5, 5), 0.04), time=1, name="wide blur")
_OBJECT_POSE = (30, 0.8, (20, -15))
_OBJECT_COLOUR = (200, 90, 60)


def get_min_db(check: StageCheck, checks: list[StageCheck]) -> int:
    """Return the minimum `db` for `check`, which is one of a self-test's `checks`."""
    is_robust = any(other.stage == "decision" for other in checks)
    return MIN_RECOGNISER_DB if is_robust and check.stage != "cnn" else MIN_DB


def _make_colour_frame(sprite: Frame, size: int) -> ColourFrame:
    """Return a camera image of `sprite`, subsampled for hardware whose frame size is `size`."""
    photo = photograph_object(sprite, _OBJECT_COLOUR, np.random.default_rng(0), _OBJECT_POSE)
    frame = fit_image(photo).colour_frame
    assert frame.chroma is not None
    stride = FRAME_SIZE // size
    return ColourFrame(frame.luma[::stride, ::stride], frame.chroma[::stride, ::stride])


def run_checks(striate: Striate) -> Iterator[StageCheck]:
    """Check the pathway's stages, then templates and programs, as far as the hardware has them."""
    backend = striate.backend
    build = get_backend_build(backend)
    sprite = draw_object(OBJECTS["house"])
    warped = Image.fromarray(warp_image(sprite, *_OBJECT_POSE))
    frame = np.array(warped.resize((build.size, build.size)))
    if build.robust and striate.settings.find_figure:
        query = Query(_make_colour_frame(sprite, build.size), striate.settings)
        yield from compare_recogniser(backend, query)
    elif build.pathway:
        yield from compare_pathway(backend, frame, striate.settings)
    if build.cnn:
        shapes = draw_shapes()[: build.size - 1, : build.size - 3]
        yield striate.compare_cnn("diffusion", frame, boundary="periodic")
        yield striate.compare_cnn("grey_edge", frame[1:, 3:])
        yield striate.compare_cnn("hole_fill", shapes, cell="full-range")
        for name in ("skeletonise", "retina"):
            yield compare_program(backend, name, shapes)
    if build.radius > 1:
        yield striate.compare_cnn(_BLUR_5X5, shapes, boundary="periodic")
    if build.functions:
        yield striate.compare_cnn("wave", shapes[:30, :30], time=2, function="sigmoid")
