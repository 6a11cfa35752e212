"""The camera's board, simulated from reset and accessed only through its pins."""

import ctypes
import weakref
from dataclasses import dataclass
from enum import IntEnum
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate_firmware.build import build_boot_rom
from striate_host.bus import HardwareError
from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.camera.flash_layout import ERASED_BYTE, FLASH_BYTES, IMAGE_OFFSET
from striate_model.camera.frame_buffer import FRAME_BYTES, FRAME_HEIGHT, FRAME_WIDTH
from striate_model.etherbone import DEFAULT_IP_ADDRESS
from striate_model.fixed import Frame
from striate_model.uartbone import BAUD
from striate_model.validation import check_argument
from striate_tools.external import ToolError

from ..verilator import get_or_compile_library

_GENERATOR_PACKAGES = ("litedram", "liteeth", "litex", "migen", "pythondata-cpu-vexriscv")
_EVENT = np.dtype([("cycle", np.int64), ("kind", np.int32), ("value", np.int32)])
_EVENT_CAPACITY = 1024
_MAX_ETHERNET_FRAME_BYTES = 2048


class EventKind(IntEnum):
    SERIAL_BYTE = 0
    SENSOR_FRAME_END = 1
    MONITOR_FRAME_START = 2
    MONITOR_FRAME_END = 3


class Event(NamedTuple):
    cycle: int
    kind: EventKind
    value: int
    """The byte of a SERIAL_BYTE."""


@dataclass(frozen=True)
class Devices:
    """What is connected to the board. An absent device's clock does not run, which saves time."""

    has_sensor: bool = True
    has_monitor: bool = True
    has_ethernet: bool = False
    erase_seconds: float = 0.15
    """The flash's time for an erase. The default is the data sheet's typical time."""
    is_flash_protected: bool = False
    stuck_sdram_mask: int = 0
    """The SDRAM's data lines that always read as 0."""
    skips_idle_soc: bool = True
    """Omit the recogniser's and the detector's clock edges between jobs. This changes no pin."""


def get_camera_library() -> Path:
    """Return the camera's simulator, with Etherbone, compiling it if it is not in the cache."""
    boot_rom = build_boot_rom()

    def generate_verilog() -> str:
        from striate_hw.camera.system import CameraSystem

        from ..simulation_verilog import to_simulation_verilog
        from .pins import DETECTOR_DOMAIN, SOC_DOMAIN, RegisteredPins

        system = CameraSystem(boot_rom, DEFAULT_IP_ADDRESS, SOC_DOMAIN, DETECTOR_DOMAIN)
        verilog = to_simulation_verilog(RegisteredPins(system), "striate")
        return "\n".join([verilog, *system.generate_sources().values()])

    try:
        versions = [version(name) for name in _GENERATOR_PACKAGES]
    except PackageNotFoundError as error:
        raise ToolError(f"{error.name} is not installed: install the `camera` extra") from None
    parameters = (boot_rom, Path(__file__).with_name("pins.py").read_text(), versions)
    return get_or_compile_library(parameters, generate_verilog, "camera/shim.cpp")


def _get_frame_bytes(yuyv_lines: Frame) -> bytes:
    if yuyv_lines.nbytes != FRAME_BYTES:
        raise ValueError(f"a frame must have {FRAME_BYTES} bytes, not {yuyv_lines.nbytes}")
    return yuyv_lines.tobytes()


