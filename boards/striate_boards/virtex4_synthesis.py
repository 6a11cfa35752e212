"""Yosys's commands for the Virtex-4: its standard flow, and a flow that minimises the LUT count."""

from .board import TOP_NAME
from .xilinx import format_yosys_script

_SYNTHESISE = "synth_xilinx -family xc4v -ise -flatten -noiopad -noclkbuf -nowidelut"
_MIN_DSP_ADDER_WIDTH = 24
"""An adder becomes a DSP48 if both operands have at least this many bits."""
_MAX_DSP_ADDER_WIDTH = 36
"""The width of the DSP48's A and B ports together."""
_MAX_DSP_ADDER_COUNT = 72
"""The two DSP48s of a tile share one C port, and each adder needs it. This leaves a quarter of the
XC4VSX35's 96 tiles free of adders."""
_ABC_AREA_SCRIPT = (
    "strash; dch; if -a; mfs2; strash; dch; if -a; mfs2; lutpack; "
    "&get -n -m; &st; &synch2; &if -a -K 4; &mfs; &put"
)

_DSP_ADDER_RULE = """\
// P = C + A:B or C - A:B, with no register.
(* techmap_celltype = "$add $sub" *)
module dsp48_adder (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CELLTYPE_ = "";
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;
  localparam IS_SIGNED = A_SIGNED && B_SIGNED;
  wire [47:0] extended_a = {{48{IS_SIGNED && A[A_WIDTH-1]}}, A};
  wire [35:0] extended_b = {{36{IS_SIGNED && B[B_WIDTH-1]}}, B};
  wire [47:0] result;
  DSP48 #(
    .AREG(0), .BREG(0), .CREG(0), .MREG(0), .PREG(0), .CARRYINREG(0), .CARRYINSELREG(0),
    .OPMODEREG(0), .SUBTRACTREG(0), .LEGACY_MODE("NONE")
  ) _TECHMAP_REPLACE_ (
    .C(extended_a), .A(extended_b[35:18]), .B(extended_b[17:0]), .P(result),
    .OPMODE(7'b011_00_11), .SUBTRACT(_TECHMAP_CELLTYPE_ == "$sub"),
    .CARRYIN(1'b0), .CARRYINSEL(2'b00), .BCIN(18'b0), .PCIN(48'b0)
  );
  assign Y = result;
endmodule
"""
_WIDE_MULTIPLEXER_RULE = r"""
module \$_MUX4_ (input A, B, C, D, S, T, output Y);
  wire low, high;
  LUT3 #(.INIT(8'hca)) low_lut (.I0(A), .I1(B), .I2(S), .O(low));
  LUT3 #(.INIT(8'hca)) high_lut (.I0(C), .I1(D), .I2(S), .O(high));
  MUXF5 _TECHMAP_REPLACE_ (.I0(low), .I1(high), .S(T), .O(Y));
endmodule

module \$_MUX8_ (input A, B, C, D, E, F, G, H, S, T, U, output Y);
  wire low, high;
  \$_MUX4_ low_half (.A(A), .B(B), .C(C), .D(D), .S(S), .T(T), .Y(low));
  \$_MUX4_ high_half (.A(E), .B(F), .C(G), .D(H), .S(S), .T(T), .Y(high));
  MUXF6 _TECHMAP_REPLACE_ (.I0(low), .I1(high), .S(U), .O(Y));
endmodule
"""
_DSP_ADDER_FILE = "techmap_dsp_adder.v"
_WIDE_MULTIPLEXER_FILE = "techmap_wide_multiplexer.v"


def _format_shift_register_commands(min_length: int) -> str:
    return f"""\
# Yosys infers shift registers only for later families, but up to 17 stages map to the Virtex-4's.
xilinx_srl -fixed -minlen {min_length}
techmap -map +/xilinx/cells_map.v t:$__XILINX_SHREG_
opt_clean
select -assert-none t:SRLC32E
"""


_STANDARD_COMMANDS = f"""\
{_SYNTHESISE} -top {TOP_NAME}
{_format_shift_register_commands(min_length=2)}\
"""
_LOW_AREA_COMMANDS = f"""\
{_SYNTHESISE} -top {TOP_NAME} -run :map_dsp
pmux2shiftx
{_SYNTHESISE} -run map_dsp:coarse

# Wide adders use the spare DSP48s. `%R` limits their number, with a fixed random seed.
select -set adders t:$add t:$sub %u r:Y_WIDTH<={_MAX_DSP_ADDER_WIDTH} %i
techmap -map {_DSP_ADDER_FILE} @adders r:A_WIDTH>={_MIN_DSP_ADDER_WIDTH} %i \
r:B_WIDTH>={_MIN_DSP_ADDER_WIDTH} %i %R{_MAX_DSP_ADDER_COUNT}
techmap -map +/cmp2lut.v -map +/cmp2lcu.v -D LUT_WIDTH=4
alumacc
opt -fast

# Short FIFOs use LUT RAM, not flip-flops and multiplexers. A table that fills 80 LUTs or more,
# and that fits the width of one block RAM, uses that.
memory -nomap
select -set rams t:$mem_v2 r:WR_PORTS=1 %i
setattr -set ram_style "distributed" @rams r:SIZE<=16 %i
setattr -set ram_style "block" @rams r:RD_CLK_ENABLE=1'1 %i r:SIZE>=32 %i r:WIDTH>=20 %i \
r:WIDTH<=36 %i
{_SYNTHESISE} -run map_memory:fine

# With MUXF5 and MUXF6, a multiplexer takes one LUT for every two inputs.
techmap t:$shiftx t:$bmux
opt_expr -mux_undef -mux_bool
opt_clean
muxcover -mux4 -mux8=420 -nodecode -nopartial
techmap -map {_WIDE_MULTIPLEXER_FILE}

techmap -map +/techmap.v -map +/xilinx/arith_map.v -D LUT_SIZE=4
opt -fast
dfflegalize -cell $_DFFE_?P?P_ 01 -cell $_SDFFE_?P?P_ 01
abc -lut 4 -script +{_ABC_AREA_SCRIPT.replace("; ", ";").replace(" ", ",")}
opt_clean
techmap -map +/xilinx/ff_map.v -map +/xilinx/lut_map.v -D LUT_WIDTH=4
{_format_shift_register_commands(min_length=3)}\
setundef -undriven -zero
{_SYNTHESISE} -run finalize:
"""


def generate_synthesis_files(low_area: bool) -> dict[str, str]:
    """Return the text of Yosys's script and of each file that it includes, by file name."""
    if not low_area:
        return {f"{TOP_NAME}.ys": format_yosys_script(_STANDARD_COMMANDS)}
    return {
        f"{TOP_NAME}.ys": format_yosys_script(_LOW_AREA_COMMANDS),
        _DSP_ADDER_FILE: _DSP_ADDER_RULE,
        _WIDE_MULTIPLEXER_FILE: _WIDE_MULTIPLEXER_RULE,
    }
