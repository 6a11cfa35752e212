#include "striate_gallery.h"

striate_status striate_open_gallery(striate_stored_gallery *stored, const void *data,
                                    size_t byte_count) {
    striate_section sections[STRIATE_GALLERY_SECTION_COUNT];
    const striate_status status = striate_open_sections(data, byte_count, STRIATE_DATA_KIND_GALLERY,
                                                        sections, STRIATE_GALLERY_SECTION_COUNT);
    if (status != STRIATE_OK) return status;
    const striate_section summary = sections[STRIATE_GALLERY_SECTION_SUMMARY];
    if (!striate_has_items(summary, 1, sizeof(striate_gallery_summary))) {
        return STRIATE_INVALID_DATA;
    }

    const striate_gallery_summary *fields = (const striate_gallery_summary *)summary.words;
    const striate_section writes = sections[STRIATE_GALLERY_SECTION_WRITES];
    const striate_section labels = sections[STRIATE_GALLERY_SECTION_LABELS];
    const striate_section signatures = sections[STRIATE_GALLERY_SECTION_SIGNATURES];
    const striate_section colours = sections[STRIATE_GALLERY_SECTION_COLOURS];
    const striate_section entries = sections[STRIATE_GALLERY_SECTION_ENTRIES];
    if (!striate_has_writes(writes) || !striate_has_strings(labels, fields->entry_count) ||
        !striate_has_items(signatures, fields->entry_count, 4 * STRIATE_SIGNATURE_WORDS) ||
        !striate_has_items(colours, fields->entry_count, 4) ||
        !striate_has_items(entries, fields->entry_count, sizeof(striate_entry))) {
        return STRIATE_INVALID_DATA;
    }
    stored->gallery.signatures = signatures.words;
    stored->gallery.colours = colours.words;
    stored->gallery.entries = (const striate_entry *)entries.words;
    stored->gallery.entry_count = fields->entry_count;
    stored->full_frame = fields->full_frame;
    stored->labels = labels.words;
    stored->register_writes = writes.words;
    stored->group_count = fields->group_count;
    return STRIATE_OK;
}

striate_status striate_prepare_recogniser(const striate_bus *bus,
                                          const striate_stored_gallery *stored) {
    if (!striate_is_supported_soc(bus)) return STRIATE_WRONG_HARDWARE;
    const uint32_t build = striate_read_word(bus, STRIATE_BUILD);
    if (STRIATE_GET_FIELD(build, STRIATE_BUILD_GROUPS) < stored->group_count) {
        return STRIATE_WRONG_HARDWARE;
    }
    return striate_initialise(bus, stored->register_writes);
}
