/* One line of text on a black background. */
#pragma once

#include "canvas.h"

#define MAX_CAPTION_BITMAPS 24

typedef struct {
    bitmap bitmaps[MAX_CAPTION_BITMAPS];
    uint32_t bitmap_count;
    uint32_t row_bytes;
} caption;

static inline void clear_caption(caption *text) { text->bitmap_count = text->row_bytes = 0; }

/* These functions omit whatever exceeds the caption's capacity or the frame's width. */
void append_bitmap(caption *text, bitmap image);
void append_glyphs(caption *text, const char *characters);
void append_degrees(caption *text, uint32_t degrees);

/* Draws `text` above `outline`, or in the top left corner if that is empty. */
void draw_caption(canvas *target, const caption *text, rectangle outline);
