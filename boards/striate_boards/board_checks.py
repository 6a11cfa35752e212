"""Checks of a user's board, which find its errors before any tool runs."""

from typing import Any

from amaranth.lib import io

from striate_model.validation import check_argument

from .board import STATUS_LED_COUNT, get_pin_names
from .ecp5 import Ecp5Board

_UART_SIGNALS = {"rx": ("i", 1), "tx": ("o", 1)}
_VIDEO_SIGNALS = {
    "clk": ("i", 1),
    "tvalid": ("i", 1),
    "tready": ("o", 1),
    "tuser": ("i", 1),
    "tlast": ("i", 1),
    "tdata": ("i", 8),
}
"""The direction and the width of each subsignal."""


def _check_port(name: str, port: Any, direction: str, width: int = 1) -> list[str]:
    """Return the pins of `port`, which must be usable in `direction`."""
    check_argument(
        isinstance(port, io.PortLike)
        and len(port) == width
        and port.direction.value in (direction, "io"),
        f'{name} must be a port of width {width} and direction "{direction}", '
        f'requested with dir="-", not {port!r}',
    )
    return get_pin_names(port)


def _check_clock(board: Any) -> list[str]:
    name = board.default_clk
    check_argument(
        (name, 0) in board.resources,
        f"default_clk must name the resource of an external oscillator, not {name!r}",
    )
    check_argument(
        board.lookup(name).clock is not None,
        f"the resource {name!r} must give its frequency, as in Clock(25e6)",
    )
    return _check_port(f"the clock {name!r}", board.request(name, dir="-"), "i")


def _check_resource(
    board: Any, name: str, signals: dict[str, tuple[str, int]]
) -> dict[str, list[str]]:
    if (name, 0) not in board.resources:
        return {}
    ports = board.request(name, dir="-")
    return {
        f"{name}.{signal}": _check_port(f"{name}.{signal}", getattr(ports, signal, None), *shape)
        for signal, shape in signals.items()
    }


def _check_ports(board: Any) -> dict[str, list[str]]:
    """Request the ports in the same order as `Top`, and return the pins of each."""
    pins = {"the clock": _check_clock(board)}
    if (reset_button := board.reset_button()) is not None:
        pins["the reset button"] = _check_port("reset_button()", reset_button, "i")
    pins |= _check_resource(board, "uart", _UART_SIGNALS)
    leds = board.status_leds()
    check_argument(
        len(leds) <= STATUS_LED_COUNT,
        f"status_leds() must return 0 to {STATUS_LED_COUNT} ports, not {len(leds)}",
    )
    for index, led in enumerate(leds):
        pins[f"LED {index}"] = _check_port(f"status_leds()[{index}]", led, "o")
    return pins | _check_resource(board, "video", _VIDEO_SIGNALS)


def _check_ecp5_board(board: Ecp5Board, pins: dict[str, list[str]]) -> None:
    check_argument(
        board.toolchain == "Trellis", f"toolchain must be Trellis, not {board.toolchain!r}"
    )
    package_pins = board.part.read_pin_names()
    if package_pins is None:
        return
    for port_name, port_pins in pins.items():
        for pin in port_pins:
            check_argument(
                pin in package_pins,
                f"{port_name} must be on an I/O pin of the {board.device} in {board.package}, "
                f"not {pin!r}",
            )


def check_board(board: Any) -> None:
    """Raise InputError if `board` is invalid. It cannot be used afterwards for a build."""
    check_argument(
        isinstance(board.baud, int) and board.baud > 0,
        f"baud must be a positive integer, not {board.baud!r}",
    )
    check_argument(
        isinstance(board.loader, tuple | list)
        and all(isinstance(argument, str) for argument in board.loader),
        f"loader must be a tuple of strings, not {board.loader!r}",
    )
    pins = _check_ports(board)
    if isinstance(board, Ecp5Board):
        _check_ecp5_board(board, pins)
