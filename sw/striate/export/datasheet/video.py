"""The sections of a video core's datasheet."""

from striate_model.register_manual import format_table
from striate_model.video.core import FrameFormat, VideoCore
from striate_model.video.registers import Table

from ..docstrings import read_docstring
from ..instance import CoreInstance
from .examples import format_video_example
from .markdown import SIGN_RULE, Sections, format_register_table

_START = """\
The core processes frames from reset, with the reset values of its registers. Without a CPU, tie
the `s_axi_*` inputs to 0. With one, the driver changes the settings:"""


def _make_format_row(prefix: str, frame: FrameFormat) -> list[str]:
    size = f"{frame.width}x{frame.height}"
    return [f"`{prefix}`", size, f"{frame.pixel_width} bits, unsigned", frame.doc]


def _make_table_row(table: Table) -> list[str]:
    entry_format = f"{table.field.width} bits, {'signed' if table.field.signed else 'unsigned'}"
    cells = [f"0x{table.address:X}", f"`{table.name}`", f"{table.length:,}", entry_format]
    return [*cells, table.field.doc]


def _describe_timing(core: VideoCore) -> list[str]:
    cycles_per_pixel = core.cycles_per_frame / core.input_format.pixel_count
    return [
        "With the reset settings, and no gap or stall on either stream, a frame takes "
        f"{core.cycles_per_frame:,} cycles, or {cycles_per_pixel:.3g} per input pixel. "
        f"That is {100e6 / core.cycles_per_frame:,.1f} frames per second at 100 MHz.",
        "The latency from a frame's first input beat to its first output beat is "
        f"{core.latency_cycles:,} cycles.",
    ]


def generate_video_sections(instance: CoreInstance, core: VideoCore) -> Sections:
    format_rows = [
        _make_format_row("s_axis", core.input_format),
        _make_format_row("m_axis", core.output_format),
    ]
    formats = [
        "Both streams are AXI4-Stream video, with one pixel per beat in raster order.",
        format_table(("stream", "frame", "pixel", "meaning"), format_rows),
        *read_docstring(type(instance.top.core)).paragraphs[1:],
    ]
    registers = [SIGN_RULE, format_register_table(core.registers, core)]
    if core.tables:
        registers += [
            "A table has one entry per word, and can be read and written. "
            f"`{instance.module_name}.json` has its contents after reset.",
            format_table(
                ("offset", "table", "entries", "format", "description"),
                map(_make_table_row, core.tables),
            ),
        ]
    return Sections(
        [core.summary, *read_docstring(type(core)).paragraphs[1:]],
        formats,
        _describe_timing(core),
        [_START, format_video_example(instance.module_name)],
        registers,
    )
