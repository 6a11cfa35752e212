// A pin model of the OV7670 image sensor: its SCCB slave and its parallel video port.

#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <string>
#include <utility>
#include <vector>

class Sensor {
  public:
    static constexpr int kLineBytes = 1280;
    static constexpr int kLineCount = 480;
    static constexpr int kFrameBytes = kLineBytes * kLineCount;
    static constexpr int kLineCycles = 1568;
    static constexpr int kFrameLines = 510;
    static constexpr int kVsyncLines = 3;
    static constexpr int kFirstActiveLine = kVsyncLines + 17;

    struct Pins {
        bool vsync = false;
        bool href = false;
        uint8_t data = 0;
    };

    Sensor() { reset_registers(); }

    // Copies kFrameBytes of YUYV. Each frame is shown for one period, and the last one repeats.
    void queue_frame(const uint8_t* yuyv) { queue_.emplace_back(yuyv, yuyv + kFrameBytes); }

    // Ends the initial blanking: the next step_video() begins a VSYNC. Later calls do nothing.
    void start() { is_started_ = true; }

    // Starts `yuyv` at once, with only the VSYNC before it, and sets is_fast() until its last line.
    void trigger_frame(const uint8_t* yuyv) {
        queue_.clear();
        queue_frame(yuyv);
        line_ = column_ = 0;
        is_started_ = is_fast_ = true;
    }

    // Whether PCLK must run at twice its normal rate.
    bool is_fast() const { return is_fast_; }

    // Advances one PCLK cycle, and returns the pins for its rising edge.
    Pins step_video() {
        Pins pins;
        has_frame_ended_ = false;
        if (!is_started_) return pins;
        if (column_ == 0 && line_ == 0) begin_frame();

        const int row = line_ - kFirstActiveLine;
        pins.vsync = line_ < kVsyncLines;
        pins.href = row >= 0 && row < kLineCount && column_ < kLineBytes;
        if (pins.href) pins.data = frame_[row * kLineBytes + column_];
        has_frame_ended_ = row == kLineCount - 1 && column_ == kLineBytes;
        if (has_frame_ended_) is_fast_ = false;
        if (++column_ == kLineCycles) {
            column_ = 0;
            if (++line_ == kFrameLines) line_ = 0;
            if (is_fast_ && line_ == kVsyncLines) line_ = kFirstActiveLine;
        }
        return pins;
    }

    // Takes the levels of the bus, and returns whether the sensor pulls SDA low. Call it at least
    // once for each change of a level.
    bool step_sccb(bool scl, bool sda) {
        if (scl != scl_) {
            scl ? sample_bit(sda) : drive_bit();
        } else if (scl && sda != sda_) {  // a stop or a start condition
            phase_ = sda ? Phase::kIdle : Phase::kDeviceAddress;
            bit_count_ = 0;
        }
        scl_ = scl;
        sda_ = sda;
        return pulls_sda_low_;
    }

    // Whether the last step_video() was the first cycle after the last line of a frame.
    bool has_frame_ended() const { return has_frame_ended_; }
    // The first error, or an empty string. The settings are checked at the start of each frame.
    const std::string& get_error() const { return error_; }

  private:
    enum class Phase { kIdle, kDeviceAddress, kRegisterAddress, kWriteData, kReadData };
    enum Register : uint8_t {
        kVref = 0x03,
        kCom1 = 0x04,
        kCom2 = 0x09,
        kPid = 0x0A,
        kVer = 0x0B,
        kCom3 = 0x0C,
        kClkrc = 0x11,
        kCom7 = 0x12,
        kCom10 = 0x15,
        kHstart = 0x17,
        kHstop = 0x18,
        kVstrt = 0x19,
        kVstop = 0x1A,
        kMidh = 0x1C,
        kMidl = 0x1D,
        kMvfp = 0x1E,
        kExhch = 0x2A,
        kExhcl = 0x2B,
        kHref = 0x32,
        kTslb = 0x3A,
        kCom11 = 0x3B,
        kCom12 = 0x3C,
        kCom13 = 0x3D,
        kCom14 = 0x3E,
        kCom15 = 0x40,
        kCom17 = 0x42,
        kDblv = 0x6B,
        kScalingXsc = 0x70,
        kScalingYsc = 0x71,
        kDmLnl = 0x92,
        kDmLnh = 0x93,
    };
    static constexpr uint8_t kWriteAddress = 0x42;
    static constexpr uint8_t kReadAddress = 0x43;
    static constexpr uint8_t kCom7Reset = 0x80;

