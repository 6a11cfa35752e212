#include "striate_driver.h"

#include "striate_pathway.h"

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PAGE_ENTRY_COUNT STRIATE_PAGE_ENTRY_COUNT
#define SHORTLIST_LENGTH STRIATE_SHORTLIST_LENGTH
#define MIN_FRAME_SIDE 8u

/* The entries with the lowest costs so far, in order. The lower index wins a tie. */
typedef struct {
    uint32_t indices[SHORTLIST_LENGTH];
    uint32_t costs[SHORTLIST_LENGTH];
    uint32_t length;
} shortlist;

/* Writes item `index` of a window whose items have `word_count` words. */
static void write_item(const striate_bus *bus, uint32_t window, uint32_t index,
                       const uint32_t *words, uint32_t word_count) {
    bus->write_words(bus->context, window + 4 * word_count * index, words, word_count);
}

static void write_rows(const striate_bus *bus, uint32_t window, uint32_t pitch_bytes,
                       const uint32_t *words, uint32_t row_bytes, uint32_t row_count) {
    if (row_bytes == pitch_bytes) {
        row_bytes *= row_count;
        row_count = 1;
    }
    for (uint32_t row = 0; row < row_count; ++row) {
        bus->write_words(bus->context, window + row * pitch_bytes, words, row_bytes / 4);
        words += row_bytes / 4;
    }
}

striate_status striate_initialise(const striate_bus *bus, const uint32_t *writes) {
    const uint32_t build = striate_read_word(bus, STRIATE_BUILD);
    if (striate_read_word(bus, STRIATE_ID) != STRIATE_IDENTIFIER ||
        !(striate_read_word(bus, STRIATE_BUILD_PASSES) & STRIATE_BUILD_PASSES_ROBUST_MASK) ||
        STRIATE_GET_FIELD(build, STRIATE_BUILD_SIZE) != STRIATE_FRAME_SIZE ||
        STRIATE_GET_FIELD(build, STRIATE_BUILD_ENTRIES) < PAGE_ENTRY_COUNT) {
        return STRIATE_WRONG_HARDWARE;
    }
    striate_stop_jobs(bus);
    striate_write_word(bus, STRIATE_IRQ_ENABLE, STRIATE_IRQ_ENABLE_DONE_MASK);
    striate_apply_writes(bus, writes);
    return STRIATE_OK;
}

static bool is_valid_side(uint32_t side, uint32_t unit) {
    return side >= MIN_FRAME_SIDE && side <= STRIATE_FRAME_SIZE && side % unit == 0;
}

striate_status striate_load_frame(const striate_bus *bus, const striate_frame *frame) {
    if (!is_valid_side(frame->width, 8) || !is_valid_side(frame->height, 2)) {
        return STRIATE_INVALID_FRAME;
    }
    striate_write_word(bus, STRIATE_FRAME_FORMAT,
                       (frame->width - 1) << STRIATE_FRAME_FORMAT_LAST_COLUMN_LSB |
                           (frame->height - 1) << STRIATE_FRAME_FORMAT_LAST_ROW_LSB |
                           (frame->chroma ? STRIATE_FRAME_FORMAT_COLOUR_MASK : 0) |
                           (frame->full_frame ? STRIATE_FRAME_FORMAT_FULL_FRAME_MASK : 0));
    write_rows(bus, STRIATE_FRAME_WINDOW, STRIATE_FRAME_SIZE, frame->luma, frame->width,
               frame->height);
    if (frame->chroma) {
        const uint32_t block_size = STRIATE_CHROMA_BLOCK_SIZE;
        write_rows(bus, STRIATE_CHROMA_WINDOW, 2 * STRIATE_FRAME_SIZE / block_size, frame->chroma,
                   2 * frame->width / block_size, (frame->height + block_size - 1) / block_size);
    }
    return STRIATE_OK;
}

