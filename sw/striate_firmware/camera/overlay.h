/* Draws a result over its frame. */
#pragma once

#include "frame_result.h"

/* Replaces the overlay of a frame buffer with each object's outline, label and angle. */
void draw_overlay(uint32_t buffer_index, const frame_result *result);
