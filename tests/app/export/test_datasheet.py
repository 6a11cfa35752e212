"""The datasheet of each exportable core. No test here generates Verilog."""

import re
import subprocess

import pytest
from amaranth.lib.wiring import In

from striate.cli import build_parser
from striate.export.catalogue import EXPORTABLE_CORES, CoreKind
from striate.export.core import generate_driver_files, generate_json_description
from striate.export.datasheet import generate_datasheet
from striate.export.instance import create_instance


def read_section(datasheet, heading):
    return re.search(rf"(?ms)^## {heading}\n(.*?)(?=^## )", datasheet)[1]


def read_rows(section):
    """Return the cells of each table row that has a quoted name in its first two cells."""
    lines = re.findall(r"(?m)^\| (?:0x\w+ \| )?`.* \|$", section)
    return [[cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


@pytest.mark.parametrize("core_name", EXPORTABLE_CORES)
def test_datasheet_describes_every_port_parameter_and_register(core_name):
    instance = create_instance(core_name)
    datasheet = generate_datasheet(instance, {})

    port_rows = read_rows(read_section(datasheet, "Ports"))
    assert [row[:3] for row in port_rows] == [
        [name, "input" if member.flow is In else "output", str(member.shape)]
        for name, member in instance.top.signature.members.items()
    ]
    assert all(meaning for *_, meaning in port_rows)
    parameter_rows = read_rows(read_section(datasheet, "Parameters"))
    assert {name: int(value) for name, value, _ in parameter_rows} == instance.parameter_values
    assert "latency" in read_section(datasheet, "Latency and rate")
    unresolved_constants = re.findall(r"\b[A-Z]+_[A-Z_]+\b", datasheet)
    assert unresolved_constants == []

    if instance.kind is not CoreKind.STAGE:
        description = generate_json_description(instance)
        items = description["registers"] + description["windows"]
        rows = read_rows(read_section(datasheet, "Registers"))
        assert {row[1]: int(row[0], 16) for row in rows} == {
            item["name"]: item["address"] for item in items
        }


def test_stage_datasheet_has_bit_layouts_and_the_values_of_constants():
    datasheet = generate_datasheet(create_instance("sampler", parameters={"size": 32}), {})
    assert "**`s_axis_tdata`**: Bits `x` 23:0 signed, `y` 47:24 signed." in datasheet
    assert "8 integer bits and 9 fraction bits" in datasheet
    assert "The block, 5 cycles later." in datasheet


@pytest.mark.parametrize(
    ("core_name", "config", "example_count"),
    [("soc", "full", 2), ("soc", "paper", 1), ("cnn", "full", 1), ("gabor", None, 1)],
)
def test_examples_compile_with_the_exported_files(tmp_path, core_name, config, example_count):
    instance = create_instance(core_name, config=config, module_name="vision")
    for name, text in generate_driver_files(instance).items():
        (tmp_path / name).write_text(text)
    datasheet = generate_datasheet(instance, {})
    examples = re.findall(r"(?s)```c\n(.*?)```", datasheet)
    assert len(examples) == example_count
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc", "-"]
    for example in examples:
        subprocess.run(command, input=example, text=True, cwd=tmp_path, check=True)
    for line in re.findall(r"(?m)^striate (.*)", datasheet):
        build_parser(line.split()).parse_args(line.split())
