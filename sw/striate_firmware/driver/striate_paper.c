#include "striate_paper.h"

#include "striate_pathway.h"

static uint32_t read_frame_size(const striate_bus *bus) {
    return STRIATE_GET_FIELD(striate_read_word(bus, STRIATE_BUILD), STRIATE_BUILD_SIZE);
}

striate_status striate_open_paper_gallery(striate_paper_gallery *gallery, const void *data,
                                          size_t byte_count) {
    striate_section sections[STRIATE_PAPER_SECTION_COUNT];
    const striate_status status = striate_open_sections(
        data, byte_count, STRIATE_DATA_KIND_PAPER_GALLERY, sections, STRIATE_PAPER_SECTION_COUNT);
    if (status != STRIATE_OK) return status;
    const striate_section summary = sections[STRIATE_PAPER_SECTION_SUMMARY];
    if (!striate_has_items(summary, 1, sizeof(striate_paper_summary))) return STRIATE_INVALID_DATA;

    const striate_paper_summary *fields = (const striate_paper_summary *)summary.words;
    const striate_section writes = sections[STRIATE_PAPER_SECTION_WRITES];
    const striate_section labels = sections[STRIATE_PAPER_SECTION_LABELS];
    const striate_section signatures = sections[STRIATE_PAPER_SECTION_SIGNATURES];
    const striate_section min_overlaps = sections[STRIATE_PAPER_SECTION_MIN_OVERLAPS];
    const uint32_t signature_words = STRIATE_PAPER_SIGNATURE_WORDS(fields->frame_size);
    if (!signature_words || !striate_has_writes(writes) ||
        !striate_has_strings(labels, fields->entry_count) ||
        !striate_has_items(signatures, fields->entry_count, 4 * signature_words) ||
        !striate_has_items(min_overlaps, fields->entry_count, 4)) {
        return STRIATE_INVALID_DATA;
    }
    gallery->frame_size = fields->frame_size;
    gallery->entry_count = fields->entry_count;
    gallery->signatures = signatures.words;
    gallery->min_overlaps = (const int32_t *)min_overlaps.words;
    gallery->labels = labels.words;
    gallery->register_writes = writes.words;
    gallery->group_count = fields->group_count;
    return STRIATE_OK;
}

striate_status striate_prepare_paper_pathway(const striate_bus *bus,
                                             const striate_paper_gallery *gallery) {
    if (!striate_is_supported_soc(bus)) return STRIATE_WRONG_HARDWARE;
    const uint32_t build = striate_read_word(bus, STRIATE_BUILD);
    if (!(striate_read_word(bus, STRIATE_BUILD_CNN) & STRIATE_BUILD_CNN_PATHWAY_MASK) ||
        striate_read_word(bus, STRIATE_BUILD_PASSES) & STRIATE_BUILD_PASSES_ROBUST_MASK ||
        STRIATE_GET_FIELD(build, STRIATE_BUILD_SIZE) != gallery->frame_size ||
        STRIATE_GET_FIELD(build, STRIATE_BUILD_GROUPS) < gallery->group_count) {
        return STRIATE_WRONG_HARDWARE;
    }
    striate_stop_jobs(bus);
    striate_write_word(bus, STRIATE_IRQ_ENABLE, STRIATE_IRQ_ENABLE_DONE_MASK);
    striate_apply_writes(bus, gallery->register_writes);
    return STRIATE_OK;
}

striate_status striate_load_paper_frame(const striate_bus *bus, const uint32_t *pixels,
                                        uint32_t size) {
    if (size != read_frame_size(bus)) return STRIATE_INVALID_FRAME;
    bus->write_words(bus->context, STRIATE_FRAME_WINDOW, pixels, size * size / 4);
    return STRIATE_OK;
}

striate_status striate_search_paper_gallery(const striate_bus *bus,
                                            const striate_paper_gallery *gallery,
                                            striate_paper_result *result) {
    const uint32_t build = striate_read_word(bus, STRIATE_BUILD);
    const uint32_t page_entry_count = STRIATE_GET_FIELD(build, STRIATE_BUILD_ENTRIES);
    const uint32_t signature_words = STRIATE_PAPER_SIGNATURE_WORDS(gallery->frame_size);
    *result = (striate_paper_result){.is_empty = true};
    if (!page_entry_count) return STRIATE_WRONG_HARDWARE;

    uint32_t best_entry = 0;
    int32_t best_overlap = 0;
    for (uint32_t first = 0; first < gallery->entry_count; first += page_entry_count) {
        const uint32_t remaining_count = gallery->entry_count - first;
        const uint32_t count =
            remaining_count < page_entry_count ? remaining_count : page_entry_count;
        bus->write_words(bus->context, STRIATE_MEMORY_WINDOW,
                         &gallery->signatures[first * signature_words], count * signature_words);
        striate_write_word(bus, STRIATE_ENTRIES, count);
        if (!run_pathway(bus, STRIATE_STAGE_OVERLAPS, first > 0)) return STRIATE_TIMEOUT;

        const int32_t overlap = (int32_t)striate_read_word(bus, STRIATE_WINNER_OVERLAP);
        if (overlap > best_overlap) {
            const uint32_t winner = striate_read_word(bus, STRIATE_WINNER);
            best_entry = first + STRIATE_GET_FIELD(winner, STRIATE_WINNER_ENTRY);
            best_overlap = overlap;
        }
    }
    const uint32_t found = striate_read_word(bus, STRIATE_FOUND);
    if (best_overlap && STRIATE_GET_FIELD(found, STRIATE_FOUND_KIND) != STRIATE_KIND_BLANK) {
        result->is_empty = false;
        result->is_accepted = best_overlap >= gallery->min_overlaps[best_entry];
        result->entry = best_entry;
        result->overlap = best_overlap;
    }
    return STRIATE_OK;
}

striate_status striate_compute_paper_signature(const striate_bus *bus, uint32_t *signature) {
    const uint32_t size = read_frame_size(bus);
    if (!run_pathway(bus, STRIATE_STAGE_SIGNATURE, false)) return STRIATE_TIMEOUT;
    for (uint32_t index = 0; index < STRIATE_PAPER_SIGNATURE_WORDS(size); ++index) {
        uint32_t values[2];
        bus->read_words(bus->context, STRIATE_RESULT_WINDOW + 8 * index, values, 2);
        signature[index] = values[0] | values[1] << 16;
    }
    return STRIATE_OK;
}
