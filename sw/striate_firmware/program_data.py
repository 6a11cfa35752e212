"""A CNN program in the format of the C driver."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from striate_model import registers as regs
from striate_model.cnn import formats
from striate_model.cnn.array import from_stored_format
from striate_model.cnn.compiler.allocation import CapacityError, Shape
from striate_model.cnn.compiler.assembler import assemble_program
from striate_model.cnn.interpreter import needs_host
from striate_model.cnn.operations import Memory, Plane
from striate_model.cnn.output_function import STANDARD, UNITY, OutputFunction
from striate_model.cnn.program import Program
from striate_model.errors import InputError
from striate_model.settings import Build
from striate_model.validation import check_argument

from . import data_layout as layout
from .soc_header import pack_version

_CODE_WIDTHS = {
    Memory.STATE: formats.VALUE_WIDTH + 1,
    Memory.GREY: formats.GREY_WIDTH,
    Memory.BINARY: 1,
}
"""The bits of one cell, as the bus reads it."""


@dataclass(frozen=True)
class PixelProgram:
    """A program, and how its planes correspond to images of 8-bit pixels."""

    program: Program
    inputs: Mapping[str, Plane]
    """Each of the program's inputs, by the name that the driver uses."""
    binary_inputs: Collection[str] = ()
    """The inputs that were compiled on the assumption that every pixel is black or white."""
    output_functions: Mapping[str, OutputFunction] = field(default_factory=dict)
    """The function that converts a state to each output. The default is the standard function."""
    is_feedforward: bool = False
    """Whether the program is a template that one step settles."""


def _tabulate_pixels(memory: Memory, function: OutputFunction) -> list[int]:
    """Return the PIXEL_RANGE words that convert every possible cell of `memory` to a pixel."""
    codes = np.arange(1 << _CODE_WIDTHS[memory])
    contents = formats.decode_state(codes) if memory is Memory.STATE else codes
    values = from_stored_format(memory, contents)
    pixels = formats.values_to_pixels(function(values))
    overflows = (np.abs(values) > formats.UNITY_RANGE) & (function == UNITY)
    has_changed = (pixels[1:] != pixels[:-1]) | (overflows[1:] != overflows[:-1])
    return [
        layout.PIXEL_RANGE.pack_fields(
            pixel=int(pixels[code]), overflows=int(overflows[code]), first_code=code
        )
        for code in (0, *codes[1:][has_changed].tolist())
    ]


def _check_single_job(program: Program, shape: Shape, build: Build) -> None:
    height, width = shape
    check_argument(build.cnn, "the build has no CNN: use a --config that has one, such as cnn")
    check_argument(
        1 <= min(shape) <= max(shape) <= build.size,
        f"--size must be 1x1 to {build.size}x{build.size}, the cell array's size, not "
        f"{width}x{height}: the C driver does not divide an image into tiles",
    )
    check_argument(
        not needs_host(program),
        f"{program.name} settles so slowly that the host must detect its equilibrium, which the C "
        "driver does not do: give the template a `time`",
    )


def pack_program_data(source: PixelProgram, shape: Shape, build: Build) -> bytes:
    """Return the data for `striate_open_program`, for images of `shape` (rows, columns).

    Raises InputError unless `build` can run the program as one job.
    """
    program = source.program
    _check_single_job(program, shape, build)
    try:
        assembly = assemble_program(program, shape, build)
    except CapacityError as error:
        raise InputError(
            f"{error}; the C driver does not divide an image into tiles, so reduce --size, "
            "or use a larger build"
        ) from None

    def pack_plane(plane: Plane, requires_binary: bool, table: range) -> bytes:
        top, left = assembly.plane_positions[plane]
        return layout.pack_record(
            layout.PLANE,
            memory=plane.memory,
            top=top,
            left=left,
            requires_binary=requires_binary,
            table_offset=table.start,
            table_word_count=len(table),
        )

    planes = [
        pack_plane(plane, name in source.binary_inputs, range(0))
        for name, plane in source.inputs.items()
    ]
    table_words: list[int] = []
    for name, plane in program.outputs.items():
        table_offset = len(table_words)
        table_words += _tabulate_pixels(plane.memory, source.output_functions.get(name, STANDARD))
        planes.append(pack_plane(plane, False, range(table_offset, len(table_words))))

    height, width = shape
    summary = layout.pack_record(
        layout.PROGRAM_SUMMARY,
        version=pack_version(regs.get_version(build)),
        **{item.name: item.pack_fields(**build.to_fields()) for item in regs.BUILD_REGISTERS},
        width=width,
        height=height,
        input_count=len(source.inputs),
        plane_count=len(planes),
        last_operation_address=min(
            address
            for address, operation_index in assembly.operation_indices.items()
            if operation_index >= len(program.operations) - 1
        ),
        is_feedforward=source.is_feedforward,
    )
    return layout.pack_sections(
        layout.DataKind.PROGRAM,
        summary=summary,
        code=layout.pack_words(assembly.words),
        planes=b"".join(planes),
        plane_names=layout.pack_strings([*source.inputs, *program.outputs]),
        pixel_tables=layout.pack_words(table_words),
    )
