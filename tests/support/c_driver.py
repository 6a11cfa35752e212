"""Compiles exported C files for this computer, and connects the drivers to a simulated core."""

import ctypes
import subprocess
from ctypes import CFUNCTYPE, POINTER, c_bool, c_size_t, c_uint32, c_void_p
from enum import IntEnum

import numpy as np

from striate.cli import main
from striate.export.files import write_generated_files

WARNING_FLAGS = ("-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror")
Status = IntEnum(
    "Status",
    "OK WRONG_HARDWARE INVALID_FRAME TIMEOUT INVALID_DATA WRONG_VERSION UNKNOWN_PLANE NOT_SETTLED "
    "OVERFLOW TOO_MANY_ENTRIES",
    start=0,
)
Transfer = CFUNCTYPE(None, c_void_p, c_uint32, POINTER(c_uint32), c_uint32)
Wait = CFUNCTYPE(c_bool, c_void_p)


class Bus(ctypes.Structure):
    _fields_ = (("context", c_void_p), ("read", Transfer), ("write", Transfer), ("wait", Wait))


def compile_library(directory, sources=None):
    """Write `sources` into `directory`, and load a library of all its C files."""
    write_generated_files(directory, sources or {})
    names = [path.name for path in directory.glob("*.c")]
    command = ["cc", "-std=c99", *WARNING_FLAGS, "-shared", "-fPIC", "-Wl,-z,defs", *names]
    subprocess.run([*command, "-o", "library.so"], cwd=directory, check=True)
    return ctypes.CDLL(str(directory / "library.so"))


def connect_bus(core, timeout_cycles=1_000_000):
    """Return a pointer to a `striate_bus` for `core`, which has the methods of a SimBus.

    pytest reports an exception in a callback, such as a BusError, as an unraisable exception.
    """

    def read_words(_, address, words, count):
        np.ctypeslib.as_array(words, (count,))[:] = core.read(address, count)

    def write_words(_, address, words, count):
        core.write(address, np.ctypeslib.as_array(words, (count,)).copy())

    wait = Wait(lambda _: core.wait_for_interrupt(timeout_cycles))
    return ctypes.pointer(Bus(None, Transfer(read_words), Transfer(write_words), wait))


def run_export(directory, *arguments):
    command = ["export", *map(str, arguments), "-o", str(directory), "--backend", "model"]
    assert main(command) == 0


def to_data_arguments(data):
    """Return the C arguments `data` and `byte_count` for an aligned copy of the bytes `data`."""
    return ctypes.create_string_buffer(data, len(data) + 16), c_size_t(len(data))


def export_binary(directory, *arguments):
    """Run `striate export ARGUMENTS --format bin`, and return the file's contents."""
    run_export(directory, *arguments, "--format", "bin", "--name", "exported")
    return (directory / "exported.bin").read_bytes()


def copy_string(library, table, index, buffer_size=100):
    buffer = ctypes.create_string_buffer(buffer_size)
    library.striate_copy_string(c_void_p(table), index, buffer, c_size_t(buffer_size))
    return buffer.value.decode()
