#include "overlay.h"

#include "caption.h"
#include "gallery.h"
#include "polygon_outline.h"

static uint32_t round_degrees(uint32_t angle, uint32_t full_turn) {
    return (convert_angle(angle, full_turn) + full_turn / 2) / full_turn % 360;
}

/* Converts a coordinate in the recogniser's frame to the detector's format. */
static int32_t convert_coordinate(int32_t coordinate) {
    const int32_t from_edge = coordinate + (1 << (GRID_FRACTION - 1));
    return (from_edge >> (GRID_FRACTION - POSITION_FRACTION)) * HALF_WIDTH / (int32_t)SCALED_WIDTH;
}

/* Returns whether the recogniser accepted an object whose centre is within `object`'s radius. */
static bool is_recognised_at(const striate_result *recognition, const scene_object *object) {
    if (!recognition->is_accepted) return false;
    const pose centre = {.x = convert_coordinate(recognition->x),
                         .y = convert_coordinate(recognition->y)};
    return compute_distance(&centre, &object->pose) < compute_length(object->pose.log_radius);
}

/* With the detector, the recogniser shows only what has no template, such as an enrolled frame. */
static bool is_recognition_shown(const frame_result *result) {
    if (!is_detector_enabled()) return result->recognition.kind != STRIATE_KIND_BLANK;
    for (uint32_t index = 0; index < result->object_count; ++index) {
        const scene_object *object = &result->objects[index];
        const bool is_known = object->template_index != NO_TEMPLATE;
        if (is_known && is_recognised_at(&result->recognition, object)) return false;
    }
    return result->recognition.is_accepted;
}

static void compose_recognition_caption(caption *text, const striate_result *recognition) {
    if (!recognition->is_accepted) {
        append_bitmap(text, SETTINGS->unknown_bitmap);
        return;
    }
    const annotation *label = get_annotation(recognition->entry);
    if (label->bitmap.address) {
        append_bitmap(text, label->bitmap);
    } else {
        append_glyphs(text, (const char *)label->text);
    }
    append_degrees(text, round_degrees(recognition->angle, ANGLE_COUNT));
}

static void draw_recognition(canvas *target, const frame_result *result) {
    const striate_result *recognition = &result->recognition;
    rectangle bounds = EMPTY_RECTANGLE;
    if (recognition->kind == STRIATE_KIND_FIGURE) {
        const uint32_t colour = recognition->is_accepted ? COLOUR_GREEN : COLOUR_AMBER;
        bounds = draw_mask_outline(target, &result->mask, colour);
    }
    caption text;
    clear_caption(&text);
    compose_recognition_caption(&text, recognition);
    draw_caption(target, &text, bounds);
}

static void draw_object_caption(canvas *target, const scene_object *object, rectangle bounds) {
    caption text;
    clear_caption(&text);
    append_bitmap(&text, get_template_annotation(object)->bitmap);
    append_degrees(&text, round_degrees(object->pose.angle, FULL_TURN));
    draw_caption(target, &text, bounds);
}

/* An unknown object has a circle and no caption. The known ones come first in `objects`. */
static void draw_objects(canvas *target, const frame_result *result) {
    struct {
        uint16_t top;
        uint16_t left;
    } corners[MAX_OBJECTS];
    uint32_t known_count = 0;
    for (uint32_t index = 0; index < result->object_count; ++index) {
        const scene_object *object = &result->objects[index];
        if (object->template_index != NO_TEMPLATE) {
            const polygon outline = get_template_annotation(object)->outline;
            const rectangle bounds = draw_polygon(target, outline, &object->pose, COLOUR_GREEN);
            corners[known_count].top = bounds.top;
            corners[known_count++].left = bounds.left;
        } else if (!is_recognised_at(&result->recognition, object)) {
            draw_polygon(target, SETTINGS->unknown_outline, &object->pose, COLOUR_AMBER);
        }
    }
    for (uint32_t index = 0; index < known_count; ++index) {
        const rectangle bounds = {corners[index].top, FRAME_HEIGHT, corners[index].left, ROW_WORDS};
        draw_object_caption(target, &result->objects[index], bounds);
    }
}

void draw_overlay(uint32_t buffer_index, const frame_result *result) {
    canvas *target = clear_canvas(buffer_index);
    draw_objects(target, result);
    if (is_recognition_shown(result)) draw_recognition(target, result);
    order_memory_accesses();
}