class SimulatedCamera:
    """A board whose flash holds `image` at IMAGE_OFFSET. Its clocks run only in `run_cycles`.

    Attributes
    ----------
    cycles : int
        The cycles of `sync` since power-up.
    """

    def __init__(
        self, image: bytes, devices: Devices | None = None, library_path: Path | None = None
    ) -> None:
        devices = devices or Devices()
        check_argument(
            len(image) <= FLASH_BYTES - IMAGE_OFFSET,
            f"the image must have at most {FLASH_BYTES - IMAGE_OFFSET:,} bytes, not {len(image):,}",
        )
        self.cycles = 0
        self._flash = bytearray(ERASED_BYTE * FLASH_BYTES)
        self._flash[IMAGE_OFFSET : IMAGE_OFFSET + len(image)] = image
        self._library = library = ctypes.CDLL(str(library_path or get_camera_library()))
        library.camera_open.restype = ctypes.c_void_p
        library.camera_get_picture.restype = ctypes.c_void_p
        library.camera_get_error.restype = ctypes.c_char_p
        options = (
            *(devices.has_sensor, devices.has_monitor, devices.has_ethernet),
            SYSTEM_HZ // BAUD,
            round(devices.erase_seconds * SYSTEM_HZ),
            devices.is_flash_protected,
            devices.stuck_sdram_mask,
            devices.skips_idle_soc,
        )
        self._handle = ctypes.c_void_p(
            library.camera_open(
                (ctypes.c_int32 * len(options))(*options),
                (ctypes.c_uint8 * FLASH_BYTES).from_buffer(self._flash),
            )
        )
        weakref.finalize(self, library.camera_close, self._handle)

    def run_cycles(self, cycle_count: int) -> None:
        """Advance the simulation. Raises HardwareError if the board violates a device's rules."""
        self._library.camera_run(self._handle, cycle_count)
        self.cycles += cycle_count
        if error := self._library.camera_get_error(self._handle):
            raise HardwareError(error.decode())

    def take_events(self) -> list[Event]:
        """Return the events since the last call, in order."""
        buffer = np.empty(_EVENT_CAPACITY, _EVENT)
        rows = []
        while count := self._library.camera_take_events(self._handle, buffer.ctypes, len(buffer)):
            rows += buffer[:count].tolist()
        return [Event(cycle, EventKind(kind), value) for cycle, kind, value in rows]

    def get_leds(self) -> int:
        return int(self._library.camera_get_leds(self._handle))

    def set_button(self, is_pressed: bool) -> None:
        self._library.camera_set_button(self._handle, is_pressed)

    def read_flash(self, offset: int = 0, size: int = FLASH_BYTES) -> bytes:
        """Return up to `size` of the flash's current bytes, from IMAGE_OFFSET + `offset` on."""
        return bytes(memoryview(self._flash)[IMAGE_OFFSET + offset :][:size])

    def queue_frame(self, yuyv_lines: Frame) -> None:
        """Have the sensor show a frame for one period. The last one repeats."""
        self._library.camera_queue_frame(self._handle, _get_frame_bytes(yuyv_lines))

    def trigger_frame(self, yuyv_lines: Frame) -> None:
        """Have the sensor abandon its frame and its queue, and send this frame at twice its rate.

        The frame then repeats at the normal rate. An OV7670 cannot do this, but it saves time.
        """
        self._library.camera_trigger_frame(self._handle, _get_frame_bytes(yuyv_lines))

    def start_sensor(self) -> None:
        """Begin the sensor's first frame. Until then, it sends only its clock."""
        self._library.camera_start_sensor(self._handle)

    def get_picture(self) -> Frame:
        """Return the monitor's last complete frame, as RGB."""
        shape = (FRAME_HEIGHT, FRAME_WIDTH, 3)
        address = self._library.camera_get_picture(self._handle)
        return np.frombuffer(ctypes.string_at(address, int(np.prod(shape))), np.uint8).reshape(
            shape
        )

    def send_serial_bytes(self, data: bytes) -> None:
        self._library.camera_send_serial(self._handle, data, len(data))

    def send_ethernet_frame(self, frame: bytes) -> None:
        self._library.camera_send_ethernet(self._handle, frame, len(frame))

    def receive_ethernet_frames(self) -> list[bytes]:
        buffer = ctypes.create_string_buffer(_MAX_ETHERNET_FRAME_BYTES)
        frames = []
        while (
            size := self._library.camera_receive_ethernet(self._handle, buffer, len(buffer))
        ) >= 0:
            frames.append(buffer.raw[:size])
        return frames
