"""The registers that every video core has, and the layout of its address space."""

from dataclasses import dataclass

from ..bitfields import Field
from ..registers import Access, Register

ADDRESS_WIDTH = 16
"""The width of a byte address on the AXI4-Lite port."""
PARAMETER_ADDRESS = 0x08
"""The address of the first read-only register that holds a build parameter."""
CONTROL_ADDRESS = 0x40
SETTING_ADDRESS = 0x80
"""The address of a core's first setting register."""
TABLE_ADDRESS = 0x2000
"""The address of a core's first table."""
MAP_VERSION = {"major": 1, "minor": 0}

ID = Register(
    "id", (Field("value", 32, "four ASCII characters that identify the core"),), 0x00, Access.READ
)
VERSION = Register(
    "version",
    (
        Field("minor", 16, "minor version, incremented for compatible additions"),
        Field("major", 16, "major version, incremented for incompatible changes"),
    ),
    0x04,
    Access.READ,
)

CONTROL_REGISTERS: list[Register] = []
"""The shell's control, status and counter registers. Each has a reset value of zero."""


def _add_register(name: str, access: Access, field: Field) -> Register:
    register = Register(name, (field,), CONTROL_ADDRESS + 4 * len(CONTROL_REGISTERS), access)
    CONTROL_REGISTERS.append(register)
    return register


def _add_counter(name: str, width: int, doc: str) -> Register:
    return _add_register(name, Access.READ, Field("count", width, f"{doc}, modulo 2^{width}"))


CONTROL = _add_register(
    "control",
    Access.READ_WRITE,
    Field("hold", 1, "while 1, written settings are not applied, so that several change together"),
)
STATUS = _add_register(
    "status", Access.READ, Field("pending", 1, "1 until every written setting has been applied")
)
INPUT_FRAMES = _add_counter("input_frames", 32, "frames that have started")
OUTPUT_FRAMES = _add_counter("output_frames", 32, "frames whose last pixel has been output")
ERROR_COUNTERS = (
    _add_counter("short_lines", 16, "lines that were padded because `tlast` was early"),
    _add_counter("long_lines", 16, "lines that were truncated because `tlast` was late"),
    _add_counter("short_frames", 16, "frames that were padded because `tuser` was early"),
    _add_counter("missing_starts", 16, "runs of pixels outside a frame, which were discarded"),
)
COUNTERS = (INPUT_FRAMES, OUTPUT_FRAMES, *ERROR_COUNTERS)


@dataclass(frozen=True)
class Table:
    """An array of `length` settings. Entry n is the word at the byte address `address + 4 * n`.

    `field` is the format of an entry. A read extends the sign of a signed entry. A write must
    assert all four byte strobes. `address` is a multiple of the table's size, rounded up to a
    power of two.
    """

    name: str
    address: int
    length: int
    field: Field


def make_setting_registers(**fields: tuple[Field, ...]) -> tuple[Register, ...]:
    """Return a read-write register for each keyword, at consecutive setting addresses."""
    return tuple(
        Register(name, register_fields, SETTING_ADDRESS + 4 * index, Access.READ_WRITE)
        for index, (name, register_fields) in enumerate(fields.items())
    )
