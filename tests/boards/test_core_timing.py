"""`python -m striate_boards.core_timing`, on a counter with the clock of an exported core."""

import pytest

from striate_boards.core_timing import measure_core
from striate_boards.ecp5_devices import Ecp5Part
from striate_model.errors import InputError
from support.marks import mark_slow_except

PART = Ecp5Part("LFE5U-25F", "BG381", "6")
COUNTER = """
module counter(input aclk, input [31:0] step, output reg [31:0] total);
  always @(posedge aclk) total <= total + step;
endmodule
"""


@pytest.mark.parametrize("placer", mark_slow_except(["nextpnr", "striate"], "nextpnr"))
def test_resources_exclude_the_harness_and_the_clock_is_the_carry_chains(tmp_path, placer):
    (tmp_path / "counter.v").write_text(COUNTER)
    timing = measure_core(tmp_path / "counter.v", PART, tmp_path / "build", placer=placer)
    assert (timing.resources.luts, timing.resources.flip_flops) == (32, 32)
    assert 150 < timing.fmax_mhz < 400


def test_module_must_have_the_name_of_its_file(tmp_path):
    (tmp_path / "other.v").write_text(COUNTER)
    with pytest.raises(InputError, match="a module other with the port aclk"):
        measure_core(tmp_path / "other.v", PART, tmp_path / "build")
