#include "mask_outline.h"

#define CELL_PIXELS (FRAME_HEIGHT / MASK_ROW_COUNT)
#define CELL_BITS (CELL_PIXELS * OVERLAY_PIXEL_BITS)
#define CELL_MASK ((1u << CELL_BITS) - 1)

/* Returns the cells of one word of the mask that have a neighbour outside the mask. */
static uint32_t find_edge_cells(const object_mask *mask, uint32_t row, uint32_t column) {
    const uint32_t *words = mask->rows[row + 1];
    const uint32_t cells = words[column];
    if (!cells) return 0;
    const uint32_t previous = column > 0 ? words[column - 1] : 0;
    const uint32_t next = column + 1 < STRIATE_MASK_ROW_WORDS ? words[column + 1] : 0;
    const uint32_t left = cells << 1 | previous >> 31;
    const uint32_t right = cells >> 1 | next << 31;
    return cells & ~(left & right & mask->rows[row][column] & mask->rows[row + 2][column]);
}

static void draw_outline_row(canvas *target, const object_mask *mask, uint32_t row, uint32_t fill,
                             rectangle *bounds) {
    uint32_t words[ROW_WORDS + 1] = {0};
    for (uint32_t column = 0; column < STRIATE_MASK_ROW_WORDS; ++column) {
        uint32_t bit = 32 * column * CELL_BITS;
        for (uint32_t cells = find_edge_cells(mask, row, column); cells; cells >>= 1) {
            if (cells & 1) {
                const uint32_t shift = bit % 32;
                words[bit / 32] |= CELL_MASK << shift;
                if (shift + CELL_BITS > 32) words[bit / 32 + 1] |= CELL_MASK >> (32 - shift);
            }
            bit += CELL_BITS;
        }
    }
    const uint32_t top = row * CELL_PIXELS;
    uint32_t (*rows)[ROW_WORDS] = &target->rows[top];
    for (uint32_t column = 0; column < ROW_WORDS; ++column) {
        const uint32_t bits = words[column];
        if (!bits) continue;
        for (uint32_t offset = 0; offset < CELL_PIXELS; ++offset) {
            rows[offset][column] = (rows[offset][column] & ~bits) | (fill & bits);
        }
        extend_rectangle(bounds, (rectangle){top, top + CELL_PIXELS, column, column + 1});
    }
}

rectangle draw_mask_outline(canvas *target, const object_mask *mask, uint32_t colour) {
    rectangle bounds = EMPTY_RECTANGLE;
    for (uint32_t row = 0; row < MASK_ROW_COUNT; ++row) {
        draw_outline_row(target, mask, row, colour * WORD_FILL, &bounds);
    }
    add_drawn_area(target, bounds);
    return bounds;
}
