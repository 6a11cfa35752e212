"""Makes the detector's template from a gallery entry's frame. This runs on the host."""

import numpy as np

from ..recognition.frame import ColourFrame
from ..recognition.segmentation import Segmentation
from .anchors import select_anchors
from .cutout import cut_out_object
from .geometry import LOG_FRACTION, encode_logarithm
from .template import FIRST_SIZE_LOG_RADIUS, MIN_RADIUS, SIZE_COUNT, SIZE_LOG_STEP, Template
from .template_points import PointSelector

MIN_WIDTH = 4
"""In pixels of the half-size frame. A narrower object cannot be told from a line."""
OUTLINE_VERTEX_COUNT = 96


def build_template(frame: ColourFrame, segmentation: Segmentation) -> Template:
    cutout = cut_out_object(frame.luma, segmentation)
    log_radii = FIRST_SIZE_LOG_RADIUS + SIZE_LOG_STEP * np.arange(SIZE_COUNT)
    selectors = [PointSelector(cutout, radius) for radius in np.exp2(log_radii / 2**LOG_FRACTION)]
    finest = selectors[-1]
    return Template(
        centre=(cutout.centre.real - 0.5, cutout.centre.imag - 0.5),
        radius=cutout.radius,
        outline=finest.trace_outline(OUTLINE_VERTEX_COUNT),
        min_log_radius=encode_logarithm(max(MIN_RADIUS, MIN_WIDTH / finest.width)),
        edges=np.array([selector.select_edges() for selector in selectors]),
        interiors=np.array([selector.select_interior() for selector in selectors]),
        area_points=finest.select_area(),
        anchors=select_anchors(cutout),
    )
