#include "striate_video.h"

#include "striate_video_registers.h"

striate_status striate_check_video_core(const striate_bus *bus, const uint32_t *identity) {
    /* The identifier is first, so no address is read that another core may lack. */
    for (uint32_t index = 0; index < identity[0]; ++index) {
        const uint32_t expected = identity[1 + index];
        const uint32_t actual = striate_read_word(bus, 4 * index);
        const bool is_newer_minor_version =
            4 * index == STRIATE_VIDEO_CORE_VERSION && actual > expected &&
            !((actual ^ expected) & STRIATE_VIDEO_CORE_VERSION_MAJOR_MASK);
        if (actual != expected && !is_newer_minor_version) return STRIATE_WRONG_HARDWARE;
    }
    return STRIATE_OK;
}

void striate_configure_video_core(const striate_bus *bus, const uint32_t *writes) {
    striate_write_word(bus, STRIATE_VIDEO_CORE_CONTROL, STRIATE_VIDEO_CORE_CONTROL_HOLD_MASK);
    striate_apply_writes(bus, writes);
    striate_write_word(bus, STRIATE_VIDEO_CORE_CONTROL, 0);
}

striate_status striate_load_video_settings(const striate_bus *bus, const void *data,
                                           size_t byte_count) {
    striate_section sections[STRIATE_SETTINGS_SECTION_COUNT];
    striate_status status =
        striate_open_sections(data, byte_count, STRIATE_DATA_KIND_VIDEO_SETTINGS, sections,
                              STRIATE_SETTINGS_SECTION_COUNT);
    if (status != STRIATE_OK) return status;
    const striate_section identity = sections[STRIATE_SETTINGS_SECTION_IDENTITY];
    const striate_section writes = sections[STRIATE_SETTINGS_SECTION_WRITES];
    if (identity.word_count < 2 || identity.words[0] != identity.word_count - 1 ||
        !striate_has_writes(writes)) {
        return STRIATE_INVALID_DATA;
    }
    status = striate_check_video_core(bus, identity.words);
    if (status == STRIATE_OK) striate_configure_video_core(bus, writes.words);
    return status;
}

striate_status striate_wait_for_video_settings(const striate_bus *bus, uint32_t max_poll_count) {
    for (uint32_t poll_count = 0; poll_count < max_poll_count; ++poll_count) {
        const uint32_t status = striate_read_word(bus, STRIATE_VIDEO_CORE_STATUS);
        if (!(status & STRIATE_VIDEO_CORE_STATUS_PENDING_MASK)) return STRIATE_OK;
    }
    return STRIATE_TIMEOUT;
}

void striate_read_video_counters(const striate_bus *bus, striate_video_counters *counters) {
    counters->input_frames = striate_read_word(bus, STRIATE_VIDEO_CORE_INPUT_FRAMES);
    counters->output_frames = striate_read_word(bus, STRIATE_VIDEO_CORE_OUTPUT_FRAMES);
    counters->short_lines = striate_read_word(bus, STRIATE_VIDEO_CORE_SHORT_LINES);
    counters->long_lines = striate_read_word(bus, STRIATE_VIDEO_CORE_LONG_LINES);
    counters->short_frames = striate_read_word(bus, STRIATE_VIDEO_CORE_SHORT_FRAMES);
    counters->missing_starts = striate_read_word(bus, STRIATE_VIDEO_CORE_MISSING_STARTS);
}
