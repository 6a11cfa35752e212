// The clock loop and a blocking AXI4-Lite master for bus.py, which makes one call per transfer.
// Verilator spells the `__` in a port's name as `___05F`.

#include <cstdint>

#include "Vstriate.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif

namespace {

constexpr int kAccessTimeoutCycles = 1000;
constexpr int kTileColumns = 16;
constexpr int kClockPeriodNs = 10;
enum Status { kOkay, kSlaveError, kTimedOut };

template <typename Beat>
struct VideoPort {
    Beat& data;
    CData &user, &last, &valid, &ready;
};

struct Sim {
    VerilatedContext context;
    Vstriate* top = nullptr;
    uint64_t cycles = 0;
    // For each word of the `result` and `overlaps` regions, the job's cycle at its last write.
    uint32_t* result_write_cycles;
    uint32_t* overlap_write_cycles;

    void record_write_cycles() {
        const uint32_t cycle = top->probe___05Fcycle;
        const uint32_t half_mask = top->probe___05Fword_mask;
        for (int half = 0; half_mask >> half; ++half)
            if (half_mask >> half & 1) result_write_cycles[2 * top->probe___05Fword_address + half] = cycle;
        const uint32_t lane_mask = top->probe___05Flane_mask;
        for (int lane = 0; lane_mask >> lane; ++lane)
            if (lane_mask >> lane & 1) {
                // A lane writes one column of the tile's two rows.
                uint32_t* tile = result_write_cycles + 2 * kTileColumns * top->probe___05Ftile_address;
                tile[lane] = tile[kTileColumns + lane] = cycle;
            }
        if (top->probe___05Fscore_valid) overlap_write_cycles[top->probe___05Fscore_entry] = cycle;
    }

#if VM_TRACE
    VerilatedFstC waves;
    // The cycles that remain to be recorded. The range is initially empty.
    uint32_t first_cycle = 1;
    uint32_t last_cycle = 0;

    // `offset_ns` is the time since the rising edge. `first_cycle` advances at each falling edge,
    // so only one job is recorded.
    void dump_waves(int offset_ns) {
        const uint32_t cycle = top->probe___05Fcycle;
        if (!top->busy || cycle < first_cycle || cycle > last_cycle) return;
        waves.dump(kClockPeriodNs * uint64_t{cycle} + offset_ns);
        if (offset_ns) first_cycle = cycle + 1;
    }
#else
    void dump_waves(int) {}
#endif

    // No output depends combinationally on an input, so an output that is read before this call
    // has the value that the rising edge samples.
    void run_cycle() {
        top->clk = 0;
        top->eval();
        dump_waves(kClockPeriodNs / 2);
        if (top->busy) record_write_cycles();
        top->clk = 1;
        top->eval();
        dump_waves(0);
        ++cycles;
    }

    Status write_word(uint32_t address, uint32_t word) {
        top->axi___05Fawaddr = address;
        top->axi___05Fwdata = word;
        top->axi___05Fawvalid = top->axi___05Fwvalid = 1;
        for (int cycle = 0; cycle < kAccessTimeoutCycles; ++cycle) {
            const bool address_accepted = top->axi___05Fawready;
            const bool data_accepted = top->axi___05Fwready;
            const bool has_response = top->axi___05Fbvalid;
            const bool is_error = top->axi___05Fbresp;
            run_cycle();
            if (address_accepted) top->axi___05Fawvalid = 0;
            if (data_accepted) top->axi___05Fwvalid = 0;
            if (has_response) return is_error ? kSlaveError : kOkay;
        }
        return kTimedOut;
    }

    Status read_word(uint32_t address, uint32_t& word) {
        top->axi___05Faraddr = address;
        top->axi___05Farvalid = 1;
        for (int cycle = 0; cycle < kAccessTimeoutCycles; ++cycle) {
            const bool address_accepted = top->axi___05Farready;
            const bool has_response = top->axi___05Frvalid;
            const bool is_error = top->axi___05Frresp;
            word = top->axi___05Frdata;
            run_cycle();
            if (address_accepted) top->axi___05Farvalid = 0;
            if (has_response) return is_error ? kSlaveError : kOkay;
        }
        return kTimedOut;
    }

