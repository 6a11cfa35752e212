"""Loading a user's board from a Python file."""

import inspect
import sys

import pytest

from striate_boards import top, ulx3s
from striate_boards.board_checks import check_board
from striate_boards.board_file import load_board
from striate_boards.registry import BOARDS
from striate_model.settings import CONFIGS
from support.manual import read_code_blocks
from support.pins import read_pins

MINIMAL_BOARD = """\
from amaranth.build import *
from amaranth.vendor import *
from amaranth_boards.resources import *

class Mine(LatticePlatform):
    device = "LFE5UM-45F"
    package = "BG381"
    speed = "7"
    default_clk = "clk"
    resources = [
        Resource("clk", 0, Pins("G2", dir="i"), Clock(27e6)),
        UARTResource(0, rx="M1", tx="L4"),
    ]
"""


@pytest.fixture
def board_path(tmp_path):
    return tmp_path / "board.py"


@pytest.fixture
def read_project_pins(board_path, tmp_path, monkeypatch):
    """Return a function that writes a board file's project, and returns the pin of each port."""
    monkeypatch.setattr(top, "to_verilog", lambda *_: "")

    def write_and_read(source):
        board_path.write_text(source)
        board = load_board(str(board_path))
        clock_hz = board.find_default_clock_frequency(60e6)
        board.write_project(top.Top(CONFIGS["tiny"], clock_hz, board.baud), tmp_path)
        return {port.removesuffix("__io"): pin for port, pin in read_pins(tmp_path).items()}

    return write_and_read


def test_board_needs_only_a_clock_and_a_uart(read_project_pins):
    expected_pins = {"clk_0": "G2", "uart_0__rx": "M1", "uart_0__tx": "L4"}
    assert read_project_pins(MINIMAL_BOARD) == expected_pins


@pytest.mark.parametrize(
    ("source", "expected_ports"),
    [
        (read_code_blocks("boards.md", "python")[0], "clk25_0 led_0 led_1 led_2"),
        # A differential clock, and a default reset.
        ("from amaranth_boards.versa_ecp5_5g import *", "clk100_0__p rst_0 led_0 led_1 led_2"),
        # The only LED is on the UART's pin.
        ("from amaranth_boards.colorlight_5a75b_r7_0 import *", "clk25_0"),
        (
            "from amaranth_boards.icesugar_pro import *",
            "clk25_0 rgb_led_0__r rgb_led_0__g rgb_led_0__b",
        ),
        # An 8 MHz clock on a bidirectional pin.
        ("from amaranth_boards.supercon19badge import *", "clk8_0 led_0 led_1 led_2"),
    ],
)
def test_one_import_is_a_board_file(read_project_pins, source, expected_ports):
    assert read_project_pins(source).keys() == {"uart_0__rx", "uart_0__tx", *expected_ports.split()}


def test_platform_overrides_the_defaults(read_project_pins, board_path):
    source = """\
from amaranth_boards.ulx3s import *

class Mine(ULX3S_12F_Platform):
    baud = 9600

    def reset_button(self):
        return self.request("button_up", dir="-")

    def status_leds(self):
        return [self.request("led", 7, dir="-")]
"""
    ports = read_project_pins(source).keys()
    assert ports == {"clk25_0", "uart_0__rx", "uart_0__tx", "button_up_0", "led_7"}
    assert load_board(str(board_path)).baud == 9600


def test_copy_of_a_shipped_board_is_a_board_file(read_project_pins):
    source, _ = inspect.getsource(ulx3s).split("class Ulx3s45F")
    assert {"button_fire_0", "video_0__clk"} < read_project_pins(source).keys()


def test_board_file_imports_modules_beside_it(board_path, tmp_path):
    (tmp_path / "my_base_board.py").write_text(MINIMAL_BOARD)
    board_path.write_text("from my_base_board import Mine")
    assert load_board(str(board_path)).capacity.multipliers == 72
    assert str(tmp_path) not in sys.path


@pytest.mark.parametrize("board_name", BOARDS)
def test_shipped_board_passes_the_checks(board_name):
    check_board(load_board(board_name))


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("class Mine", "class 1", "SyntaxError: invalid syntax (board.py, line 5)"),
        ('"7"', "1 / 0", "line 8: ZeroDivisionError"),
        ('"7"', "__import__('sys').exit(0)", "line 8: SystemExit"),
        ('speed = "7"', "speed = 7\n    def __init__(self): [][0]", "line 9: IndexError"),
        ("(LatticePlatform)", "", "with an underscore, not none"),
        (MINIMAL_BOARD, "from amaranth_boards.logicbone import *", "not Logicbone85FPlatform, Log"),
        ("    ]\n", "    ]\nclass Other(Mine): pass", "not Mine, Other"),
        (MINIMAL_BOARD, "from amaranth_boards.icestick import *", "for an ECP5"),
        ("LFE5UM-45F", "LCMXO2-1200HC", "not 'LCMXO2-1200HC'"),
        ("LFE5UM-45F", "LFE5U-60F", "device must be one of LFE5U-12F"),
        ("LFE5UM-45F", "LFE5UM5G-45F", "speed of the LFE5UM5G-45F must be one of 8, not '7'"),
        ('package = "BG381"', "", "Mine must define package"),
        ("BG381", "CABGA381", "package must be one of TG144"),
        ("BG381", "BG756", "has no package BG756"),
        ('default_clk = "clk"', "", "default_clk must name the resource of an external"),
        ('default_clk = "clk"', 'default_clk = "OSCG"', "oscillator, not 'OSCG'"),
        (", Clock(27e6)", "", "must give its frequency"),
        ("27e6", "32768", "the oscillator must be 8 to 400 MHz"),
        ('dir="i"', 'dir="o"', 'direction "i"'),
        ("M1", "Z99", "uart.rx must be on an I/O pin of the LFE5UM-45F in BG381, not 'Z99'"),
        ("M1", "G2", "uses physical pin G2"),
        ('tx="L4"', 'tx="L4", conn=("pmod", 0)', "nonexistent connector pin pmod_0:M1"),
        ('UARTResource(0, rx="M1", tx="L4"),', "", 'add UARTResource(0, rx="PIN", tx="PIN")'),
        ('UARTResource(0, rx="M1", tx="L4")', 'Resource("uart", 0, Pins("M1"))', "uart.rx must be"),
        ('speed = "7"', 'speed = "7"; default_rst = "key"', "key#0 does not exist"),
        ('speed = "7"', 'speed = "7"; reset_button = lambda _: "R1"', "reset_button() must be"),
        ('speed = "7"', 'speed = "7"; status_leds = lambda _: [0] * 4', "0 to 3 ports, not 4"),
        ('speed = "7"', 'speed = "7"; baud = "fast"', "baud must be a positive integer"),
        ('speed = "7"', 'speed = "7"; loader = "-b ulx3s"', "loader must be a tuple of strings"),
        ("", "", "--program needs the board's `loader`"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_board_file_is_rejected_before_any_file_is_written(
    striate, board_path, tmp_path, old_text, new_text, expected_message
):
    board_path.write_text(MINIMAL_BOARD.replace(old_text, new_text))
    striate(f"build {board_path} --config tiny --program -o {tmp_path / 'out'}", status=1)
    (message,) = striate.errors
    assert expected_message in message
    assert not (tmp_path / "out").exists()
