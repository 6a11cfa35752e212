/* The detector's data that is too large for the on-chip RAM. */
#pragma once

#include "detection.h"
#include "ranked_queue.h"

typedef struct {
    uint32_t images[LEVEL_COUNT][HALF_WIDTH * HALF_HEIGHT / 4]; /* Level 0 is unused. */
    queue_node blobs[MAX_BLOBS];
    scene_object deferred[MAX_DEFERRED];
} detector_scratch;

_Static_assert(sizeof(detector_scratch) <= DETECTOR_SCRATCH_BYTES, "the scratch data must fit");

#define SCRATCH ((detector_scratch *)DETECTOR_SCRATCH_ADDRESS)
