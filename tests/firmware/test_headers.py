"""The exported C headers: their values, and their use together in C and in C++."""

import ctypes
import subprocess
from ctypes import c_uint32
from dataclasses import replace

import numpy as np
import pytest

from striate import InputError
from striate.export.data import format_data_files
from striate.export.files import write_generated_files
from striate_firmware.soc_sources import generate_soc_sources
from striate_firmware.video_sources import generate_video_sources
from striate_host.firmware import build_register_writes
from striate_model import registers as regs
from striate_model.cnn.instructions import Opcode, encode_instruction
from striate_model.pathway.outputs import make_tables
from striate_model.settings import CONFIGS, PRESETS, Settings
from striate_model.video.catalogue import VIDEO_CORES
from support.c_driver import WARNING_FLAGS, compile_library


def merge_sources(*exports):
    """Return the files of several exports in one directory. None may replace a different text."""
    merged = {}
    for sources in exports:
        for name, text in sources.items():
            assert merged.setdefault(name, text) == text, name
    return merged


@pytest.mark.parametrize("command", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")])
def test_the_headers_of_many_exports_compile_together(tmp_path, command):
    small_paper = replace(CONFIGS["paper"], size=64)
    sources = merge_sources(
        generate_soc_sources(CONFIGS["full"], Settings()),
        generate_soc_sources(CONFIGS["tiny"], Settings(), "striate_cnn"),
        generate_soc_sources(small_paper, PRESETS["paper"], "Paper64"),
        *(generate_video_sources(core(), f"striate_{name}") for name, core in VIDEO_CORES.items()),
        generate_video_sources(VIDEO_CORES["gabor"](width=64), "narrow_gabor"),
        format_data_files(bytes(8), "int", "c", "*/ ??/ é\n"),
    )
    includes = "".join(f'#include "{name}"\n' for name in sources if name.endswith(".h"))
    # The driver's private header defines a function that it must use.
    sources["all.c"] = includes.replace('#include "striate_pathway.h"\n', "")
    write_generated_files(tmp_path, sources)
    subprocess.run([*command, *WARNING_FLAGS, "-c", "all.c"], cwd=tmp_path, check=True)


def test_cpp_links_to_the_drivers(tmp_path):
    sources = generate_soc_sources(CONFIGS["tiny"], Settings())
    sources |= format_data_files(bytes(8), "empty", "c", "")
    sources["main.cpp"] = (
        '#include "empty_data.h"\n#include "striate_program.h"\n'
        "int main() { striate_program program;\n"
        "return striate_open_program(&program, empty_data, 8) != STRIATE_INVALID_DATA; }"
    )
    write_generated_files(tmp_path, sources)
    subprocess.run(
        ["cc", *(name for name in sources if ".h" not in name)], cwd=tmp_path, check=True
    )
    subprocess.run([tmp_path / "a.out"], check=True)


def test_the_soc_header_has_the_models_tables_and_instruction_fields(tmp_path):
    build = CONFIGS["full"]
    sources = generate_soc_sources(build, Settings(), "soc")
    sources["use.c"] = """
        #include "soc.h"
        #include "striate_job.h"
        #define SET(name, value) words[SOC_INSTRUCTION_##name##_WORD] |= \\
            (uint32_t)(value) << SOC_INSTRUCTION_##name##_LSB & SOC_INSTRUCTION_##name##_MASK
        void encode_instruction(uint32_t *words) {
            SET(OPCODE, SOC_OPCODE_STEPS); SET(LONG, 1); SET(VALUE, 1000); SET(ACROSS, -2);
            SET(EDGE, SOC_EDGE_PERIODIC); SET(HIGH, 1 << SOC_FORMAT_FRACTION);
        }
        const uint32_t *const rings = SOC_RINGS_TABLE, *const gabor = SOC_GABOR_TABLE;
        const uint32_t gabor_count = SOC_GABOR_TABLE_WORDS, rings_count = SOC_RINGS_TABLE_WORDS;
        void configure_directly(uint32_t *base) { soc_configure(base); }
        bool configure_through_bus(uint32_t *base) {
            const striate_bus bus = striate_map_soc(base);
            striate_apply_writes(&bus, soc_register_writes);
            return bus.wait_for_interrupt(bus.context);
        }
    """
    library = compile_library(tmp_path, sources)
    expected = encode_instruction(opcode=Opcode.STEPS, value=1000, across=-2, edge=2, high=1 << 14)
    words = (c_uint32 * len(expected))()
    library.encode_instruction(words)
    assert list(words) == expected

    writes = build_register_writes(make_tables(Settings(), build.map_format), build)
    for region in (regs.RINGS, regs.GABOR):
        table = ctypes.POINTER(c_uint32).in_dll(library, region.name)
        word_count = c_uint32.in_dll(library, f"{region.name}_count").value
        assert table[:word_count] == [word % 2**32 for word in writes[region.address]]

    library.configure_through_bus.restype = ctypes.c_bool
    for is_done in (0, 1):
        direct, through_bus = memories = np.zeros((2, 1 << 16), np.uint32)
        memories[:, regs.IRQ_STATUS.address // 4] = is_done
        library.configure_directly(direct.ctypes)
        assert library.configure_through_bus(through_bus.ctypes) == is_done
        assert direct[regs.GROUPS.address // 4]
        assert np.array_equal(direct, through_bus)


@pytest.mark.parametrize("name", ["striate_driver", "Striate_Video", "striate_registers"])
def test_a_module_cannot_have_the_name_of_a_drivers_file(name):
    with pytest.raises(InputError, match="--name must differ"):
        generate_soc_sources(CONFIGS["tiny"], Settings(), name)