    // Sends `height` lines of `width` beats. Returns false if a beat stalls for `timeout_cycles`.
    template <typename Beat>
    bool send_frame(const VideoPort<Beat>& port, const Beat* beats, int height, int width,
                    int timeout_cycles) {
        const int beat_count = height * width;
        int index = 0;
        int wait_cycles = 0;
        for (; index < beat_count && wait_cycles < timeout_cycles; ++wait_cycles) {
            port.valid = 1;
            port.data = beats[index];
            port.user = index == 0;
            port.last = index % width == width - 1;
            if (port.ready) {
                ++index;
                wait_cycles = 0;
            }
            run_cycle();
        }
        port.valid = 0;
        return index == beat_count;
    }
};

}  // namespace

extern "C" {

// Creates and resets a SoC. A non-zero `seed` fills the RAMs with random bits.
Sim* sim_open(int seed, uint32_t* result_write_cycles, uint32_t* overlap_write_cycles) {
    Sim* sim = new Sim;
    sim->result_write_cycles = result_write_cycles;
    sim->overlap_write_cycles = overlap_write_cycles;
    sim->context.traceEverOn(VM_TRACE);
    sim->context.threads(1);
    sim->context.randReset(seed ? 2 : 0);
    sim->context.randSeed(seed);
    Vstriate* top = sim->top = new Vstriate(&sim->context);
    top->axi___05Fawvalid = top->axi___05Fwvalid = top->axi___05Farvalid = 0;
    top->axi___05Fbready = top->axi___05Frready = 1;
    top->axi___05Fwstrb = 0xf;
    top->video___05Ftvalid = top->video_wide___05Ftvalid = 0;
    top->rst = 1;
    sim->run_cycle();
    top->rst = 0;
    return sim;
}

void sim_close(Sim* sim) {
    Verilated::threadContextp(&sim->context);
    delete sim->top;
    delete sim;
}

#if VM_TRACE
void sim_open_waves(Sim* sim, const char* path, uint32_t first_cycle, uint32_t last_cycle) {
    sim->top->trace(&sim->waves, /*levels=*/99);
    sim->waves.set_time_unit("ns");
    sim->waves.set_time_resolution("ns");
    sim->waves.open(path);
    sim->first_cycle = first_cycle;
    sim->last_cycle = last_cycle;
}

void sim_close_waves(Sim* sim) {
    sim->last_cycle = 0;
    sim->waves.close();
}
#endif

uint64_t sim_get_cycles(Sim* sim) { return sim->cycles; }

// Returns a Status. It stops at the first access that fails, with its address in `*address`.
int sim_transfer_words(Sim* sim, bool is_write, uint32_t* address, uint32_t* words,
                       uint32_t count) {
    for (uint32_t index = 0; index < count; ++index, *address += 4) {
        const Status status = is_write ? sim->write_word(*address, words[index])
                                       : sim->read_word(*address, words[index]);
        if (status != kOkay) return status;
    }
    return kOkay;
}

// Sends a frame to the 8-bit video port. Returns false on a timeout.
bool sim_send_video_frame(Sim* sim, const uint8_t* beats, int height, int width,
                          int timeout_cycles) {
    Vstriate* top = sim->top;
    const VideoPort<CData> port{top->video___05Ftdata, top->video___05Ftuser, top->video___05Ftlast,
                                top->video___05Ftvalid, top->video___05Ftready};
    return sim->send_frame(port, beats, height, width, timeout_cycles);
}

// Sends a frame to the 64-bit video port. Returns false on a timeout.
bool sim_send_wide_frame(Sim* sim, const uint64_t* beats, int height, int width,
                         int timeout_cycles) {
    Vstriate* top = sim->top;
    const VideoPort<QData> port{top->video_wide___05Ftdata, top->video_wide___05Ftuser,
                                top->video_wide___05Ftlast, top->video_wide___05Ftvalid,
                                top->video_wide___05Ftready};
    return sim->send_frame(port, beats, height, width, timeout_cycles);
}

// Runs until `irq` is high, for at most `cycles`, and returns `irq`.
bool sim_wait_for_interrupt(Sim* sim, uint64_t cycles) {
    for (; cycles && !sim->top->irq; --cycles) sim->run_cycle();
    return sim->top->irq;
}
}