static void insert_entry(shortlist *list, uint32_t index, uint32_t cost) {
    if (list->length < SHORTLIST_LENGTH) {
        ++list->length;
    } else if (cost >= list->costs[SHORTLIST_LENGTH - 1]) {
        return;
    }
    uint32_t rank = list->length - 1;
    for (; rank > 0 && cost < list->costs[rank - 1]; --rank) {
        list->indices[rank] = list->indices[rank - 1];
        list->costs[rank] = list->costs[rank - 1];
    }
    list->indices[rank] = index;
    list->costs[rank] = cost;
}

/* Has the hardware compute the costs of each page of the gallery, and keeps the lowest. */
static bool search_pages(const striate_bus *bus, const striate_gallery *gallery, shortlist *list) {
    list->length = 0;
    for (uint32_t first = 0; first < gallery->entry_count; first += PAGE_ENTRY_COUNT) {
        const uint32_t remaining_count = gallery->entry_count - first;
        const uint32_t count =
            remaining_count < PAGE_ENTRY_COUNT ? remaining_count : PAGE_ENTRY_COUNT;
        bus->write_words(bus->context, STRIATE_MEMORY_WINDOW,
                         &gallery->signatures[first * STRIATE_SIGNATURE_WORDS],
                         count * STRIATE_SIGNATURE_WORDS);
        bus->write_words(bus->context, STRIATE_COLOURS_WINDOW, &gallery->colours[first], count);
        striate_write_word(bus, STRIATE_ENTRIES, count);
        if (!run_pathway(bus, STRIATE_STAGE_OVERLAPS, first > 0)) return false;

        uint32_t costs[PAGE_ENTRY_COUNT];
        bus->read_words(bus->context, STRIATE_COSTS_WINDOW, costs, count);
        for (uint32_t offset = 0; offset < count; ++offset) {
            insert_entry(list, first + offset, costs[offset]);
        }
    }
    return true;
}

/* Loads the shortlisted entries. A label's identifier becomes the rank of its first entry. */
static void load_shortlist(const striate_bus *bus, const striate_gallery *gallery,
                           const shortlist *list) {
    uint32_t label_ids[SHORTLIST_LENGTH];
    for (uint32_t rank = 0; rank < list->length; ++rank) {
        const uint32_t index = list->indices[rank];
        const striate_entry *entry = &gallery->entries[index];
        label_ids[rank] = entry->label_id;
        uint32_t first_rank = 0;
        while (label_ids[first_rank] != label_ids[rank]) ++first_rank;
        const uint32_t limits = entry->limits | first_rank << STRIATE_LIMIT_LABEL_ID_LSB;

        write_item(bus, STRIATE_MEMORY_WINDOW, rank,
                   &gallery->signatures[index * STRIATE_SIGNATURE_WORDS], STRIATE_SIGNATURE_WORDS);
        write_item(bus, STRIATE_COLOURS_WINDOW, rank, &gallery->colours[index], 1);
        write_item(bus, STRIATE_RADII_WINDOW, rank, &entry->radius, 1);
        write_item(bus, STRIATE_LIMITS_WINDOW, rank, &limits, 1);
        write_item(bus, STRIATE_PHASES_WINDOW, rank, entry->phases, ARRAY_LENGTH(entry->phases));
        write_item(bus, STRIATE_PATCHES_WINDOW, rank, entry->patch, ARRAY_LENGTH(entry->patch));
    }
    striate_write_word(bus, STRIATE_ENTRIES, list->length);
}

static bool decide_entry(const striate_bus *bus, const striate_gallery *gallery,
                         const shortlist *list, striate_result *result) {
    load_shortlist(bus, gallery, list);
    if (!run_pathway(bus, STRIATE_STAGE_DECISION, true)) return false;
    const uint32_t decision = striate_read_word(bus, STRIATE_DECISION);
    const uint32_t pose = striate_read_word(bus, STRIATE_DECISION_POSE);
    result->is_accepted = decision & STRIATE_DECISION_IS_ACCEPTED_MASK;
    result->entry = list->indices[STRIATE_GET_FIELD(decision, STRIATE_DECISION_ENTRY)];
    result->distance = STRIATE_GET_FIELD(decision, STRIATE_DECISION_DISTANCE);
    result->max_distance = STRIATE_GET_FIELD(decision, STRIATE_DECISION_MAX_DISTANCE);
    result->angle = STRIATE_GET_FIELD(pose, STRIATE_DECISION_POSE_ANGLE);
    result->scale = STRIATE_GET_FIELD(pose, STRIATE_DECISION_POSE_SCALE);
    return true;
}

