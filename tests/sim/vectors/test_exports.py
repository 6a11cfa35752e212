"""Every export passes its own vectors in Icarus Verilog."""

import pytest

from striate.export.catalogue import EXPORTABLE_CORES, CoreKind
from striate.export.core import export_core
from striate.export.instance import create_instance
from striate_model import registers as regs
from striate_model.settings import CONFIGS, Kind
from striate_sim.vectors import generate_testbench_files
from striate_sim.vectors.icarus import run_testbench
from striate_sim.vectors.script import Opcode
from striate_tools.external import VERILATOR, run_tool

SMALL_VIDEO_FRAME = {"width": 12, "height": 8}
SMALL_OPTIONS = {
    "soc": {"config": "tiny", "parameters": {"size": 32, "sum_cells": 1024}},
    "cnn": {"config": "full", "parameters": {"size": 32, "lanes": 4}},
    "log_filter": {"parameters": SMALL_VIDEO_FRAME},
    "gabor": {"parameters": SMALL_VIDEO_FRAME | {"orientations": 2}},
    "log_polar": {"parameters": SMALL_VIDEO_FRAME | {"map_size": 32}},
    "cnn_stream": {"parameters": SMALL_VIDEO_FRAME | {"iterations": 2}},
    "front_end": {"parameters": {"size": 64}},
}
SMALL_STAGE_OPTIONS = {"parameters": {"size": 32}}
UNLINTED_CORES = ("soc", "gabor_stage")
"""These are the slowest to lint, and `cnn` and `compact_gabor` use the same constructs."""
NON_SOC_CORES = [name for name, core in EXPORTABLE_CORES.items() if core.kind is not CoreKind.SOC]


def check_export(core_name, directory, **options):
    export_core(core_name, directory, **options)
    module_name = f"striate_{core_name}"
    assert (directory / f"{module_name}.md").is_file()
    print(run_testbench(directory, module_name))


@pytest.mark.parametrize("core_name", EXPORTABLE_CORES)
def test_small_core_passes_vectors_and_lint(core_name, tmp_path):
    check_export(core_name, tmp_path, **SMALL_OPTIONS.get(core_name, SMALL_STAGE_OPTIONS))
    if core_name not in UNLINTED_CORES:
        run_tool(VERILATOR, ["--lint-only", f"striate_{core_name}.v"], tmp_path)


def test_filter_with_large_frames_passes_shortened_vectors(tmp_path):
    check_export("log_filter", tmp_path, parameters={"width": 40, "height": 1080})
    beat_count = len((tmp_path / "striate_log_filter_s_axis.hex").read_text().splitlines())
    assert beat_count < 40 * 40


@pytest.mark.slow
@pytest.mark.parametrize("config", CONFIGS)
def test_soc_configuration_passes_vectors(config, tmp_path):
    check_export("soc", tmp_path, config=config)


@pytest.mark.slow
@pytest.mark.parametrize("core_name", NON_SOC_CORES)
def test_default_core_passes_vectors(core_name, tmp_path):
    check_export(core_name, tmp_path)


def generate_files(core_name, **options):
    instance = create_instance(core_name, module_name="core", **options)
    return generate_testbench_files(
        core_name, instance.top, "core", instance.parameters, instance.settings
    )


def get_expected_words(**options):
    """Return the word that the SoC's vectors expect from each address that they read."""
    commands = generate_files("soc", **options)["core_commands.hex"]
    operands = [[int(word, 16) for word in line.split()[:3]] for line in commands.splitlines()]
    return {address: word for opcode, address, word in operands if opcode == Opcode.READ}


@pytest.mark.parametrize("entry_count", [1, 2])
def test_search_vectors_expect_object_to_match_last_entry(entry_count):
    parameters = {"size": 32, "entries": entry_count}
    expected_words = get_expected_words(config="paper", parameters=parameters)
    assert regs.FOUND.unpack_fields(expected_words[regs.FOUND.address])["kind"] == Kind.FIGURE
    assert expected_words[regs.WINNER.address] == entry_count - 1


def test_recognition_vectors_expect_second_entry_rotated_by_90_degrees():
    expected_words = get_expected_words(config="pathway")
    decision = regs.DECISION.unpack_fields(expected_words[regs.DECISION.address])
    pose = regs.DECISION_POSE.unpack_fields(expected_words[regs.DECISION_POSE.address])
    assert (decision["entry"], decision["is_accepted"]) == (1, 1)
    assert pose["angle"] == pytest.approx(192, abs=2)


@pytest.mark.parametrize("program_words", [64, 256])
def test_cnn_vectors_fit_smallest_memories(program_words):
    parameters = {"size": 32, "sum_cells": 1024, "binary_planes": 1, "program_words": program_words}
    files = generate_files("cnn", config="tiny", parameters=parameters)
    assert "AWAIT irq" in files["core_commands.hex"]
