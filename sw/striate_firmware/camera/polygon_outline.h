/* The outline of one of the detector's objects. */
#pragma once

#include "canvas.h"

/* Draws `shape` at `placement`, clipped to the frame, and returns its clipped bounding box.
 *
 * A point is one of the detector's pixels, which is 2x2 in the overlay. Both rows get the upper
 * one's other pixels, so draw every polygon before anything else.
 */
rectangle draw_polygon(canvas *target, polygon shape, const pose *placement, uint32_t colour);
