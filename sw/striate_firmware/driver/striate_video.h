/* The driver of every video core. MIT licence.
 *
 * A core works after reset without it. The core's own header, NAME.h, has its registers, its
 * tables, `NAME_identity` and `NAME_reset_writes`.
 */
#ifndef STRIATE_VIDEO_H
#define STRIATE_VIDEO_H

#include "striate_data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The values of the registers of the same names. They count from reset, and wrap. */
typedef struct {
    uint32_t input_frames;
    uint32_t output_frames;
    uint32_t short_lines;
    uint32_t long_lines;
    uint32_t short_frames;
    uint32_t missing_starts;
} striate_video_counters;

/* Checks the core's identifier, version and build parameters. `identity` is a word count, followed
 * by the expected values of that many registers from address 0. */
striate_status striate_check_video_core(const striate_bus *bus, const uint32_t *identity);

/* Writes settings so that they take effect together, between two frames. Each run of `writes` is a
 * word count, an address and the words. A count of 0 ends the runs. */
void striate_configure_video_core(const striate_bus *bus, const uint32_t *writes);

/* Validates the data of `striate export template --core`, checks that it was compiled for this
 * core, and writes its settings as `striate_configure_video_core` does. */
striate_status striate_load_video_settings(const striate_bus *bus, const void *data,
                                           size_t byte_count);

/* Waits until the written settings have taken effect, which needs the end of any current frame.
 * Returns STRIATE_TIMEOUT after `max_poll_count` reads; the settings then remain pending. */
striate_status striate_wait_for_video_settings(const striate_bus *bus, uint32_t max_poll_count);

void striate_read_video_counters(const striate_bus *bus, striate_video_counters *counters);

#ifdef __cplusplus
}
#endif
#endif
