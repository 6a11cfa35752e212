"""The exported LiteX wrapper, in a LiteX SoC whose VexRiscv runs the exported driver."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from litex.build.generic_platform import Pins
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.gen import LiteXModule
from litex.soc.integration.export import get_mem_header, get_soc_header
from litex.soc.integration.soc_core import SoCCore, SoCMini
from litex.soc.interconnect.axi import AXIStreamInterface
from litex.soc.interconnect.csr import CSRStorage
from migen import Display, Finish, If, Signal

from striate import Striate
from striate.export.core import generate_json_description
from striate.export.instance import create_instance
from striate.export.litex_wrapper import add_striate_core
from striate_model.registers import IDENTIFIER
from striate_model.video.log_filter import LogFilterCore
from striate_tools.external import VERILATOR, ZIG, run_tool

SOURCE_DIRECTORY = Path(__file__).with_name("litex_system")
SIZE = 32
CNN_OPTIONS = f"--config tiny --set size={SIZE} --set sum_cells=0 --set radius=1 --set functions=0"
IMAGE_WIDTH = 16
IMAGE_HEIGHT = 8
PIXEL_MULTIPLIER = 37
COMPILER_FLAGS = (
    *("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+zicsr+zifencei"),
    *("-O2", "-g0", "-ffreestanding", "-fno-unwind-tables", "-Wall", "-Wextra", "-Werror"),
)


class Harness(LiteXModule):
    """Prints each word that the firmware reports, and generates video frames on request."""

    def __init__(self):
        self.report = CSRStorage(32, name="report")
        self.start_video = CSRStorage(name="start_video")
        self.finish = CSRStorage(name="finish")
        self.source = source = AXIStreamInterface(8, user_width=1)
        pixel_index = Signal(max=SIZE**2)
        self.comb += [
            source.valid.eq(self.start_video.storage),
            source.data.eq(PIXEL_MULTIPLIER * pixel_index),
            source.user.eq(pixel_index == 0),
            source.last.eq(pixel_index & SIZE - 1 == SIZE - 1),
        ]
        self.sync += [
            If(source.valid & source.ready, pixel_index.eq(pixel_index + 1)),
            If(self.report.re, Display("report %x", self.report.storage)),
            If(self.finish.storage, Finish()),
        ]


def create_platform():
    return SimPlatform("SIM", [("sys_clk", 0, Pins(1))])


def create_soc(directory):
    """Return a finalised SoC, in which the harness's frames pass through a filter to the CNN."""
    platform = create_platform()
    soc = SoCCore(
        platform,
        clk_freq=1_000_000,
        integrated_rom_size=0x8000,
        with_uart=False,
        with_ctrl=False,
    )
    soc.crg = CRG(platform.request("sys_clk"))
    soc.harness = Harness()

    add_exported_core = runpy.run_path(directory / "striate_litex.py")["add_striate_core"]
    cnn = add_exported_core(soc, directory / "striate_cnn.v")
    log_filter = add_exported_core(soc, directory / "prefilter.v", "filter", origin=0x9001_0000)
    soc.comb += [soc.harness.source.connect(log_filter.sink), log_filter.source.connect(cnn.sink)]
    soc.finalize()
    return soc


def read_reset_values(path):
    registers = json.loads(path.read_text())["registers"]
    return {
        register["address"]: register["reset"]
        for register in registers
        if register["reset"] is not None
    }


def compile_firmware(soc, directory, arrays):
    """Return the ROM's words. `arrays` has the C declaration and the values of each input."""
    harness_region = soc.csr_regions["harness"]
    lines = [f"#define IMAGE_WIDTH {IMAGE_WIDTH}", f"#define IMAGE_HEIGHT {IMAGE_HEIGHT}"]
    for index, register in enumerate(harness_region.obj):
        lines.append(
            f"#define {register.name.upper()}_ADDRESS {harness_region.origin + 4 * index}u"
        )
    for declaration, values in arrays.items():
        lines.append(f"static const {declaration}[] = {{{', '.join(map(str, values))}}};")
    (directory / "test_inputs.h").write_text("\n".join(lines) + "\n")
    (directory / "mem.h").write_text(get_mem_header(soc.mem_regions))
    (directory / "soc.h").write_text(get_soc_header(soc.constants, with_access_functions=False))
    sources = [
        SOURCE_DIRECTORY / "firmware.c",
        "striate_program.c",
        "striate_data.c",
        "edge_data.c",
    ]
    options = ["-I.", "-T", SOURCE_DIRECTORY / "firmware.ld", "-o", "firmware.bin"]
    run_tool(ZIG, ["cc", *COMPILER_FLAGS, *map(str, options + sources)], directory)
    binary = (directory / "firmware.bin").read_bytes()
    return np.frombuffer(binary + bytes(-len(binary) % 4), "<u4").tolist()


