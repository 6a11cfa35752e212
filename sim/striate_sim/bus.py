"""A bus to a SoC that Verilator has compiled into a shared library, with `shim.cpp`."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from striate_host.bus import BusError, HardwareTimeout, Words
from striate_model.fixed import Frame
from striate_model.registers import ADDRESS_WIDTH
from striate_model.settings import CONFIGS, Build

from .verilator import get_soc_library

_STATUS_SLAVE_ERROR = 1
"""The value of `kSlaveError` in `shim.cpp`."""
_CYCLES_PER_CALL = 200_000
"""The longest wait in one library call. Python handles Ctrl-C only between calls."""
_WIDE_BEAT_BYTES = 8


class SimBus:
    """A `striate_host.bus.Bus` to a simulated SoC that has just been reset.

    A non-zero `seed` fills the RAMs with random bits. `tracing` selects a slower simulator that
    supports `record_waves`.

    For each word of the `result` and `overlaps` regions, `result_write_cycles` and
    `overlap_write_cycles` hold the cycle of its last write, counted from the start of the job.
    """

    def __init__(self, build: Build | None = None, seed: int = 0, tracing: bool = False) -> None:
        library = ctypes.CDLL(str(get_soc_library(build or CONFIGS["full"], tracing)))
        library.sim_open.restype = ctypes.c_void_p
        library.sim_get_cycles.restype = ctypes.c_uint64
        library.sim_wait_for_interrupt.restype = ctypes.c_bool
        library.sim_send_video_frame.restype = ctypes.c_bool
        library.sim_send_wide_frame.restype = ctypes.c_bool
        self._library = library

        # These cover the probes' whole address range, so faulty RTL cannot overrun them.
        self.result_write_cycles = np.zeros(1 << 17, np.uint32)
        self.overlap_write_cycles = np.zeros(1 << 8, np.uint32)
        pointers = (self.result_write_cycles.ctypes, self.overlap_write_cycles.ctypes)
        self._handle = ctypes.c_void_p(library.sim_open(seed, *pointers))
        weakref.finalize(self, library.sim_close, self._handle)

    @property
    def cycles(self) -> int:
        return int(self._library.sim_get_cycles(self._handle))

    @contextmanager
    def record_waves(self, path: Path, first_cycle: int, last_cycle: int) -> Iterator[None]:
        """Record `first_cycle` to `last_cycle` of one job as FST. Cycle n starts at 10 * n ns."""
        self._library.sim_open_waves(self._handle, os.fsencode(path), first_cycle, last_cycle)
        try:
            yield
        finally:
            self._library.sim_close_waves(self._handle)

    def read(self, address: int, count: int) -> Words:
        words = np.empty(count, np.uint32)
        self._transfer_words(address, words, is_write=False)
        return words

    def write(self, address: int, words: Words) -> None:
        self._transfer_words(address, np.ascontiguousarray(words, np.uint32), is_write=True)

    def send_video_frame(self, frame: Frame, timeout_cycles: int = 1000) -> None:
        """Send a frame to the video port, one pixel per cycle. `timeout_cycles` is per pixel."""
        pixels = np.ascontiguousarray(frame, np.uint8)
        if not self._library.sim_send_video_frame(
            self._handle, pixels.ctypes, *frame.shape, timeout_cycles
        ):
            raise HardwareTimeout(f"the video port stalled for {timeout_cycles:,} cycles")

    def send_wide_frame(self, lines: Frame, timeout_cycles: int = 1000) -> None:
        """Send lines of YUYV bytes to the wide video port, four pixels per cycle."""
        beats = np.pad(lines, ((0, 0), (0, -lines.shape[1] % _WIDE_BEAT_BYTES))).view("<u8")
        if not self._library.sim_send_wide_frame(
            self._handle, beats.ctypes, *beats.shape, timeout_cycles
        ):
            raise HardwareTimeout(f"the wide video port stalled for {timeout_cycles:,} cycles")

    def wait_for_interrupt(self, cycles: int) -> bool:
        full_call_count, remainder = divmod(cycles, _CYCLES_PER_CALL)
        # The cycle counter appears only on a terminal, and only after 2 seconds.
        with tqdm(
            desc="simulating", unit=" cycles", unit_scale=True, delay=2, leave=False, disable=None
        ) as progress_bar:
            for call_cycles in [_CYCLES_PER_CALL] * full_call_count + [remainder]:
                if self._library.sim_wait_for_interrupt(self._handle, ctypes.c_uint64(call_cycles)):
                    return True
                progress_bar.update(call_cycles)
        return False

    def _transfer_words(self, address: int, words: Words, *, is_write: bool) -> None:
        operation = "write" if is_write else "read"
        if not 0 <= address <= (1 << ADDRESS_WIDTH) - 4 * len(words):
            raise BusError(f"a {operation} at {address:#x} is outside the SoC's address range")
        current_address = ctypes.c_uint32(address)
        pointer = words.ctypes.data_as(ctypes.c_void_p)
        status = self._library.sim_transfer_words(
            self._handle, is_write, ctypes.byref(current_address), pointer, len(words)
        )
        if status == _STATUS_SLAVE_ERROR:
            raise BusError(
                f"the SoC returned SLVERR for a {operation} at {current_address.value:#x}"
            )
        if status:
            raise HardwareTimeout(f"a {operation} at {current_address.value:#x} timed out")
