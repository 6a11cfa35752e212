"""The testbench exits with a non-zero status and a reason if the core or a file is wrong."""

import re
import shutil
import subprocess

import pytest

from striate.export.core import export_core
from striate_sim.vectors.icarus import run_testbench
from striate_tools.external import IVERILOG, VVP, ToolError, find_tool, run_tool

COMMANDS = "core_commands.hex"
INPUT_BEATS = "core_s_axis.hex"
OUTPUT_BEATS = "core_m_axis.hex"


@pytest.fixture(scope="module")
def compiled_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    export_core("log_filter", directory, parameters={"width": 8, "height": 8}, module_name="core")
    compile_testbench(directory)
    return directory


@pytest.fixture
def directory(compiled_export, tmp_path):
    return shutil.copytree(compiled_export, tmp_path / "export")


def compile_testbench(directory):
    run_tool(IVERILOG, ["-g2012", "-o", "tb.vvp", "core_tb.v", "core.v"], directory)


def replace_first_match(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.M)
    assert count == 1
    path.write_text(text)


def check_failure(directory, expected_message):
    result = subprocess.run(
        [find_tool(VVP), "-n", "tb.vvp"], cwd=directory, capture_output=True, text=True, timeout=300
    )
    assert result.returncode != 0
    assert "PASS" not in result.stdout
    assert re.search(f"FAIL.*{expected_message}", result.stdout), result.stdout


@pytest.mark.parametrize("file_name", [COMMANDS, INPUT_BEATS, OUTPUT_BEATS])
@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "unknown"])
def test_damaged_vector_file_fails(directory, file_name, damage):
    path = directory / file_name
    lines = path.read_text().splitlines(keepends=True)
    if damage == "missing":
        path.unlink()
    else:
        damaged_lines = {"empty": [], "truncated": lines[:-1], "unknown": ["x\n", *lines[1:]]}
        path.write_text("".join(damaged_lines[damage]))
    check_failure(directory, f"{file_name} is missing, or has no valid word")


@pytest.mark.parametrize("bit_index", [0, 8, 9], ids=["tdata", "tlast", "tuser"])
def test_wrong_bit_in_last_beat_fails(directory, bit_index):
    path = directory / OUTPUT_BEATS
    *lines, last_line = path.read_text().splitlines()
    wrong_line = f"{int(last_line, 16) ^ 1 << bit_index:03x}"
    path.write_text("\n".join([*lines, wrong_line]))
    check_failure(directory, f"m_axis beat {len(lines)} is {last_line}, expected {wrong_line}")


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected_message"),
    [
        (r"^2 00000000 \w+", "2 00000000 12345678", "address 0 is .*, expected 12345678"),
        (r"^2 00000000", "2 0000fff0", "the read of fff0 has the response 2"),
        (r"^1 \w+", "1 00000000", "the write to 0 has the response 2"),
        (r"^6 (\w+) \w+", r"6 \1 0000003f", "no beat is expected"),
        (r"^5 (\w+) \w+ (.*\n)7 \w+", r"5 \1 00000001 \g<2>7 00000200", "timeout after 512 cycles"),
        (r"^2 ", "0 ", "command 0 is not valid"),
    ],
    ids=["read_data", "read_error", "write_error", "extra_beat", "missing_beats", "opcode"],
)
def test_wrong_command_fails(directory, pattern, replacement, expected_message):
    replace_first_match(directory / COMMANDS, pattern, replacement)
    check_failure(directory, expected_message)


@pytest.mark.parametrize(
    ("forced_value", "expected_message"),
    [
        ("s_axi_rdata = 32'bx", "s_axi_rdata has X or Z bits"),
        ("m_axis_tlast = 1'bz", "m_axis_tlast has X or Z bits"),
        ("s_axi_rvalid = 0", "timeout of the read"),
        ("s_axi_bvalid = 0", "timeout of the write"),
    ],
)
def test_faulty_output_fails(directory, forced_value, expected_message):
    fault = f"  initial force {forced_value};\nendmodule"
    replace_first_match(directory / "core_tb.v", "^endmodule", fault)
    compile_testbench(directory)
    check_failure(directory, expected_message)


def test_wrong_port_value_fails_in_run_testbench(tmp_path):
    export_core("memory", tmp_path, parameters={"size": 32, "entries": 1}, module_name="core")
    replace_first_match(tmp_path / COMMANDS, r"^4 (\w+) \w+ \w+", r"4 \1 00000000 00000010")
    with pytest.raises(ToolError, match="idle is 1, expected 0 within a timeout of 16 cycles"):
        run_testbench(tmp_path, "core")