    // Registers that the model does not check are reset to 0, not to the data sheet's values.
    void reset_registers() {
        static constexpr uint8_t kDefaults[][2] = {
            {kCom2, 0x01}, {kPid, 0x76}, {kVer, 0x73}, {kClkrc, 0x80},
            {kHstart, 0x11}, {kHstop, 0x61}, {kVstrt, 0x03}, {kVstop, 0x7B},
            {kMidh, 0x7F}, {kMidl, 0xA2}, {kMvfp, 0x01}, {kHref, 0x80},
            {kTslb, 0x0D}, {kCom12, 0x68}, {kCom13, 0x88}, {kCom15, 0xC0},
            {kDblv, 0x0A}, {kScalingXsc, 0x3A}, {kScalingYsc, 0x35},
        };
        registers_.fill(0);
        for (const auto& entry : kDefaults) registers_[entry[0]] = entry[1];
    }

    void write_register(uint8_t address, uint8_t value) {
        const bool is_read_only =
            address == kPid || address == kVer || address == kMidh || address == kMidl;
        if (address == kCom7 && (value & kCom7Reset)) {
            reset_registers();
        } else if (!is_read_only) {
            registers_[address] = value;
        }
    }

    // SCL has risen.
    void sample_bit(bool sda) {
        if (phase_ != Phase::kIdle && bit_count_++ < 8) received_byte_ = received_byte_ << 1 | sda;
    }

    // SCL has fallen. A transfer has one data byte at most: the address does not increment.
    void drive_bit() {
        pulls_sda_low_ = false;
        if (phase_ == Phase::kIdle) return;
        if (bit_count_ == 8) {
            pulls_sda_low_ = accept_byte();
        } else if (bit_count_ == 9) {
            bit_count_ = 0;
            phase_ = next_phase_;
        }
        if (phase_ == Phase::kReadData && bit_count_ < 8) {
            pulls_sda_low_ = !(registers_[register_address_] >> (7 - bit_count_) & 1);
        }
    }

    // Returns whether the sensor acknowledges the byte.
    bool accept_byte() {
        next_phase_ = Phase::kIdle;
        switch (phase_) {
            case Phase::kDeviceAddress:
                if (received_byte_ == kWriteAddress) next_phase_ = Phase::kRegisterAddress;
                if (received_byte_ == kReadAddress) next_phase_ = Phase::kReadData;
                return next_phase_ != Phase::kIdle;
            case Phase::kRegisterAddress:
                register_address_ = received_byte_;
                next_phase_ = Phase::kWriteData;
                return true;
            case Phase::kWriteData:
                write_register(register_address_, received_byte_);
                return true;
            default:
                return false;
        }
    }

    void begin_frame() {
        ++frame_index_;
        if (!queue_.empty()) {
            frame_ = std::move(queue_.front());
            queue_.pop_front();
        } else if (frame_.empty()) {
            report_error("OV7670: frame %d has no image: call queue_frame() first", frame_index_);
            frame_.resize(kFrameBytes);
        }
        check_format();
        check_clock();
        check_window();
    }

