// The clocks and the devices of the camera's board, for board.py.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>

#include "../serial_decoder.h"
#include "Vstriate.h"
#include "ethernet_phy.h"
#include "flash.h"
#include "monitor.h"
#include "sdram.h"
#include "sensor.h"
#include "verilated.h"

// These three declarations match those in board.py.
struct Options {
    int32_t has_sensor, has_monitor, has_ethernet;
    int32_t baud_divisor, erase_cycles, is_flash_protected, stuck_sdram_mask, skips_idle_soc;
};
enum EventKind { kSerialByte, kSensorFrameEnd, kMonitorFrameStart, kMonitorFrameEnd };
struct Event {
    int64_t cycle;
    int32_t kind, value;
};

namespace {

// A pixel period is ten phases. Bit n of a mask is set if that clock rises in phase n, and it falls
// in the next phase. The sensor's and the Ethernet module's edges are between the PLL's.
constexpr int kPhaseCount = 10;
constexpr int kSyncPhases = 0b0010001001;
constexpr int kPixelPhases = 0b0000000001;
constexpr int kTmdsPhases = 0b0101010101;
constexpr int kSensorPhases = 0b0000010000;
constexpr int kFastSensorPhases = 0b0100010000;
constexpr int kRmiiPhases = 0b0001000010;

struct Board {
    Options options;
    VerilatedContext context;
    std::unique_ptr<Vstriate> top;
    Sdram sdram;
    Flash flash;
    Sensor sensor;
    Monitor monitor;
    EthernetPhy phy;
    SerialDecoder serial_decoder;
    std::deque<bool> serial_levels;  // the bits still to send to the board
    std::deque<Event> events;
    int64_t cycles = 0;
    int phase = 0;
    bool is_sensor_pulling_sda = false;

    Board(const Options& options, uint8_t* flash_contents)
        : options(options),
          flash(flash_contents, options.erase_cycles, options.is_flash_protected),
          serial_decoder(options.baud_divisor) {
        context.threads(1);
        context.randReset(2);  // RAMs and third-party registers start with random values.
        context.randSeed(1);
        top = std::make_unique<Vstriate>(&context);
        sdram.stuck_data_mask = options.stuck_sdram_mask;
        top->rx = top->sccb_sda = 1;
        top->button = top->sensor_vsync = top->sensor_href = top->rmii_crs_dv = 0;
        set_clocks(0);
        top->eval();
    }

    void add_event(EventKind kind, int value = 0) { events.push_back({cycles, kind, value}); }

    // Raises the clocks of the phase whose bit is set in `phase_mask`, and lowers the others.
    void set_clocks(int phase_mask) {
        top->sync_clock = (kSyncPhases & phase_mask) != 0;
        top->soc_clock = top->sync_clock && (top->needs_soc_clock || !options.skips_idle_soc);
        top->detector_clock =
            top->sync_clock && (top->needs_detector_clock || !options.skips_idle_soc);
        top->pixel_clock = (kPixelPhases & phase_mask) != 0;
        top->tmds_clock = options.has_monitor && (kTmdsPhases & phase_mask);
        const int sensor_phases = sensor.is_fast() ? kFastSensorPhases : kSensorPhases;
        top->sensor_clock = options.has_sensor && (sensor_phases & phase_mask);
        top->rmii_clock = options.has_ethernet && (kRmiiPhases & phase_mask);
    }

    void step_memories() {
        top->sdram_dq_i =
            sdram.step({!!top->sdram_ras, !!top->sdram_cas, !!top->sdram_we,
                        top->sdram_ba, top->sdram_a, top->sdram_dqm,
                        !!top->sdram_dq_oe, top->sdram_dq_o});
        flash.step({!!top->flash_select, !!top->flash_clock, !!top->flash_io0_o,
                    !!top->flash_io0_oe});
        top->flash_io0_i = flash.io0;
        top->flash_io1_i = flash.io1;
    }

    void step_sccb() {
        const bool sda = !top->sccb_sda_low && !is_sensor_pulling_sda;
        is_sensor_pulling_sda = options.has_sensor && sensor.step_sccb(!top->sccb_scl_low, sda);
        top->sccb_sda = sda;
    }

    void step_serial_lines() {
        if (const int byte = serial_decoder.step(top->tx); byte >= 0) add_event(kSerialByte, byte);
        if (!serial_levels.empty() && cycles % options.baud_divisor == 0) {
            top->rx = serial_levels.front();
            serial_levels.pop_front();
        }
    }

