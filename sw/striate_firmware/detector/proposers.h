/* Loads the pyramid, and collects the proposals of the region finder and the blob finder. */
#pragma once

#include "geometry.h"
#include "ranked_queue.h"

typedef struct {
    uint32_t region;
    uint32_t proposal;
} region_row;

/* The rows with the largest words, in descending order. */
typedef struct {
    region_row *rows;
    uint32_t capacity;
    uint32_t count;
} region_list;

extern region_list enclosed_regions;
extern region_list smooth_regions;
extern region_list faint_smooth_regions;
extern region_list sharp_enclosed_regions;

/* Loads the frame and the weights for its noise, and finds the regions at the edge threshold.
 * The faint regions and the blobs are then found while the caller waits for other cores. */
void start_proposers(const uint32_t *half_frame);

/* Waits until the bits of `mask` in DETECTOR_STATUS equal `expected`, and collects proposals. */
void wait_for_status(uint32_t mask, uint32_t expected);

/* Finishes the faint regions. If the background is plain, starts the sharp ones and returns true. */
bool find_sharp_regions(void);

void finish_regions(void);

/* Returns the blobs, ranked by their strength. */
ranked_queue *finish_blobs(void);
