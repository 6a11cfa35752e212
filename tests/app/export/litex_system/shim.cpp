// Clocks the design until it calls $finish. The exit status is 1 after a timeout.
#include "Vsystem.h"

constexpr int TIMEOUT_CYCLES = 1000000;

double sc_time_stamp() { return 0; }

int main() {
    Vsystem top;
    for (int edge = 0; edge < 2 * TIMEOUT_CYCLES && !Verilated::gotFinish(); ++edge) {
        top.sys_clk = edge % 2;
        top.eval();
    }
    return !Verilated::gotFinish();
}
