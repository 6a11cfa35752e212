"""The clocks, pins and scripts of each board's project. The SoC's Verilog is omitted, for speed."""

import re

import pytest

from striate_boards import top
from striate_boards.ecp5_pll import find_max_pll_frequency, find_pll_settings
from striate_boards.registry import BOARDS
from striate_hw.uart_soc import compute_baud_divisor
from striate_model.settings import CLOCKS_MHZ, CONFIGS
from striate_model.uartbone import BAUD
from support.pins import get_pin_function, read_pins


@pytest.fixture
def write_project(tmp_path, monkeypatch):
    """Return a function that writes a project at its default clock, and returns its board."""
    monkeypatch.setattr(top, "to_verilog", lambda *_: "")

    def write_default_project(board_name, config="tiny"):
        board = BOARDS[board_name]()
        clock_hz = board.find_clock_frequency(1e6 * CLOCKS_MHZ[config])
        board.write_project(top.Top(CONFIGS[config], clock_hz, board.baud), tmp_path)
        return board

    return write_default_project


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("board_name", ["ulx3s", "ecpix5"])
def test_pll_generates_the_default_clock_and_every_clock_is_constrained(
    write_project, tmp_path, board_name, config
):
    board = write_project(board_name, config)
    netlist = (tmp_path / "striate.il").read_text()
    dividers = {name: int(value) for name, value in re.findall(r"\\(CLK\w+)_DIV (\d+)", netlist)}
    phase_detector_hz = board.default_clk_frequency / dividers["CLKI"]
    vco_hz = phase_detector_hz * dividers["CLKFB"] * dividers["CLKOP"]
    clock_hz = 1e6 * CLOCKS_MHZ[config]
    assert phase_detector_hz >= 10e6
    assert 400e6 <= vco_hz <= 800e6
    assert vco_hz / dividers["CLKOS"] == pytest.approx(clock_hz, rel=1e-12)

    constraints = re.findall(r'FREQUENCY \w+ "(\S+)" (\S+)', (tmp_path / "striate.lpf").read_text())
    assert {name: float(frequency) for name, frequency in constraints} == {
        f"{board.default_clk}_0__io": board.default_clk_frequency,
        "pll_clock": clock_hz,
        "video_0__clk__io": clock_hz,
    }


@pytest.mark.parametrize("source_mhz", [8, 12, 16, 24.576, 25, 27, 30, 100 / 3, 48, 50, 125])
def test_usual_oscillator_gives_a_default_clock_that_can_make_the_baud_rate(source_mhz):
    for limit_mhz in set(CLOCKS_MHZ.values()):
        clock_hz = find_max_pll_frequency(1e6 * source_mhz, 1e6 * limit_mhz)
        settings = find_pll_settings(1e6 * source_mhz, clock_hz)
        assert 0.98 * limit_mhz <= round(settings.clock_hz) / 1e6 <= limit_mhz
        assert 400e6 <= settings.vco_hz <= 800e6
        assert settings.feedback_divider <= 128
        compute_baud_divisor(clock_hz, BAUD)


@pytest.mark.parametrize(
    ("board_name", "expected_pins"),
    [
        (
            "colorlight-i5",
            {"clk25_0": "P3", "uart_0__rx": "H18", "uart_0__tx": "J17", "led_0": "U16"},
        ),
        (
            "orangecrab",
            {"clk_0": "A9", "uart_0__rx": "N17", "uart_0__tx": "M18", "button_0": "J17"}
            | {"rgb_led_0__r": "K4", "rgb_led_0__g": "M3", "rgb_led_0__b": "J3"},
        ),
    ],
)
def test_board_without_video_has_only_its_published_pins(
    write_project, tmp_path, board_name, expected_pins
):
    write_project(board_name)
    assert read_pins(tmp_path) == {f"{port}__io": pin for port, pin in expected_pins.items()}


@pytest.mark.parametrize(
    ("board_name", "package"),
    [
        ("ulx3s", "CABGA381"),
        ("ulx3s-45f", "CABGA381"),
        ("ulx3s-25f", "CABGA381"),
        ("ecpix5", "CABGA554"),
    ],
)
def test_pins_are_distinct_and_the_video_clock_has_a_single_ended_clock_pin(
    write_project, tmp_path, board_name, package
):
    board = write_project(board_name)
    pins = read_pins(tmp_path)
    pin_counts = {"clock": 1, "reset": 1, "uart": 2, "leds": 3, "video": 13}
    assert len(set(pins.values())) == sum(pin_counts.values())
    function = get_pin_function(board.device, package, pins["video_0__clk__io"])
    assert function.startswith(("PCLKT", "GR_PCLK"))


def test_ulx3s_video_pins_are_not_shared_with_the_esp32(write_project, tmp_path):
    header = write_project("ulx3s").connectors["gpio", 0].mapping
    free_pins = {header[f"{pair}{sign}"] for pair in range(8) for sign in "+-"}
    video_pins = {pin for port, pin in read_pins(tmp_path).items() if port.startswith("video")}
    assert len(video_pins & free_pins) == 13
