"""`striate export CORE`: its options, its module names and its FuseSoC targets.

tests/sim exports every core and runs its vectors. These tests generate only small cores' Verilog.
"""

import json
import re
import shutil
import subprocess
import sys

import pytest

from striate.cli import main
from striate.export.catalogue import EXPORTABLE_CORES
from striate.export.core import export_core
from striate.export.instance import create_instance
from striate_model.errors import InputError
from striate_model.settings import CONFIGS
from striate_tools.external import IVERILOG, ToolError, run_tool

FUSESOC = ("fusesoc",)


@pytest.fixture(scope="module")
def filter_directory(tmp_path_factory):
    """Two sizes of one core in one directory. YAML reads an unquoted `on` as a Boolean."""
    directory = tmp_path_factory.mktemp("filters")
    export_core("log_filter", directory, parameters={"width": 9, "height": 8}, module_name="on")
    export_core("log_filter", directory, parameters={"width": 20, "height": 10}, device="ecp5")
    return directory


@pytest.fixture
def run_fusesoc(filter_directory, tmp_path, monkeypatch):
    """Return a function that runs FuseSoC in `tmp_path`, on a copy of the exports in `ip`."""
    shutil.copytree(filter_directory, tmp_path / "ip")
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def run_command(options, on_output_line=None):
        return run_tool(FUSESOC, f"--cores-root ip run {options}".split(), tmp_path, on_output_line)

    return run_command


def test_two_sizes_compile_together_from_their_instantiation_templates(filter_directory, tmp_path):
    names = ("on", "striate_log_filter")
    modules = []
    for name in names:
        datasheet = (filter_directory / f"{name}.md").read_text()
        template = re.search(r"(?s)```verilog\n(.*?)```", datasheet)[1]
        ports = re.findall(r"\((\w+)\),? +// \w+(.*)", template)
        wires = "".join(f"wire{bit_range} {port};\n" for port, bit_range in ports)
        modules.append(f"module use_{name};\n{wires}{template}endmodule\n")
    (tmp_path / "top.v").write_text("".join(modules))
    sources = [f"{filter_directory / name}{suffix}" for name in names for suffix in (".v", "_tb.v")]
    options = ["-g2012", "-Wportbind", "-Wimplicit", "-o", "top.vvp"]
    assert run_tool(IVERILOG, [*options, "top.v", *sources], tmp_path) == ""


def test_two_headers_compile_together(filter_directory):
    source = (
        '#include "on.h"\n#include "striate_log_filter.h"\n'
        '_Static_assert(ON_INPUT_WIDTH == 9 && STRIATE_LOG_FILTER_INPUT_WIDTH == 20, "");\n'
    )
    command = ["cc", "-Werror", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=source, text=True, cwd=filter_directory, check=True)


def test_json_has_the_parameters_and_the_modules_ports(filter_directory):
    description = json.loads((filter_directory / "on.json").read_text())
    assert (description["module"], description["build"]) == ("on", {"width": 9, "height": 8})
    port_list = re.search(r"(?ms)^module on\((.*?)\);", (filter_directory / "on.v").read_text())[1]
    assert {port["name"] for port in description["ports"]} == set(re.findall(r"\w+", port_list))


def test_fusesoc_simulation_passes_and_detects_a_corrupted_vector(run_fusesoc, tmp_path):
    assert "PASS" in run_fusesoc("--target sim striate:ip:on")
    vector_path = tmp_path / "ip/on_m_axis.hex"
    *lines, last_line = vector_path.read_text().splitlines()
    vector_path.write_text("\n".join([*lines, f"{int(last_line, 16) ^ 1:x}", ""]))
    output_lines = []
    with pytest.raises(ToolError):
        run_fusesoc("--target sim striate:ip:on", output_lines.append)
    assert re.search(r"FAIL at cycle \d+: m_axis beat \d+ is \w+, expected", "".join(output_lines))


def test_fusesoc_lint_passes(run_fusesoc):
    assert "verilator" in run_fusesoc("--target lint striate:ip:log_filter")


def test_fusesoc_flags_select_the_ecp5_verilog_and_the_driver(run_fusesoc, tmp_path):
    run_fusesoc("--setup --tool icarus --flag ecp5 --flag driver striate:ip:log_filter")
    names = {path.name for path in (tmp_path / "build").rglob("striate_*")}
    assert {"striate_log_filter.ecp5.v", "striate_video.c"} <= names
    assert "striate_log_filter.v" not in names


