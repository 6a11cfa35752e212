#include "proposers.h"

#include "fault.h"
#include "scratch.h"

#define TIMEOUT_CYCLES MILLISECONDS(2000)
#define MAGNITUDE_COUNT (1 << MAGNITUDE_BITS)
#define FIRST_BLOB_LEVEL 1
#define REGIONS_PENDING (DETECTOR_STATUS_REGIONS_BUSY_MASK | DETECTOR_STATUS_HAS_REGION_MASK)
#define BLOBS_PENDING (DETECTOR_STATUS_BLOBS_BUSY_MASK | DETECTOR_STATUS_HAS_BLOB_MASK)

typedef enum { PASS_NORMAL, PASS_FAINT, PASS_SHARP, PASS_COUNT } region_pass;

static const uint32_t SHARP_EDGE_THRESHOLDS[NOISE_THRESHOLD_COUNT] = {
#include "sharp_edge_thresholds.inc"
};
static const uint32_t EDGE_THRESHOLDS[NOISE_THRESHOLD_COUNT] = {
#include "edge_thresholds.inc"
};
static const uint32_t FAINT_EDGE_THRESHOLDS[NOISE_THRESHOLD_COUNT] = {
#include "faint_edge_thresholds.inc"
};
static const uint32_t WEIGHTS[NOISE_THRESHOLD_COUNT * MAGNITUDE_COUNT] = {
#include "weights.inc"
};

region_list enclosed_regions;
region_list smooth_regions;
region_list faint_smooth_regions;
region_list sharp_enclosed_regions;

/* For each pass, the lists for its enclosed regions and for its smooth regions. */
static region_list *const PASS_LISTS[PASS_COUNT][2] = {
    [PASS_NORMAL] = {&enclosed_regions, &smooth_regions},
    [PASS_FAINT] = {NULL, &faint_smooth_regions},
    [PASS_SHARP] = {&sharp_enclosed_regions, NULL},
};

static region_row enclosed_rows[2][MAX_ENCLOSED_REGIONS];
static region_row smooth_rows[2][MAX_SMOOTH_REGIONS];
static uint32_t profile;
static region_pass pass;
static int32_t edge_areas[PASS_COUNT];
static int32_t border_areas[PASS_COUNT];
static ranked_queue blobs;
static queue_bucket blob_buckets[MAX_STRENGTH + 1];
static uint32_t blob_count;
static uint32_t next_blob_level;

static bool is_larger(region_row first, region_row second) {
    if (first.region != second.region) return first.region > second.region;
    return first.proposal > second.proposal;
}

static void insert_region(region_list *list, region_row row) {
    region_row *rows = list->rows;
    uint32_t index = list->count;
    if (index < list->capacity) {
        ++list->count;
    } else if (!is_larger(row, rows[--index])) {
        return;
    }
    for (; index && is_larger(row, rows[index - 1]); --index) rows[index] = rows[index - 1];
    rows[index] = row;
}

static void collect_region(void) {
    const region_row row = {DETECTOR_REGION, DETECTOR_REGION_PROPOSAL};
    DETECTOR_DEQUEUE = DETECTOR_DEQUEUE_REGION_MASK;
    const uint32_t area = GET_FIELD(row.region, WORD_REGION_AREA);
    const bool is_smooth = row.region & WORD_REGION_IS_SMOOTH_MASK;
    if (!is_smooth) {
        edge_areas[pass] += area;
        if (row.region & WORD_REGION_TOUCHES_BORDER_MASK) border_areas[pass] += area;
    }
    region_list *list = PASS_LISTS[pass][is_smooth];
    if (list && area <= MAX_REGION_AREA) insert_region(list, row);
}

static void start_region_pass(region_pass next_pass, const uint32_t *thresholds) {
    DETECTOR_REGIONS_START = thresholds[profile] | DETECTOR_REGIONS_START_GO_MASK;
    pass = next_pass;
    edge_areas[pass] = 0;
    border_areas[pass] = 0;
}

static void collect_blob(void) {
    const uint32_t blob = DETECTOR_BLOB;
    DETECTOR_DEQUEUE = DETECTOR_DEQUEUE_BLOB_MASK;
    if (blob_count == MAX_BLOBS) return;
    const uint32_t strength = GET_FIELD(blob, WORD_PROPOSAL_STRENGTH);
    enqueue_word(&blobs, &SCRATCH->blobs[blob_count++], blob, strength);
}