    void step_sensor() {
        const Sensor::Pins pins = sensor.step_video();
        top->sensor_vsync = pins.vsync;
        top->sensor_href = pins.href;
        top->sensor_data = pins.data;
        if (sensor.has_frame_ended()) add_event(kSensorFrameEnd);
    }

    void step_monitor() {
        monitor.step(top->lanes_0 | top->lanes_1 << 2 | top->lanes_2 << 4 |
                     top->lanes_3 << 6);
        if (monitor.has_frame_started()) add_event(kMonitorFrameStart);
        if (monitor.has_frame_ended()) add_event(kMonitorFrameEnd);
    }

    void step_phy() {
        phy.step(top->rmii_tx_en, top->rmii_tx_data);
        top->rmii_crs_dv = phy.crs_dv;
        top->rmii_rx_data = phy.rx_data;
    }

    // After each edge, the devices on that clock see the new outputs and set the next inputs.
    void run_phase() {
        const bool was_high = top->sync_clock || top->tmds_clock;
        set_clocks(1 << phase);
        phase = (phase + 1) % kPhaseCount;
        // The slower clocks' falling edges change nothing, and can wait for a later evaluation.
        const bool is_high =
            top->sync_clock || top->tmds_clock || top->sensor_clock || top->rmii_clock;
        if (!was_high && !is_high) return;
        top->eval();
        if (top->sync_clock) {
            ++cycles;
            step_memories();
            step_sccb();
            step_serial_lines();
        }
        if (top->tmds_clock) step_monitor();
        if (top->sensor_clock) step_sensor();
        if (top->rmii_clock) step_phy();
    }
};

}  // namespace

extern "C" {

Board* camera_open(const Options* options, uint8_t* flash) { return new Board(*options, flash); }

void camera_close(Board* board) {
    Verilated::threadContextp(&board->context);
    delete board;
}

void camera_run(Board* board, int cycle_count) {
    for (const int64_t end = board->cycles + cycle_count; board->cycles < end;) board->run_phase();
}

// Moves up to `capacity` of the oldest events to `events`, and returns their number.
int camera_take_events(Board* board, Event* events, int capacity) {
    const int count = std::min<size_t>(capacity, board->events.size());
    std::copy_n(board->events.begin(), count, events);
    board->events.erase(board->events.begin(), board->events.begin() + count);
    return count;
}

// Returns the first violation that a device's model has detected, or an empty string.
const char* camera_get_error(Board* board) {
    for (const std::string* error : {&board->sdram.get_error(), &board->flash.get_error(),
                                     &board->sensor.get_error(), &board->monitor.get_error()}) {
        if (!error->empty()) return error->c_str();
    }
    return board->phy.violation_count ? "RMII: the board sent a malformed frame" : "";
}

int camera_get_leds(Board* board) { return board->top->leds; }

void camera_set_button(Board* board, int is_pressed) { board->top->button = is_pressed; }

void camera_queue_frame(Board* board, const uint8_t* yuyv) { board->sensor.queue_frame(yuyv); }

void camera_trigger_frame(Board* board, const uint8_t* yuyv) { board->sensor.trigger_frame(yuyv); }

void camera_start_sensor(Board* board) { board->sensor.start(); }

const uint8_t* camera_get_picture(Board* board) { return board->monitor.get_frame().data(); }

void camera_send_serial(Board* board, const uint8_t* bytes, int size) {
    for (int index = 0; index < size; ++index) {
        const int frame = SerialDecoder::encode_frame(bytes[index]);
        for (int bit = 0; bit < SerialDecoder::kFrameBits; ++bit) {
            board->serial_levels.push_back(frame >> bit & 1);
        }
    }
}

void camera_send_ethernet(Board* board, const uint8_t* bytes, int size) {
    board->phy.send_frame(bytes, size);
}

// Copies up to `capacity` bytes of the board's oldest frame. Returns their number, or -1 if none.
int camera_receive_ethernet(Board* board, uint8_t* bytes, int capacity) {
    EthernetPhy::Frame frame;
    if (!board->phy.receive_frame(frame)) return -1;
    const int size = std::min<size_t>(capacity, frame.size());
    std::copy_n(frame.begin(), size, bytes);
    return size;
}
}
