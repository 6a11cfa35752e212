#include "polygon_outline.h"

enum {
    POINT_PIXELS = FRAME_WIDTH / HALF_WIDTH,
    POINT_BITS = POINT_PIXELS * OVERLAY_PIXEL_BITS,
    POINT_ROW_WORDS = POINT_PIXELS * ROW_WORDS,
    WORD_POINTS = 32 / POINT_BITS,
    FIRST_POINT_MASK = (1 << POINT_BITS) - 1,
};

typedef struct {
    int16_t x;
    int16_t y;
} vertex;

/* Bresenham's algorithm, from left to right. Consecutive points in a word share one update of it,
 * since each SDRAM access is slow. */
__attribute__((noinline)) static void draw_line(uint32_t *words, vector point, vector end,
                                                uint32_t fill) {
    const int32_t width = end.x - point.x;
    const int32_t height = compute_difference(point.y, end.y);
    const int32_t step_y = point.y < end.y ? 1 : -1;
    const int32_t row_step = point.y < end.y ? POINT_ROW_WORDS : -POINT_ROW_WORDS;
    int32_t index = point.y * POINT_ROW_WORDS + (point.x >> __builtin_ctz(WORD_POINTS));
    uint32_t point_mask = (uint32_t)FIRST_POINT_MASK << (point.x & (WORD_POINTS - 1)) * POINT_BITS;
    uint32_t bits = 0;
    int32_t error = width - height;
    for (int32_t remaining_count = select_larger(width, height) + 1; remaining_count--;) {
        const int32_t doubled_error = 2 * error;
        const int32_t previous_index = index;
        if ((uint32_t)point.x < HALF_WIDTH && (uint32_t)point.y < HALF_HEIGHT) bits |= point_mask;
        if (doubled_error >= -height) {
            error -= height;
            ++point.x;
            point_mask <<= POINT_BITS;
            if (!point_mask) {
                point_mask = FIRST_POINT_MASK;
                ++index;
            }
        }
        if (doubled_error <= width) {
            error += width;
            point.y += step_y;
            index += row_step;
        }
        if (bits && (index != previous_index || !remaining_count)) {
            uint32_t *word = &words[previous_index];
            word[0] = word[ROW_WORDS] = (*word & ~bits) | (fill & bits);
            bits = 0;
        }
    }
}

/* Converts inclusive bounds in points to those of their pixels that are in the frame. */
static rectangle clip_bounds(rectangle points) {
    return (rectangle){
        .top = select_larger(points.top, 0) * POINT_PIXELS,
        .bottom = select_smaller(points.bottom + 1, HALF_HEIGHT) * POINT_PIXELS,
        .left = select_larger(points.left, 0) / WORD_POINTS,
        .right = select_smaller(points.right + WORD_POINTS, HALF_WIDTH) / WORD_POINTS,
    };
}

/* `origin` has VERTEX_FRACTION more fraction bits than `axis`, which is the image of (1, 0). */
static inline vector transform_vertex(vertex source, vector origin, vector axis) {
    const uint32_t shift = VERTEX_FRACTION + POSITION_FRACTION;
    return (vector){(origin.x + axis.x * source.x - axis.y * source.y) >> shift,
                    (origin.y + axis.y * source.x + axis.x * source.y) >> shift};
}

rectangle draw_polygon(canvas *target, polygon shape, const pose *placement, uint32_t colour) {
    const vertex *vertices = (const vertex *)shape.vertices;
    uint32_t *words = (uint32_t *)target->rows;
    const uint32_t fill = colour * WORD_FILL;
    const int32_t unit = 1 << VERTEX_FRACTION;
    const vector origin = {placement->x * unit, placement->y * unit};
    const vector axis = compute_vector(placement->log_radius, placement->angle);
    vector start = transform_vertex(vertices[shape.vertex_count - 1], origin, axis);
    rectangle points = {start.y, start.y, start.x, start.x};
    for (uint32_t index = 0; index < shape.vertex_count; ++index) {
        const vector end = transform_vertex(vertices[index], origin, axis);
        const bool is_rightward = start.x < end.x;
        draw_line(words, is_rightward ? start : end, is_rightward ? end : start, fill);
        extend_rectangle(&points, (rectangle){end.y, end.y, end.x, end.x});
        start = end;
    }
    const rectangle bounds = clip_bounds(points);
    add_drawn_area(target, bounds);
    return bounds;
}
