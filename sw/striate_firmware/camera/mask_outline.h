/* The outline of the recogniser's object. */
#pragma once

#include "canvas.h"
#include "recogniser.h"

#define MASK_ROW_COUNT (SCALED_HEIGHT / CELL_SIZE)

/* The object's mask, with an empty row above and below it. */
typedef struct {
    uint32_t rows[MASK_ROW_COUNT + 2][STRIATE_MASK_ROW_WORDS];
} object_mask;

/* Draws the cells at the edge of `mask`, and returns their bounds. */
rectangle draw_mask_outline(canvas *target, const object_mask *mask, uint32_t colour);
