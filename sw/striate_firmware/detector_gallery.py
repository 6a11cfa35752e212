"""The detector's templates, in the layout that the firmware and the RTL read from SDRAM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from striate_model.detection.matcher import pack_anchors
from striate_model.detection.scoring import Shape, measure_shape
from striate_model.detection.template import (
    SIZE_COUNT,
    AnchorTable,
    ProposalKind,
    Template,
    TemplateTable,
)

TEMPLATE = np.dtype(
    [
        ("points", "<u4"),
        ("area_points", "<u4"),
        ("area_point_count", "<u4"),
        ("min_log_radius", "<i4"),
        *((name, "<i4") for name in Shape._fields),
    ]
)
"""`points` is the address of a verification's words for each size, one after the other."""
ANCHOR_POSE = np.dtype(
    [(name, "<i2") for name in ("template_index", "log_radius", "log_distance", "angle")]
)
ANCHOR_TABLE = np.dtype([("words", "<u4"), ("poses", "<u4"), ("count", "<u4")])
"""`words` is the address that the matcher reads, and `poses` that of each anchor's ANCHOR_POSE."""
DETECTOR_GALLERY = np.dtype(
    [("templates", "<u4"), ("anchor_tables", ANCHOR_TABLE, len(ProposalKind))]
)


def _pack_anchor_poses(table: AnchorTable) -> np.ndarray:
    poses = np.zeros(len(table.anchors), ANCHOR_POSE)
    poses["template_index"] = table.template_indices
    for name in ("log_radius", "log_distance", "angle"):
        poses[name] = table.anchors[name]
    return poses


def pack_detector_gallery(templates: Sequence[Template], address: int) -> bytes:
    """Return the bytes to load at `address`: a DETECTOR_GALLERY, and the arrays that it locates."""
    data = bytearray()

    def append_array(array: np.ndarray) -> int:
        array_address = address + DETECTOR_GALLERY.itemsize + len(data)
        data.extend((array if array.dtype.names else array.astype("<u4")).tobytes())
        return array_address

    rows = [
        (
            append_array(np.hstack([template.edges.reshape(SIZE_COUNT, -1), template.interiors])),
            append_array(template.area_points),
            len(template.area_points),
            template.min_log_radius,
            *measure_shape(template),
        )
        for template in templates
    ]
    gallery: Any = np.zeros((), DETECTOR_GALLERY)
    gallery["templates"] = append_array(np.array(rows, TEMPLATE))
    for kind, table in enumerate(TemplateTable.from_templates(templates).anchor_tables):
        gallery["anchor_tables"][kind] = (
            append_array(pack_anchors(table.headers, table.descriptors)),
            append_array(_pack_anchor_poses(table)),
            len(table.anchors),
        )
    return bytes(gallery.tobytes() + data)
