/* What the recogniser and the detector have found in a frame. */
#pragma once

#include "detection.h"
#include "mask_outline.h"

typedef struct {
    striate_result recognition;
    object_mask mask;
    uint32_t detection_cycles;
    uint32_t object_count;
    scene_object objects[MAX_OBJECTS];
} frame_result;

/* Returns whether the image has templates. If not, `object_count` is always 0. */
static inline bool is_detector_enabled(void) { return SETTINGS->template_count; }

static inline const template_annotation *get_template_annotation(const scene_object *object) {
    return (const template_annotation *)SETTINGS->template_annotations + object->template_index;
}

/* Returns the anticlockwise rotation in degrees, times `full_turn`. */
static inline uint32_t convert_angle(uint32_t angle, uint32_t full_turn) {
    return -angle % full_turn * 360;
}
