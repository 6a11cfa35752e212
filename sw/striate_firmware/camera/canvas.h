/* A frame buffer's overlay, with a record of the areas that the next frame must clear. */
#pragma once

#include "detection.h"

#define ROW_WORDS (FRAME_WIDTH * OVERLAY_PIXEL_BITS / 32)
#define ROW_BYTES (4 * ROW_WORDS)
/* Multiplying a colour by this repeats it across a word. */
#define WORD_FILL (UINT32_MAX / ((1u << OVERLAY_PIXEL_BITS) - 1))
/* An outline and a caption for each of the detector's objects, and for the recogniser's. */
#define MAX_DRAWN_AREAS (2 * (MAX_OBJECTS + 1))

/* Rows, and words of each row. The ends are exclusive. */
typedef struct {
    int32_t top;
    int32_t bottom;
    int32_t left;
    int32_t right;
} rectangle;

#define EMPTY_RECTANGLE ((rectangle){.top = FRAME_HEIGHT, .left = ROW_WORDS})

typedef struct {
    uint32_t rows[FRAME_HEIGHT][ROW_WORDS];
    rectangle drawn_areas[MAX_DRAWN_AREAS];
    uint32_t drawn_area_count;
} canvas;

/* Makes the overlay of a frame buffer transparent, and returns it. */
canvas *clear_canvas(uint32_t buffer_index);

/* Records an area that holds pixels, or an empty rectangle. */
void add_drawn_area(canvas *target, rectangle area);

static inline void extend_rectangle(rectangle *area, rectangle other) {
    area->top = select_smaller(area->top, other.top);
    area->bottom = select_larger(area->bottom, other.bottom);
    area->left = select_smaller(area->left, other.left);
    area->right = select_larger(area->right, other.right);
}