static void start_blob_level(void) {
    DETECTOR_IMAGE_SOURCE = (uint32_t)SCRATCH->images[next_blob_level];
    DETECTOR_BLOBS_START = next_blob_level++ | DETECTOR_BLOBS_START_GO_MASK;
}

void wait_for_status(uint32_t mask, uint32_t expected) {
    const uint32_t start_time = IO_TIMER;
    for (uint32_t status; ((status = DETECTOR_STATUS) & mask) != expected;) {
        if (!(status & DETECTOR_STATUS_BLOBS_BUSY_MASK) && next_blob_level < LEVEL_COUNT) {
            start_blob_level();
        } else if (status & DETECTOR_STATUS_HAS_REGION_MASK) {
            collect_region();
        } else if (status & DETECTOR_STATUS_HAS_BLOB_MASK) {
            collect_blob();
        } else if (has_elapsed(start_time, TIMEOUT_CYCLES)) {
            halt_with_fault(FAULT_DETECTOR);
        }
    }
}

static void load_level(uint32_t level, const uint32_t *image) {
    DETECTOR_IMAGE_SOURCE = (uint32_t)image;
    DETECTOR_IMAGE_DESTINATION = (uint32_t)SCRATCH->images[(level + 1) % LEVEL_COUNT];
    DETECTOR_LOADER_START = level | DETECTOR_LOADER_START_GO_MASK;
    wait_for_status(DETECTOR_STATUS_LOADER_BUSY_MASK, 0);
}

/* Returns the index of the frame's profile, as `select_profile` in the model. */
static uint32_t select_profile(void) {
    const volatile uint32_t *counts = &DETECTOR_NOISE_COUNT_0;
    const uint32_t noisy_count = counts[0];
    uint32_t reached_count = 0;
    if (noisy_count < MIN_NOISY_PIXELS) return 0;
    for (uint32_t index = 1; index < NOISE_THRESHOLD_COUNT; ++index) {
        reached_count += 4 * counts[index] > 3 * noisy_count;
    }
    return reached_count;
}

static void write_weights(const uint32_t *words) {
    for (uint32_t magnitude = 0; magnitude < MAGNITUDE_COUNT; ++magnitude) {
        const uint32_t row = magnitude << DETECTOR_WEIGHTS_MAGNITUDE_LSB;
        DETECTOR_WEIGHTS = words[magnitude] | row | DETECTOR_WEIGHTS_GO_MASK;
    }
}

static void clear_proposals(void) {
    enclosed_regions = (region_list){enclosed_rows[0], MAX_ENCLOSED_REGIONS, 0};
    sharp_enclosed_regions = (region_list){enclosed_rows[1], MAX_ENCLOSED_REGIONS, 0};
    smooth_regions = (region_list){smooth_rows[0], MAX_SMOOTH_REGIONS, 0};
    faint_smooth_regions = (region_list){smooth_rows[1], MAX_SMOOTH_REGIONS, 0};
    clear_queue(&blobs, blob_buckets, MAX_STRENGTH + 1);
    blob_count = 0;
}

void start_proposers(const uint32_t *half_frame) {
    next_blob_level = LEVEL_COUNT; /* The blob finder shares the loader's port. */
    load_level(0, half_frame);
    profile = select_profile();
    for (uint32_t level = 1; level < LEVEL_COUNT; ++level) load_level(level, SCRATCH->images[level]);
    start_region_pass(PASS_NORMAL, EDGE_THRESHOLDS);
    next_blob_level = FIRST_BLOB_LEVEL;
    start_blob_level();
    clear_proposals();
    write_weights(&WEIGHTS[profile * MAGNITUDE_COUNT]);
    finish_regions();
    start_region_pass(PASS_FAINT, FAINT_EDGE_THRESHOLDS);
}

bool find_sharp_regions(void) {
    finish_regions();
    const bool is_plain = border_areas[PASS_NORMAL] <= MAX_BORDER_AREA &&
                          edge_areas[PASS_FAINT] - edge_areas[PASS_NORMAL] <= MAX_FAINT_AREA;
    if (is_plain) start_region_pass(PASS_SHARP, SHARP_EDGE_THRESHOLDS);
    return is_plain;
}

void finish_regions(void) { wait_for_status(REGIONS_PENDING, 0); }

ranked_queue *finish_blobs(void) {
    for (wait_for_status(BLOBS_PENDING, 0); next_blob_level < LEVEL_COUNT;) {
        start_blob_level();
        wait_for_status(BLOBS_PENDING, 0);
    }
    return &blobs;
}