striate_status striate_recognise(const striate_bus *bus, const striate_gallery *gallery,
                                 striate_result *result) {
    shortlist list;
    *result = (striate_result){.entry = STRIATE_NO_ENTRY};
    if (PAGE_ENTRY_COUNT < SHORTLIST_LENGTH && gallery->entry_count > PAGE_ENTRY_COUNT) {
        return STRIATE_TOO_MANY_ENTRIES;
    }
    const bool is_measured = gallery->entry_count
                                 ? search_pages(bus, gallery, &list)
                                 : run_pathway(bus, STRIATE_STAGE_SIGNATURE, false);
    if (!is_measured) return STRIATE_TIMEOUT;
    result->kind = STRIATE_GET_FIELD(striate_read_word(bus, STRIATE_OBJECT), STRIATE_OBJECT_KIND);
    result->x = (int32_t)striate_read_word(bus, STRIATE_OBJECT_X);
    result->y = (int32_t)striate_read_word(bus, STRIATE_OBJECT_Y);
    result->radius = striate_read_word(bus, STRIATE_OBJECT_RADIUS);
    if (!gallery->entry_count || result->kind == STRIATE_KIND_BLANK) return STRIATE_OK;
    return decide_entry(bus, gallery, &list, result) ? STRIATE_OK : STRIATE_TIMEOUT;
}

static uint32_t extract_phase(uint32_t bin) {
    const uint32_t mask = (1u << STRIATE_PHASE_BITS) - 1;
    const uint32_t real = bin >> (STRIATE_BIN_PART_BITS - STRIATE_PHASE_BITS);
    const uint32_t imaginary = real >> STRIATE_BIN_PART_BITS;
    return (real & mask) | (imaginary & mask) << STRIATE_PHASE_BITS;
}

static uint32_t pack_bytes(const uint32_t values[4]) {
    uint32_t word = 0;
    for (int index = 3; index >= 0; --index) word = word << 8 | (values[index] & 0xFF);
    return word;
}

striate_status striate_describe_frame(const striate_bus *bus, uint32_t *signature, uint32_t *colour,
                                      striate_entry *entry) {
    uint32_t values[4];
    if (!run_pathway(bus, STRIATE_STAGE_SIGNATURE, false)) return STRIATE_TIMEOUT;
    for (uint32_t index = 0; index < STRIATE_SIGNATURE_WORDS; ++index) {
        bus->read_words(bus->context, STRIATE_RESULT_WINDOW + 8 * index, values, 2);
        signature[index] = values[0] | values[1] << 16;
    }
    for (uint32_t index = 0; index < ARRAY_LENGTH(entry->phases); ++index) {
        bus->read_words(bus->context, STRIATE_BINS_WINDOW + 16 * index, values, 4);
        for (int offset = 0; offset < 4; ++offset) values[offset] = extract_phase(values[offset]);
        entry->phases[index] = pack_bytes(values);
    }
    if (!run_pathway(bus, STRIATE_STAGE_PATCH, true)) return STRIATE_TIMEOUT;
    for (uint32_t index = 0; index < ARRAY_LENGTH(entry->patch); ++index) {
        bus->read_words(bus->context, STRIATE_RESULT_WINDOW + 16 * index, values, 4);
        entry->patch[index] = pack_bytes(values);
    }
    *colour = striate_read_word(bus, STRIATE_OBJECT_COLOUR);
    entry->radius = striate_read_word(bus, STRIATE_OBJECT_RADIUS);
    return STRIATE_OK;
}

void striate_read_mask(const striate_bus *bus, uint32_t *words, uint32_t row_count) {
    bus->read_words(bus->context, STRIATE_MASK_WINDOW, words, row_count * STRIATE_MASK_ROW_WORDS);
}
