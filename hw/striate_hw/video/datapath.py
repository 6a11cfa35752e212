"""The interface between the shell and a core's datapath."""

from amaranth import Shape
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.core import VideoCore
from striate_model.video.registers import Table

from ..bus.register_file import make_register_layout
from ..memory.ram import make_table_port

SETTLING_CYCLES = 8
"""The least number of cycles from a change of any setting to the datapath's next input."""


def make_entry_port(table: Table) -> wiring.Signature:
    """Return the port on which a datapath receives the entries of `table`."""
    return make_table_port(Shape(table.field.width, table.field.signed), table.length)


def make_setting_members(core: VideoCore) -> dict[str, wiring.Member]:
    """Return a datapath's input for each setting register and each table, under its name.

    Settings change only while the datapath holds no pixel. The registers change first, and
    `settings_changed` pulses in the first cycle of their new values. Each table then sends all of
    its entries in order, one per cycle. All of this also happens after reset.
    """
    members = {
        register.name: In(make_register_layout(register)) for register in core.setting_registers
    }
    members["settings_changed"] = In(1)
    return members | {table.name: In(make_entry_port(table)) for table in core.tables}


def make_datapath_members(core: VideoCore) -> dict[str, wiring.Member]:
    """Return a datapath's members: its settings, and the pixel streams `i` and `o`.

    Both streams carry complete frames in raster order, with no flags. A frame's last output must
    follow its last input, and must not wait for the next frame.
    """
    return {
        "i": In(stream.Signature(core.input_format.pixel_width)),
        "o": Out(stream.Signature(core.output_format.pixel_width)),
        **make_setting_members(core),
    }
