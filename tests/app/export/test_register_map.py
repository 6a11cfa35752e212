"""The SoC's exported register map, in its C header and in JSON."""

import ctypes
import subprocess

import numpy as np
import pytest

from striate.export.register_map import build_register_map
from striate_firmware.soc_header import generate_c_header
from striate_host.firmware import build_register_writes
from striate_model import registers as regs
from striate_model.pathway.outputs import make_tables
from striate_model.settings import CONFIGS, Settings


@pytest.mark.parametrize("config", ["full", "paper", "tiny"])
def test_header_compiles_and_matches_firmware_writes(tmp_path, config):
    build = CONFIGS[config]
    configure_call = "striate_configure(base);" if build.pathway else ""
    (tmp_path / "striate_soc.h").write_text(generate_c_header(build, Settings()))
    (tmp_path / "use.c").write_text(
        '#include "striate_soc.h"\n'
        f"void start_job(uint32_t *base) {{ {configure_call}\n"
        "base[STRIATE_JOB / 4] = STRIATE_STAGE_OVERLAPS;\n"
        "base[STRIATE_JOB / 4] |= STRIATE_PARTS_BOTH << STRIATE_JOB_PARTS_LSB; }"
    )
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-o", "use.so", "use.c"], cwd=tmp_path, check=True)
    memory, expected = np.zeros((2, 1 << 16), np.uint32)
    ctypes.CDLL(str(tmp_path / "use.so")).start_job(memory.ctypes.data_as(ctypes.c_void_p))
    if build.pathway:
        tables = make_tables(Settings(), build.map_format)
        for address, words in build_register_writes(tables, build).items():
            expected[address // 4 :][: len(words)] = np.array(words).astype(np.uint32)
    expected[regs.JOB.address // 4] = regs.JOB.pack_fields(stage=8, alone=0, parts=2)
    assert np.array_equal(memory, expected)


def test_every_register_is_mapped_in_some_configuration():
    names = {
        register["name"]
        for build in CONFIGS.values()
        for register in build_register_map(build)["registers"]
    }
    assert names == {register.name for register in regs.REGISTERS}


def test_cnn_build_lists_only_its_own_regions():
    names = [region["name"] for region in build_register_map(CONFIGS["tiny"])["windows"]]
    assert names == ["program", "result", "state", "binary", "frame", "grey"]
