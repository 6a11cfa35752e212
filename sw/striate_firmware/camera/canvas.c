#include "canvas.h"

_Static_assert(OVERLAY_OFFSET + sizeof(canvas) <= HALF_OFFSET, "a canvas fits its frame buffer");

/* Until its flag is set, a canvas holds the SDRAM's initial contents. */
static bool is_initialised[BUFFER_COUNT];

static void clear_area(canvas *target, rectangle area) {
    volatile uint32_t *row = target->rows[area.top]; /* A call of memset would write bytes. */
    for (int32_t y = area.top; y < area.bottom; ++y, row += ROW_WORDS) {
        for (volatile uint32_t *word = row + area.left; word < row + area.right; ++word) *word = 0;
    }
}

static uint32_t count_drawn_words(const canvas *target) {
    uint32_t word_count = 0;
    for (uint32_t index = 0; index < target->drawn_area_count; ++index) {
        const rectangle area = target->drawn_areas[index];
        word_count += (area.bottom - area.top) * (area.right - area.left);
    }
    return word_count;
}

canvas *clear_canvas(uint32_t buffer_index) {
    canvas *target = (canvas *)get_buffer_part(buffer_index, OVERLAY_OFFSET);
    if (is_initialised[buffer_index] && count_drawn_words(target) < WORD_COUNT(target->rows)) {
        for (uint32_t index = 0; index < target->drawn_area_count; ++index) {
            clear_area(target, target->drawn_areas[index]);
        }
    } else {
        clear_area(target, (rectangle){.bottom = FRAME_HEIGHT, .right = ROW_WORDS});
    }
    is_initialised[buffer_index] = true;
    target->drawn_area_count = 0;
    return target;
}

void add_drawn_area(canvas *target, rectangle area) {
    if (area.top < area.bottom && area.left < area.right) {
        target->drawn_areas[target->drawn_area_count++] = area;
    }
}
