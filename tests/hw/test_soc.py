"""The whole SoC, with the paper's pathway, under Verilator, from random RAM contents."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate_host.bus import HardwareTimeout
from striate_host.firmware import Firmware
from striate_host.processor import Processor
from striate_model import registers
from striate_model.kernels import Gabor
from striate_model.settings import CONFIGS, PRESETS, STANDALONE_STAGES, FigureRules, Settings, Stage
from striate_sim.bus import SimBus
from striate_sim.scoreboard import check_pathway
from striate_sim.stimuli import make_box_frame
from support import frames
from support.builds import SMALL
from support.marks import mark_slow_except

ROBUST = replace(PRESETS["robust"], orientations=36)


def boot_firmware(build, settings=ROBUST):
    return Firmware(Processor(SimBus(build, seed=7)), settings)


@pytest.fixture(scope="module")
def paper_firmware():
    return boot_firmware(CONFIGS["paper"])


@pytest.fixture(scope="module")
def small_firmware():
    return boot_firmware(SMALL)


@pytest.mark.parametrize("name", mark_slow_except(frames.make_image_suite(32), "object", "noise"))
def test_every_stage_at_full_size(paper_firmware, name):
    paper_firmware.configure(ROBUST)
    check_pathway(paper_firmware, frames.make_image_suite()[name])


@pytest.mark.parametrize("name", mark_slow_except(["object", "white", "checkerboard"], "white"))
def test_paper_preset_at_full_size(paper_firmware, name):
    paper_firmware.configure(PRESETS["paper"])
    check_pathway(
        paper_firmware,
        frames.make_image_suite()[name],
        [Stage.SPECTRUM, Stage.TEMPLATE, Stage.OVERLAPS],
    )


def test_standalone_filters_at_full_size(paper_firmware):
    paper_firmware.configure(ROBUST)
    check_pathway(paper_firmware, frames.make_noise_image(), STANDALONE_STAGES, standalone=True)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_stage_on_small_frames_in_sequence(small_firmware, preset):
    small_firmware.configure(PRESETS[preset])
    for frame in frames.make_image_suite(32).values():
        check_pathway(small_firmware, frame)
        check_pathway(small_firmware, frame, STANDALONE_STAGES, standalone=True)


@given(
    seed=st.integers(0, 2**32),
    settings=st.builds(
        Settings,
        rules=st.builds(
            FigureRules,
            contrast=st.integers(0, 60),
            contrast_shift=st.integers(1, 7),
            plain=st.floats(0, 1),
            ink_shift=st.integers(0, 7),
            trim=st.sampled_from([1, 1.3125, 1.75, 3.75]),
            trims=st.integers(0, 7),
            reach=st.floats(0.25, 3.99),
        ),
        ring_power=st.floats(0, 2),
        root_spectrum=st.booleans(),
        gabor_kernel=st.sampled_from([Gabor(), Gabor(kappa=1.0), Gabor(omega=2.0)]),
        orientations=st.sampled_from([1, 2, 5, 18, 179, 180]),
    ),
)
def test_random_settings_on_random_boxes(small_firmware, seed, settings):
    small_firmware.configure(settings)
    check_pathway(small_firmware, make_box_frame(np.random.default_rng(seed), 32))


@pytest.mark.parametrize(
    ("stage", "orientations", "max_cycles"),
    [
        (Stage.OVERLAPS, ROBUST.orientations, 330_000),
        (Stage.TEMPLATE, ROBUST.orientations, 490_000),
        (Stage.TEMPLATE, 180, 1_700_000),
    ],
)
def test_cycle_budget(paper_firmware, stage, orientations, max_cycles):
    paper_firmware.configure(replace(ROBUST, orientations=orientations))
    check_pathway(paper_firmware, frames.make_object_image(), [stage])
    figure_cycles, spectrum_cycles, total_cycles = (
        paper_firmware.cpu.load_word(counter.address)
        for counter in (registers.FIGURE_CYCLES, registers.SPECTRUM_CYCLES, registers.CYCLES)
    )
    assert 0 < figure_cycles < spectrum_cycles < total_cycles <= max_cycles


def run_filter(firmware, frame, stage):
    firmware.load_frame(frame)
    firmware.run(stage, alone=True)
    return firmware.output().values


@pytest.mark.parametrize("stage", [Stage.LOG, Stage.TEMPLATE])
def test_filters_wrap_around_from_360_to_0_degrees(small_firmware, stage):
    small_firmware.configure(ROBUST)
    frame = frames.make_noise_image(32)
    rotated_response = run_filter(small_firmware, np.roll(frame, 13, 1), stage)
    assert np.array_equal(
        rotated_response, np.roll(run_filter(small_firmware, frame, stage), 13, 1)
    )


def test_the_gabor_kernel_has_one_size_at_every_orientation(small_firmware):
    small_firmware.configure(replace(ROBUST, orientations=180))
    response = run_filter(small_firmware, frames.make_dot_image(16, 16, 32), Stage.TEMPLATE)
    responses_at_radius_5 = [
        response[16 + y, 16 + x] for y, x in ((0, 5), (3, 4), (4, -3), (-5, 0))
    ]
    assert min(responses_at_radius_5) > 0.9 * max(responses_at_radius_5) > 0


def test_abort_at_any_point_does_not_affect_the_next_job():
    bus = SimBus(SMALL, seed=3)
    firmware = Firmware(Processor(bus), ROBUST)
    check_pathway(firmware, frames.make_object_image(size=32), [Stage.OVERLAPS])
    total_cycles = firmware.run(Stage.OVERLAPS)
    for cycles in [
        *range(0, total_cycles - 20, 97),
        *range(total_cycles - 200, total_cycles - 10, 7),
    ]:
        firmware.cpu.store_word(registers.START.address, 1)
        assert not bus.wait_for_interrupt(cycles)
        firmware.cpu.store_word(registers.ABORT.address, 1)
        assert firmware.cpu.load_word(registers.STATUS.address) == 0
        check_pathway(firmware, frames.make_object_image(size=32), [Stage.OVERLAPS])


def test_a_timeout_names_the_job_and_the_next_job_succeeds():
    firmware = boot_firmware(SMALL)
    firmware.cpu.store_word(registers.IRQ_ENABLE.address, 0)
    with pytest.raises(HardwareTimeout, match="waiting for the end of the spectrum stage"):
        firmware.run(Stage.SPECTRUM)
    firmware.cpu.store_word(registers.IRQ_ENABLE.address, 1)
    check_pathway(firmware, frames.make_noise_image(32))


def test_an_empty_memory_still_ends_its_job():
    firmware = boot_firmware(SMALL)
    firmware.run(Stage.OVERLAPS)
    assert firmware.read_search_result().overlaps.size == 0
