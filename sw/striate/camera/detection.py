"""The detector of the simulated camera, which is the `sim` backend of `striate detect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from striate_model.camera.frame_buffer import FRAME_HEIGHT, FRAME_WIDTH
from striate_model.detection.result import SceneObject
from striate_model.detection.template import Template
from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_model.recognition.frame import NEUTRAL_CHROMA
from striate_model.validation import check_argument
from striate_sim.camera.board import Devices, SimulatedCamera
from striate_sim.camera.session import CameraSession
from striate_tools.external import ZIG, ToolError, find_tool

from ..recognition.gallery import Gallery
from .flash_image import LabelledTemplate, build_flash_image
from .messages import parse_objects


class SimulatedDetector:
    """A camera that has booted with `templates`, and with no entries for its recogniser.

    The display and the capture share the SDRAM with the detector, as they do on a board.
    `library_path` is as in SimulatedCamera.
    """

    def __init__(self, templates: Sequence[Template], library_path: Path | None = None) -> None:
        check_argument(templates, "templates must not be empty")
        try:
            find_tool(ZIG)
        except ToolError as error:
            raise ToolError(f"{error}; or detect with --backend model") from None
        labelled_templates = [LabelledTemplate(template, "object", 1) for template in templates]
        try:
            image = build_flash_image(Gallery(), templates=labelled_templates)
        except InputError as error:
            raise InputError(
                f"the simulated camera cannot hold {len(templates):,} templates: "
                "remove entries, or detect with --backend model"
            ) from error
        board = SimulatedCamera(image, Devices(has_monitor=False), library_path)
        self._session = CameraSession(board)
        self._session.wait_until_ready()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        del self._session

    def detect_objects(self, luma: Frame) -> tuple[list[SceneObject], int]:
        """Return the objects in a 640x480 frame, and the firmware's `detection_cycles`."""
        expected_shape = (FRAME_HEIGHT, FRAME_WIDTH)
        check_argument(
            luma.shape == expected_shape and luma.dtype == np.uint8,
            f"luma must be a {expected_shape} uint8 array, not {luma.shape} {luma.dtype}",
        )
        yuyv_lines = np.stack([luma, np.full_like(luma, NEUTRAL_CHROMA)], 2)
        fields = self._session.trigger_frame(yuyv_lines).fields
        return parse_objects(fields), fields["detection_cycles"]
