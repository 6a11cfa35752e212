/* Job control, which the SoC's drivers share. MIT licence. */
#ifndef STRIATE_JOB_H
#define STRIATE_JOB_H

#include "striate_bus.h"
#include "striate_registers.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A read takes at least two cycles, so this many reads exceed the timeout of `striate_bus`. */
#define STRIATE_MAX_POLL_COUNT 10000000u

static inline bool striate_poll_mapped_interrupt(void *context) {
    for (uint32_t poll_count = 0; poll_count < STRIATE_MAX_POLL_COUNT; ++poll_count) {
        uint32_t irq_status;
        striate_read_mapped_words(context, STRIATE_IRQ_STATUS, &irq_status, 1);
        if (irq_status & STRIATE_IRQ_STATUS_DONE_MASK) return true;
    }
    return false;
}

/* Returns a bus that polls a SoC at the uncached address `base`. It does not use `irq`. */
static inline striate_bus striate_map_soc(void *base) {
    const striate_bus bus = {base, striate_read_mapped_words, striate_write_mapped_words,
                             striate_poll_mapped_interrupt};
    return bus;
}

/* Returns whether `bus` leads to a SoC whose version is compatible with the drivers. */
static inline bool striate_is_supported_soc(const striate_bus *bus) {
    if (striate_read_word(bus, STRIATE_ID) != STRIATE_IDENTIFIER) return false;
    uint32_t expected = STRIATE_PAPER_SOC_VERSION;
    if (striate_read_word(bus, STRIATE_BUILD_CNN) & STRIATE_BUILD_CNN_CNN_MASK) {
        expected = STRIATE_CNN_SOC_VERSION;
    } else if (striate_read_word(bus, STRIATE_BUILD_PASSES) & STRIATE_BUILD_PASSES_ROBUST_MASK) {
        expected = STRIATE_ROBUST_SOC_VERSION;
    }
    const uint32_t actual = striate_read_word(bus, STRIATE_VERSION);
    return !((actual ^ expected) & STRIATE_VERSION_MAJOR_MASK) && actual >= expected;
}

/* Disables the video port, aborts any job and clears the interrupt. */
static inline void striate_stop_jobs(const striate_bus *bus) {
    striate_write_word(bus, STRIATE_VIDEO, 0);
    striate_write_word(bus, STRIATE_ABORT, STRIATE_ABORT_GO_MASK);
    striate_write_word(bus, STRIATE_IRQ_STATUS, STRIATE_IRQ_STATUS_DONE_MASK);
}

#ifdef __cplusplus
}
#endif
#endif
