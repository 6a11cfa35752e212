"""Recognition over Ethernet, through the pins of the whole simulated camera."""

import json
import subprocess
import sys

import numpy as np
import pytest

from striate import Gallery, Striate
from striate.benchmarks.ethernet import TARGET_RATE, time_recognitions
from striate.images.camera import photograph_object
from striate.images.io import fit_image
from striate.images.objects import OBJECTS, draw_object
from striate_host.bus import HardwareTimeout
from striate_host.udp_transport import parse_udp_address
from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.camera.faults import Fault
from striate_model.camera.recogniser import RECOGNISER_BUILD
from striate_sim.camera.link_board import open_link_board
from striate_sim.camera.network import Impairments, SimulatedNetwork
from support.frames import RED, make_camera_image


def test_recognitions_equal_the_model_at_the_target_rate_and_despite_faults():
    random = np.random.default_rng(1)
    gallery = Gallery()
    images = []
    for label in ("house", "fish"):
        Striate("model").enroll(gallery, make_camera_image(label), label)
        sprite = draw_object(OBJECTS[label])
        images.append(fit_image(photograph_object(sprite, RED, random, (40, 0.6, (5, -8)), 256)))
    assert images[1].colour_frame.luma.shape == (256, 256)
    impairments = Impairments(loss=0.03, duplication=0.05, reordering=0.05, corruption=0.02)
    network = SimulatedNetwork(open_link_board(), impairments)

    def generate_images():
        yield images[0]
        network.impairments = Impairments()
        yield images[1]

    _, cycles = time_recognitions(network, gallery, generate_images())
    assert SYSTEM_HZ / cycles >= TARGET_RATE


def test_served_camera_is_a_backend_and_has_a_console(striate):
    command = [sys.executable, "-m", "striate", "serve", "--config", "camera", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            backend_name = json.loads(server.stdout.readline())["backend"]
            host, _ = parse_udp_address(backend_name.removeprefix("udp:"))
            assert host == "127.0.0.1"
            assert striate("watch --count 1", backend=backend_name)[0]["code"] == Fault.NO_IMAGE
            backend = Striate(backend_name).backend
            assert backend.firmware.build == RECOGNISER_BUILD
        finally:
            server.terminate()
    with pytest.raises(HardwareTimeout, match=backend_name):
        backend.bus.read(0, 1)