    void check_format() {
        static constexpr struct {
            const char* name;
            uint8_t address, mask, expected;
            const char* purpose;
        } kRules[] = {
            {"COM7", kCom7, 0x3F, 0x00, "VGA YUV output"},
            {"TSLB", kTslb, 0x38, 0x00, "a normal colour image with luma first"},
            {"COM13", kCom13, 0x01, 0x00, "Cb before Cr"},
            {"COM15", kCom15, 0xC0, 0xC0, "values from 0 to 255"},
            {"COM10", kCom10, 0x7E, 0x00, "active-high VSYNC and HREF, and a normal PCLK"},
            {"COM12", kCom12, 0x80, 0x00, "no HREF in vertical blanking"},
            {"COM1", kCom1, 0x40, 0x00, "no CCIR 656 codes"},
            {"COM2", kCom2, 0x10, 0x00, "no sleep mode"},
            {"COM3", kCom3, 0x4C, 0x00, "no scaling and no bit reversal"},
            {"COM14", kCom14, 0x10, 0x00, "no PCLK divider"},
            {"COM11", kCom11, 0x80, 0x00, "a constant frame rate"},
            {"MVFP", kMvfp, 0x30, 0x00, "an image that is not mirrored"},
            {"EXHCH", kExhch, 0xF0, 0x00, "no dummy pixels"},
            {"EXHCL", kExhcl, 0xFF, 0x00, "no dummy pixels"},
            {"DM_LNL", kDmLnl, 0xFF, 0x00, "no dummy lines"},
            {"DM_LNH", kDmLnh, 0xFF, 0x00, "no dummy lines"},
            {"COM17", kCom17, 0x08, 0x00, "no colour bars"},
            {"SCALING_XSC", kScalingXsc, 0x80, 0x00, "no test pattern"},
            {"SCALING_YSC", kScalingYsc, 0x80, 0x00, "no test pattern"},
        };
        for (const auto& rule : kRules) {
            const int value = registers_[rule.address];
            if ((value & rule.mask) == rule.expected) continue;
            report_error("OV7670: %s & 0x%02X must be 0x%02X for %s, but %s is 0x%02X", rule.name,
                         rule.mask, rule.expected, rule.purpose, rule.name, value);
        }
    }

    // CLKRC's bit 6 bypasses the prescaler, which also divides by 2 unless bit 7 is set.
    void check_clock() {
        static constexpr int kPllFactors[] = {1, 4, 6, 8};
        const int clkrc = registers_[kClkrc];
        const int multiplier = kPllFactors[registers_[kDblv] >> 6];
        const int divisor = clkrc & 0x40 ? 1 : ((clkrc & 0x3F) + 1) * (clkrc & 0x80 ? 1 : 2);
        if (multiplier == divisor) return;
        report_error("OV7670: PCLK must equal XCLK, but CLKRC=0x%02X and DBLV=0x%02X give %d/%d",
                     clkrc, registers_[kDblv], multiplier, divisor);
    }

    void check_window() {
        constexpr int kColumnCount = kLineCycles / 2;
        const int left = registers_[kHstart] << 3 | (registers_[kHref] & 7);
        const int right = registers_[kHstop] << 3 | (registers_[kHref] >> 3 & 7);
        const int top = registers_[kVstrt] << 2 | (registers_[kVref] & 3);
        const int bottom = registers_[kVstop] << 2 | (registers_[kVref] >> 2 & 3);
        const int width = right > left ? right - left : right + kColumnCount - left;
        if (width == kLineBytes / 2 && bottom - top == kLineCount) return;
        report_error("OV7670: the window must be 640x480, not %dx%d", width, bottom - top);
    }

    template <typename... Values>
    void report_error(const char* format, Values... values) {
        if (!error_.empty()) return;
        char message[200];
        std::snprintf(message, sizeof message, format, values...);
        error_ = message;
    }

    std::array<uint8_t, 256> registers_;
    std::string error_;

    Phase phase_ = Phase::kIdle;
    Phase next_phase_ = Phase::kIdle;
    bool scl_ = true;
    bool sda_ = true;
    bool pulls_sda_low_ = false;
    int bit_count_ = 0;
    uint8_t received_byte_ = 0;
    uint8_t register_address_ = 0;

    std::deque<std::vector<uint8_t>> queue_;
    std::vector<uint8_t> frame_;
    bool is_started_ = false;
    bool is_fast_ = false;
    bool has_frame_ended_ = false;
    int frame_index_ = -1;
    int line_ = 0;
    int column_ = 0;
};
