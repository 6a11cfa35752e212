/* Finds every object in a frame, with the same results as striate_model.detection.schedule. */
#pragma once

#include "geometry.h"

#define NO_TEMPLATE UINT32_MAX

typedef struct {
    uint32_t template_index;
    pose pose;
    uint32_t score;
} scene_object;

/* Returns the number of objects. `half_frame` is in the SDRAM, and is read only at the start. */
uint32_t detect_objects(const detector_gallery *gallery, const uint32_t *half_frame,
                        scene_object objects[MAX_OBJECTS]);
