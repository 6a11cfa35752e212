/* Reports the registers after reset, a template's output and a video frame, as lines of hex. */
#include "edge_data.h"
#include "mem.h"
#include "soc.h"
#include "striate_cnn.h"
#include "striate_program.h"
#include "test_inputs.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MAX_POLL_COUNT 10000u

static void report_word(uint32_t word) { *(volatile uint32_t *)REPORT_ADDRESS = word; }

/* Polls the CPU's pending interrupts, and never the core's `irq_status`. */
static bool wait_for_interrupt(void *context) {
    (void)context;
    for (uint32_t poll_count = 0; poll_count < MAX_POLL_COUNT; ++poll_count) {
        uint32_t pending;
        __asm__ volatile("csrr %0, 0xFC0" : "=r"(pending));
        if (pending == 1u << STRIATE_INTERRUPT) return true;
    }
    return false;
}

static void report_registers(uint32_t base, const uint32_t *offsets, uint32_t count) {
    for (uint32_t index = 0; index < count; ++index) {
        report_word(*(volatile uint32_t *)(base + offsets[index]));
    }
}

static void report_template_output(const striate_bus *bus) {
    uint8_t output[COUNT_OF(image)];
    striate_program program;
    striate_program_result result;
    striate_status status = striate_open_program(&program, edge_data, sizeof edge_data);
    if (!status) status = striate_load_program(bus, &program);
    if (!status) status = striate_write_input(bus, &program, NULL, image, IMAGE_WIDTH, IMAGE_HEIGHT);
    if (!status) status = striate_run_program(bus, &program, &result);
    if (!status) status = striate_read_output(bus, &program, NULL, output, IMAGE_WIDTH, IMAGE_HEIGHT);
    report_word(status);
    for (uint32_t index = 0; index < COUNT_OF(output); ++index) report_word(output[index]);
}

/* Captures a frame from the video port, with a program that only halts. */
static void report_video_frame(const striate_bus *bus) {
    static const uint32_t halt[4] = {STRIATE_CNN_OPCODE_HALT};
    bus->write_words(bus->context, STRIATE_CNN_PROGRAM_WINDOW, halt, COUNT_OF(halt));
    striate_write_word(bus, STRIATE_CNN_VIDEO,
                       STRIATE_CNN_VIDEO_ENABLE_MASK | STRIATE_CNN_VIDEO_HOLD_MASK);
    report_word(wait_for_interrupt(NULL));
    for (uint32_t index = 0; index < STRIATE_CNN_FRAME_WORDS; ++index) {
        report_word(striate_read_word(bus, STRIATE_CNN_FRAME_WINDOW + 4 * index));
    }
}

__attribute__((used)) static void run_firmware(void) {
    static const striate_bus bus = {(void *)STRIATE_BASE, striate_read_mapped_words,
                                    striate_write_mapped_words, wait_for_interrupt};
    __asm__ volatile("csrw 0xBC0, %0" : : "r"(~0u)); /* VexRiscv's interrupt mask */
    report_registers(STRIATE_BASE, soc_offsets, COUNT_OF(soc_offsets));
    report_registers(FILTER_BASE, filter_offsets, COUNT_OF(filter_offsets));
    *(volatile uint32_t *)START_VIDEO_ADDRESS = 1;
    report_template_output(&bus);
    report_video_frame(&bus);
    *(volatile uint32_t *)FINISH_ADDRESS = 1;
    for (;;) {}
}

__attribute__((naked, section(".text.start"))) void _start(void) {
    __asm__("li sp, %0\n"
            "j run_firmware"
            :
            : "i"(SRAM_BASE + SRAM_SIZE));
}
