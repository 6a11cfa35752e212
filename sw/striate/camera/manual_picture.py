"""Draws the manual's picture of the camera's display, from a simulation of the whole board."""

import sys
from pathlib import Path

from PIL import Image

from striate_sim.camera.board import SimulatedCamera
from striate_sim.camera.sensor import convert_to_yuyv
from striate_sim.camera.session import CameraSession

from ..api import Striate
from ..detection.templates import load_templates
from ..images.scenes import generate_scene
from ..images.sprites import UNKNOWN_LABELS, draw_gallery_image
from ..recognition.gallery import Gallery
from ..report.drawing import save_png
from .flash_image import build_flash_image, label_templates
from .sensor_image import load_sensor_image

_LABELS = ("spanner", "hammer", "hook", "bracket", "card-1", "token-1")
_SEED = 1


def draw_picture() -> Image.Image:
    gallery = Gallery()
    for label in _LABELS:
        Striate("model").enroll(gallery, draw_gallery_image(label), label)
    templates = label_templates(gallery, load_templates(gallery))
    scene = generate_scene(_SEED, "lit", [*_LABELS, UNKNOWN_LABELS[0]], scale_range=(0.8, 1.1))
    session = CameraSession(SimulatedCamera(build_flash_image(gallery, templates=templates)))
    session.wait_until_ready()
    (result,) = session.show_frames([convert_to_yuyv(load_sensor_image(scene.image))])
    return Image.fromarray(result.picture)


if __name__ == "__main__":
    save_png(Path(sys.argv[1]), draw_picture())