def simulate_soc(soc, directory):
    """Return the words that the firmware reports."""
    soc.platform.get_verilog(soc, name="system").write("system.v")
    sources = ["system.v", *(path for path, *_ in soc.platform.sources)]
    options = ["--cc", "--exe", "--build", "--top-module", "system", "-Wno-fatal", "-Wno-lint"]
    # The compilation takes longer than the simulation, so these options minimise its time.
    options += ["--public-ignore", "--output-split", "0"]
    options += ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"]
    run_tool(VERILATOR, [*options, *sources, str(SOURCE_DIRECTORY / "shim.cpp")], directory)
    output = subprocess.check_output(directory / "obj_dir/Vsystem", cwd=directory, text=True)
    return [int(word, 16) for word in re.findall(r"^report (\w+)$", output, re.M)]


def test_cpu_runs_jobs_through_litex_bus_interrupt_and_streams(striate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # LiteX writes the ROM's contents to the working directory.
    striate(f"export cnn {CNN_OPTIONS} -o .")
    striate(f"export template edge {CNN_OPTIONS} --size {IMAGE_WIDTH}x{IMAGE_HEIGHT} -o .")
    striate(f"export log_filter --set width={SIZE} --set height={SIZE} --name prefilter -o .")
    soc_resets = read_reset_values(tmp_path / "striate_cnn.json")
    filter_resets = read_reset_values(tmp_path / "prefilter.json")
    is_white = np.random.default_rng(1).random((IMAGE_HEIGHT, IMAGE_WIDTH)) > 0.8
    image = 255 * is_white.astype(np.uint8)

    soc = create_soc(tmp_path)
    assert soc.irq.locs == {"timer0": 0, "striate": 1}
    arrays = {
        "uint32_t soc_offsets": soc_resets,
        "uint32_t filter_offsets": filter_resets,
        "uint8_t image": image.ravel(),
    }
    soc.rom.mem.init = compile_firmware(soc, tmp_path, arrays)
    words = simulate_soc(soc, tmp_path)

    edges = Striate("model").cnn("edge", image).picture
    assert not np.array_equal(edges, image)
    frame = PIXEL_MULTIPLIER * np.arange(SIZE**2).reshape(SIZE, SIZE) % 256
    filtered_frame = LogFilterCore(SIZE, SIZE).process_frame(frame)
    driver_status, has_video_interrupt = 0, 1
    assert words[0] == IDENTIFIER
    assert words == [
        *soc_resets.values(),
        *filter_resets.values(),
        driver_status,
        *edges.ravel(),
        has_video_interrupt,
        *filtered_frame.astype(np.uint8).ravel().view("<u4"),
    ]


@pytest.fixture
def soc_verilog_path(tmp_path):
    """The wrapper reads only the JSON file, so this does not generate the full SoC's Verilog."""
    description = generate_json_description(create_instance("soc"))
    (tmp_path / "striate_soc.json").write_text(json.dumps(description))
    return tmp_path / "striate_soc.ecp5.v"


@pytest.mark.parametrize("bus_standard", ["wishbone", "axi-lite", "axi"])
def test_soc_without_cpu_gets_region_streams_and_source(soc_verilog_path, bus_standard):
    soc = SoCMini(create_platform(), clk_freq=1_000_000, bus_standard=bus_standard)
    with pytest.raises(ValueError, match="origin must be a multiple of 0x200000, not 0x40100000"):
        add_striate_core(soc, soc_verilog_path, origin=0x4010_0000)
    core = add_striate_core(soc, soc_verilog_path)
    soc.finalize()
    assert (soc.bus.regions["striate"].size, soc.bus.regions["striate"].cached) == (2**21, False)
    assert (len(core.sink.data), len(core.wide_sink.data), len(core.busy)) == (8, 64, 1)
    assert [path for path, *_ in soc.platform.sources] == [str(soc_verilog_path)]
