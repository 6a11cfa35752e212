"""Builds with `low_area` under Verilator, against the integer model."""

from dataclasses import replace

import numpy as np
import pytest

from striate import Gallery, InputError, Striate
from striate.backends.hardware import HardwareBackend
from striate.images.objects import OBJECTS
from striate.verification.selftest import run_checks
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from striate_sim.scoreboard import check_execution_result
from striate_sim.stimuli import make_moving_dot_job, make_network_job, make_template_job
from support import frames

MODEL = Striate("model")
MULTI_PASS_BUILD = replace(CONFIGS["tiny"], size=32, sum_cells=1024, low_area=1)


def create_backend(build):
    return HardwareBackend(lambda: SimBus(build, seed=5))


def run_job(backend, program, inputs):
    """Run `program` on `backend`, compare the result with the model's, and return it."""
    return check_execution_result(backend.run_program(program, inputs), program, inputs)


@pytest.fixture(scope="module")
def small_backend():
    return create_backend(CONFIGS["small"])


@pytest.mark.parametrize("parameters", [{"size": 128}, {"robust": 0}])
def test_low_area_pathway_must_be_the_full_size_recogniser(parameters):
    with pytest.raises(InputError, match="low_area=1 with the pathway needs robust=1 and size=256"):
        replace(CONFIGS["small"], **parameters)


@pytest.mark.slow
def test_small_passes_the_selftest(small_backend):
    checks = list(run_checks(Striate(small_backend)))
    assert {check.stage: check.mismatches for check in checks if check.mismatches} == {}
    assert "decision" in {check.stage for check in checks}
    assert any(check.template for check in checks)


@pytest.mark.slow
def test_small_enrols_and_recognises_as_the_model_does(small_backend):
    hardware = Striate(small_backend)
    gallery = Gallery()
    # The gallery is larger than the hardware's capacity.
    for angle in range(0, 360, 90):
        for name in OBJECTS:
            enroller = MODEL if angle else hardware
            enroller.enroll(gallery, frames.make_camera_image(name, pose=(angle, 1, (0, 0))), name)
    assert len(gallery) > CONFIGS["small"].entries

    for name, pose in (("boat", (130, 0.5, (30, -10))), ("key", (290, 0.8, (-20, 0)))):
        query = frames.make_camera_image(name, pose=pose)
        result = hardware.recognize(gallery, query)
        assert result.label == name
        assert replace(result, cycles=None) == MODEL.recognize(gallery, query)


@pytest.mark.slow
def test_random_templates_on_small_equal_the_model(small_backend):
    random = np.random.default_rng(0)
    shapes = [(1, 1), (7, 2), (2, 256), (256, 3), *random.integers(1, 40, (40, 2)).tolist()]
    for shape in shapes:
        run_job(small_backend, *make_template_job(random, shape, max_steps=20))


@pytest.mark.slow
@pytest.mark.parametrize("tap_index", range(9))
def test_rows_far_from_a_moving_dot_are_skipped(small_backend, tap_index):
    shape = (90, 64)
    program, inputs = make_moving_dot_job(tap_index, shape, (45, 32), 25, boundary="zeroflux")
    result = run_job(small_backend, program, inputs)
    full_pass_cycles = shape[0] * shape[1] // CONFIGS["small"].lanes
    assert tap_index == 4 or result.cycles < result.steps * full_pass_cycles / 2


@pytest.mark.slow
def test_steps_of_several_passes_equal_the_model():
    backend = create_backend(MULTI_PASS_BUILD)
    random = np.random.default_rng(0)
    for shape in random.integers(1, [9, 16], (60, 2)).tolist():
        run_job(backend, *make_network_job(random, shape, MULTI_PASS_BUILD, max_steps=5))
        run_job(backend, *make_template_job(random, shape, max_steps=12, may_carry=True))
    for tap_index in range(25):
        for boundary in ("periodic", "zeroflux"):
            job = make_moving_dot_job(tap_index, (21, 13), (10, 1), 9, 5, boundary=boundary)
            run_job(backend, *job)
