// Streams input.bin through the video core `striate`, with no gaps, stalls or bus accesses.
// Arguments: the input's width and height, the number of output beats, and the timeout in cycles.
// Writes each output beat's tdata, tuser and tlast to output.bin, and prints the cycle of each
// tuser, counted from the first input beat.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include "Vstriate.h"

constexpr int STARTUP_CYCLES = 2000;

static void run_cycle(Vstriate &core) {
    core.aclk = 0;
    core.eval();
    core.aclk = 1;
    core.eval();
}

int main(int, char **arguments) {
    const size_t width = std::atol(arguments[1]);
    const size_t pixel_count = width * std::atol(arguments[2]);
    const size_t output_count = std::atol(arguments[3]);
    const size_t timeout_cycles = std::atol(arguments[4]);
    std::ifstream input("input.bin", std::ios::binary);
    const std::vector<unsigned char> pixels(std::istreambuf_iterator<char>(input), {});
    std::ofstream output("output.bin", std::ios::binary);

    Vstriate core;
    core.m_axis_tready = 1;
    for (int cycle = 0; cycle < STARTUP_CYCLES; cycle++) {
        core.aresetn = cycle > 0;
        run_cycle(core);
    }

    // Every output is a register, so its value before a clock edge is known after the last edge.
    size_t input_index = 0;
    for (size_t cycle = 0, output_index = 0; output_index < output_count; cycle++) {
        if (cycle == timeout_cycles) return EXIT_FAILURE;
        core.s_axis_tvalid = input_index < pixels.size();
        if (core.s_axis_tvalid) {
            core.s_axis_tdata = pixels[input_index];
            core.s_axis_tuser = input_index % pixel_count == 0;
            core.s_axis_tlast = input_index % width == width - 1;
            input_index += core.s_axis_tready;
        }
        if (core.m_axis_tvalid) {
            output << core.m_axis_tdata << core.m_axis_tuser << core.m_axis_tlast;
            if (core.m_axis_tuser) std::printf("%zu\n", cycle);
            output_index++;
        }
        run_cycle(core);
    }
}