def test_only_the_ecp5_verilog_has_primitives(filter_directory):
    assert "MULT18X18D" in (filter_directory / "striate_log_filter.ecp5.v").read_text()
    assert not re.search("MULT18|DP16KD", (filter_directory / "striate_log_filter.v").read_text())


def test_stage_keeps_its_released_names(striate, tmp_path):
    (result,) = striate(f"export ring_weight -o {tmp_path} --config tiny --preset paper")
    assert result["files"][:2] == [f"{tmp_path}/striate_ring_weight.{ext}" for ext in ("md", "v")]
    assert "module striate_ring_weight(" in (tmp_path / "striate_ring_weight.v").read_text()
    assert "striate:ip:ring_weight:" in (tmp_path / "striate_ring_weight.core").read_text()


def test_paper_preset_selects_the_soc_that_runs_it():
    assert create_instance("soc", preset="paper").parameters == CONFIGS["paper"]
    assert create_instance("soc", preset="paper", config="full").parameters == CONFIGS["full"]


def test_later_export_updates_the_ecp5_verilog(tmp_path):
    export_core("ring_weight", tmp_path, parameters={"size": 32}, device="ecp5")
    export_core("ring_weight", tmp_path, parameters={"size": 64})
    assert "--set size=64" in (tmp_path / "striate_ring_weight.ecp5.v").read_text()


def test_users_file_is_not_replaced(striate, tmp_path):
    (tmp_path / "weights.md").write_text("mine")
    striate(f"export ring_weight -o {tmp_path} --set size=32 --name weights", status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"weights.md": "mine"}


@pytest.mark.parametrize(
    ("core_name", "config", "overrides", "expected"),
    [
        ("cnn", None, {}, {"pathway": False, "lanes": 32, "radius": 2}),
        ("cnn", "full", {"size": 32}, {"pathway": False, "lanes": 16, "size": 32}),
        ("spectrum", None, {}, {"size": 256, "robust": 0}),
        ("spectrum", "full", {}, {"size": 64, "robust": 1}),
        ("spectrum", "full", {"size": 128}, {"size": 128, "robust": 0}),
        ("fft", "full", {}, {"size": 256}),
        ("gabor", None, {}, {"width": 1920, "height": 1080}),
    ],
)
def test_parameters_come_from_the_configuration(core_name, config, overrides, expected):
    parameters = create_instance(core_name, config=config, parameters=overrides).parameters
    assert {name: getattr(parameters, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log_filter --set size=64", "--set size=64: expected an integer for one of width, height"),
        ("log_filter --set width=wide", "expected an integer for one of width, height"),
        ("log_filter --set width=1921", "width must be 8 to 1920, not 1921"),
        ("fft --set width=64", "expected an integer for one of size"),
        ("cnn --set entries=8", "one of size, lanes, grey_planes"),
        ("pooling --set size=128 --set robust=1", "size must be 64 with robust=1, not 128"),
        ("fft --name=", "an ASCII letter followed by"),
        ("fft --name 2d", "an ASCII letter followed by"),
        ("fft --name ../fft", "an ASCII letter followed by"),
        ("fft --name fft\n", "an ASCII letter followed by"),
        (f"fft --name {'f' * 65}", "at most 64 characters, not 65"),
        ("fft --name module", "keyword: 'module'"),
        ("fft --name always_ff", "keyword: 'always_ff'"),
        ("fft --name aclk", "the name of a port: 'aclk'"),
        ("log_filter --name stdint", "a standard C header's: 'stdint'"),
        ("log_filter --name striate_video", "striate_video"),
    ],
)
def test_invalid_option_is_rejected_and_writes_nothing(striate, tmp_path, arguments, message):
    striate(f"export {arguments} -o {tmp_path}/ip", status=1)
    assert message in striate.errors[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("core_name", "config"), [("cnn", "paper"), ("log_filter", "full")])
def test_configuration_without_the_core_is_rejected(core_name, config):
    with pytest.raises(InputError, match=f"configuration.*{config}"):
        create_instance(core_name, config=config)


def test_unknown_core_lists_the_cores(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["export", "retina", "-o", "ip"])
    assert set(EXPORTABLE_CORES) <= set(re.findall(r"\w+", capsys.readouterr().err))


def test_help_does_not_import_amaranth():
    code = (
        "import sys, striate.cli; striate.cli.build_parser(['export']); "
        "sys.exit('amaranth' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
