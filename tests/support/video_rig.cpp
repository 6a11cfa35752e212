// Streams frames through an exported video core, with no input gaps.
//
// Usage: video_rig WIDTH HEIGHT STALL_PERCENT [ADDRESS WORD]...
// It writes the registers, reads the pixels from input.bin, and writes output.bin. It prints the
// cycle of each output frame's first pixel, counted from the first input.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "Vstriate.h"

namespace {

constexpr int kSettlingCycles = 1000;
constexpr long kTimeoutCycles = 1000000;  // with no output

void advance_clock(Vstriate& core) {
  core.aclk = 0;
  core.eval();
  core.aclk = 1;
  core.eval();
}

void check_condition(bool condition, const char* message) {
  if (!condition) {
    std::fprintf(stderr, "%s\n", message);
    std::exit(1);
  }
}

void write_register(Vstriate& core, unsigned address, unsigned word) {
  core.s_axi_awaddr = address;
  core.s_axi_wdata = word;
  core.s_axi_wstrb = 0xF;
  core.s_axi_awvalid = core.s_axi_wvalid = core.s_axi_bready = 1;
  for (long cycle = 0; !core.s_axi_bvalid; ++cycle) {
    check_condition(cycle < kTimeoutCycles, "a register write timed out");
    const bool is_address_accepted = core.s_axi_awready;
    const bool is_data_accepted = core.s_axi_wready;
    advance_clock(core);
    core.s_axi_awvalid &= !is_address_accepted;
    core.s_axi_wvalid &= !is_data_accepted;
  }
  check_condition(core.s_axi_bresp == 0, "a register write failed");
  advance_clock(core);
}

}  // namespace

int main(int argc, char** argv) {
  const size_t width = std::atol(argv[1]);
  const size_t pixel_count = width * std::atol(argv[2]);
  const unsigned stall_percent = std::atoi(argv[3]);
  std::ifstream input_file("input.bin", std::ios::binary);
  const std::vector<char> input(std::istreambuf_iterator<char>(input_file), {});
  std::ofstream output_file("output.bin", std::ios::binary);

  Verilated::randReset(2);
  Vstriate core;
  core.s_axi_awvalid = core.s_axi_wvalid = core.s_axi_arvalid = core.s_axis_tvalid = 0;
  core.aresetn = 0;
  advance_clock(core);
  core.aresetn = 1;
  for (int index = 4; index + 1 < argc; index += 2) {
    write_register(core, std::atol(argv[index]), std::atol(argv[index + 1]));
  }
  for (int cycle = 0; cycle < kSettlingCycles; ++cycle) advance_clock(core);

  std::minstd_rand generator(1);
  size_t input_count = 0;
  size_t output_count = 0;
  long last_output_cycle = 0;
  for (long cycle = 0; output_count < input.size(); ++cycle) {
    check_condition(cycle - last_output_cycle < kTimeoutCycles, "the output timed out");
    core.s_axis_tvalid = input_count < input.size();
    core.s_axis_tdata = input[input_count % input.size()];
    core.s_axis_tuser = input_count % pixel_count == 0;
    core.s_axis_tlast = input_count % width == width - 1;
    core.m_axis_tready = generator() % 100 >= stall_percent;
    input_count += core.s_axis_tvalid && core.s_axis_tready;
    if (core.m_axis_tvalid && core.m_axis_tready) {
      check_condition(core.m_axis_tuser == (output_count % pixel_count == 0), "tuser is wrong");
      check_condition(core.m_axis_tlast == (output_count % width == width - 1), "tlast is wrong");
      if (core.m_axis_tuser) std::printf("%ld\n", cycle);
      output_file.put(core.m_axis_tdata);
      ++output_count;
      last_output_cycle = cycle;
    }
    advance_clock(core);
  }
}
