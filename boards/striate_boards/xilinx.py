"""What the Xilinx families share: the frame of Yosys's script, and the count of its cells."""

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar

from .board import CORE_NAME, COUNT_CELLS_COMMAND, TOP_NAME, Board
from .resources import Resources

NETLIST_FILE = f"{TOP_NAME}.edf"


def format_yosys_script(synthesis_commands: str, edif_options: str = "") -> str:
    """Return a script that reads the project, runs `synthesis_commands` and writes the netlist."""
    return f"""\
read_verilog {CORE_NAME}.v {TOP_NAME}.v
hierarchy -top {TOP_NAME}
proc
# No RAM address is read in the cycle that writes it, so no logic is needed for that case.
setparam -set COLLISION_X_MASK 1'1 t:$memrd_v2
{synthesis_commands}\
select -assert-none t:$* t:$scopeinfo %d
delete t:$scopeinfo
{COUNT_CELLS_COMMAND}
write_edif -pvector bra {edif_options} {NETLIST_FILE}
"""


class XilinxBoard(Board):
    """A board with a Xilinx device. Its build ends with Yosys's netlist and a vendor project."""

    luts_per_cell: ClassVar[Mapping[str, int]]
    """The keys are prefixes of cell types."""
    block_rams_per_cell: ClassVar[Mapping[str, int]]
    """In units of 18 kbit. The keys are prefixes of cell types."""

    def count_resources(self, cell_counts: Counter[str]) -> Resources:
        def sum_cells(weights: Mapping[str, int]) -> int:
            return sum(
                weight * count
                for cell_type, count in cell_counts.items()
                for prefix, weight in weights.items()
                if cell_type.startswith(prefix)
            )

        return Resources(
            multipliers=sum_cells({"DSP48": 1}),
            block_rams=sum_cells(self.block_rams_per_cell),
            luts=sum_cells(self.luts_per_cell),
            flip_flops=sum_cells({"FD": 1}),
        )
