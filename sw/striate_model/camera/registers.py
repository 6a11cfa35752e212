"""The soft CPU's address map, and the registers of its peripherals."""

from enum import IntEnum

from ..bitfields import Field
from ..registers import ADDRESS_WIDTH, Access, Register
from .frame_buffer import BUFFER_COUNT, SDRAM_BYTES

REGION_SHIFT = 28
ROM_BYTES = 2048
RAM_BYTES = 16384
_SDRAM_ADDRESS_WIDTH = (SDRAM_BYTES - 1).bit_length()
_BUFFER_INDEX_WIDTH = (BUFFER_COUNT - 1).bit_length()
TRANSFER_COUNT_WIDTH = 20


class Region(IntEnum):
    """The base address of each target of the CPU's bus. The CPU starts at ROM."""

    ROM = 0x0 << REGION_SHIFT
    RAM = 0x1 << REGION_SHIFT
    SDRAM = 0x4 << REGION_SHIFT
    RECOGNISER = 0x8 << REGION_SHIFT
    DETECTOR = 0xC << REGION_SHIFT
    PERIPHERALS = 0xF << REGION_SHIFT


class Interrupt(IntEnum):
    """The index of each of the CPU's external interrupt lines."""

    JOB = 0
    FRAME = 1


REGISTERS: list[Register] = []


def _add_register(name: str, access: Access, *fields: Field) -> Register:
    register = Register(name, fields, 4 * len(REGISTERS), access)
    REGISTERS.append(register)
    return register


def _make_transfer_fields() -> tuple[Field, Field]:
    return (
        Field("word_count", TRANSFER_COUNT_WIDTH, "number of words, at least 1"),
        Field("go", 1, "write 1 to start"),
    )


STATUS = _add_register(
    "status",
    Access.READ,
    Field("sdram_ready", 1, "the SDRAM has been initialised"),
    Field("host_active", 1, "a host has claimed the recogniser; only a reset clears this"),
    Field("button", 1, "the enrolment button is pressed"),
    Field("console_ready", 1, "`console` can accept a byte"),
    Field("copy_busy", 1, "a copy is in progress"),
    Field("flash_busy", 1, "a flash transfer is in progress"),
    Field("sda", 1, "the level of the SCCB's data line"),
)
CONTROL = _add_register(
    "control",
    Access.READ_WRITE,
    Field("capture", 1, "store the sensor's frames"),
    Field("lock", 1, "delay any host's access; then check `status.host_active`"),
)
EVENTS = _add_register(
    "events",
    Access.CLEAR,
    Field("frame", 1, "a frame has been stored; drives the frame interrupt"),
    Field("timer", 1, "`timer` has reached `timer_compare`; drives the timer interrupt"),
    Field("underflow", 1, "the display did not receive a line in time"),
)
TIMER = _add_register("timer", Access.READ, Field("value", 32, "cycles since reset"))
TIMER_COMPARE = _add_register(
    "timer_compare", Access.READ_WRITE, Field("value", 32, "the time of the next timer event")
)
LEDS = _add_register("leds", Access.READ_WRITE, Field("value", 8, "1 lights an LED"))
CONSOLE = _add_register(
    "console",
    Access.WRITE,
    Field("byte", 8, "a byte for the UART"),
    Field("go", 1, "write 1 to send it"),
)
SCCB = _add_register(
    "sccb",
    Access.READ_WRITE,
    Field("scl_low", 1, "pull the clock line low"),
    Field("sda_low", 1, "pull the data line low"),
)
FRAMES = _add_register(
    "frames",
    Access.READ,
    Field("buffer", _BUFFER_INDEX_WIDTH, "the buffer that holds the last stored frame"),
    Field("count", 32 - _BUFFER_INDEX_WIDTH, "the number of stored frames"),
)
BAD_FRAMES = _add_register(
    "bad_frames", Access.READ, Field("count", 32, "the number of malformed frames")
)
DISPLAY = _add_register(
    "display",
    Access.READ_WRITE,
    Field("buffer", _BUFFER_INDEX_WIDTH, "the buffer to show, from the next display frame"),
    Field("enable", 1, "if 0, the picture is black"),
    Field("overlay", 1, "show the buffer's overlay"),
)
COPY_SOURCE = _add_register(
    "copy_source", Access.READ_WRITE, Field("address", _SDRAM_ADDRESS_WIDTH, "in the SDRAM")
)
COPY_DESTINATION = _add_register(
    "copy_destination", Access.READ_WRITE, Field("address", ADDRESS_WIDTH, "in the recogniser")
)
COPY_START = _add_register("copy_start", Access.WRITE, *_make_transfer_fields())
FLASH_CONTROL = _add_register(
    "flash_control",
    Access.READ_WRITE,
    Field("select", 1, "assert the chip select"),
    Field("drive", 1, "drive IO0, which is an input during a dual read"),
    Field("checksum", 1, "add the bytes that are sent or loaded to `flash_crc`"),
)
FLASH_SEND = _add_register(
    "flash_send",
    Access.WRITE,
    Field("byte", 8, "a byte for the flash"),
    Field("go", 1, "write 1 to exchange it"),
    Field("reset_crc", 1, "write 1 to restart `flash_crc`"),
)
FLASH_RECEIVED = _add_register(
    "flash_received", Access.READ, Field("byte", 8, "the flash's response to the last byte")
)
FLASH_DESTINATION = _add_register(
    "flash_destination", Access.READ_WRITE, Field("address", _SDRAM_ADDRESS_WIDTH, "in the SDRAM")
)
FLASH_LOAD = _add_register("flash_load", Access.WRITE, *_make_transfer_fields())
FLASH_CRC = _add_register("flash_crc", Access.READ, Field("value", 32, "zlib's CRC-32"))
RESERVED_BUFFERS = _add_register(
    "reserved_buffers",
    Access.READ_WRITE,
    Field("mask", BUFFER_COUNT, "bit n stops the capture from advancing to buffer n"),
)
