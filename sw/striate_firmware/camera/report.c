#include "report.h"

#include "console.h"
#include "gallery.h"

#define ANGLE_FRACTION __builtin_ctz(ANGLE_COUNT)
#define HALF_PIXEL (1 << (GRID_FRACTION - 1))
#define END_OF_OBJECT "}\r\n"

static const char *const KIND_NAMES[] = {
    [STRIATE_KIND_BLANK] = "blank",
    [STRIATE_KIND_PHOTO] = "photo",
    [STRIATE_KIND_FIGURE] = "figure",
};

/* Prints `prefix`, which ends in a key and a colon, and then a value. */
static void print_string_member(const char *prefix, const char *value) {
    print_text(prefix);
    print_character('"');
    print_text(value);
    print_character('"');
}

static void print_integer_member(const char *prefix, uint32_t value) {
    print_text(prefix);
    print_decimal(value);
}

static void print_fixed_member(const char *prefix, int32_t value, uint32_t fraction_bits) {
    print_text(prefix);
    print_fixed_point(value, fraction_bits);
}

static const char *get_label(uint32_t entry) { return (const char *)get_annotation(entry)->text; }

/* Converts a length in the recogniser's frame to the sensor's, and adds one fraction bit. */
static int32_t enlarge_length(int32_t length) {
    return length * (int32_t)(2 * FRAME_WIDTH / SCALED_WIDTH);
}

static int32_t enlarge_coordinate(int32_t coordinate) {
    return enlarge_length(coordinate + HALF_PIXEL) - 2 * HALF_PIXEL;
}

static void print_rotation(uint32_t angle, uint32_t angle_bits) {
    const uint32_t degrees = convert_angle(angle, 1u << angle_bits);
    print_fixed_member(",\"rotation\":", (int32_t)degrees, angle_bits);
}

static void print_label(const striate_result *result) {
    if (!result->is_accepted) {
        print_text(",\"label\":null,\"rotation\":null,\"scale\":null");
        return;
    }
    const uint64_t scale = (uint64_t)result->scale * get_annotation(result->entry)->zoom;
    print_string_member(",\"label\":", get_label(result->entry));
    print_rotation(result->angle, ANGLE_FRACTION);
    print_fixed_member(",\"scale\":", (int32_t)(scale >> ZOOM_FRACTION), SCALE_FRACTION);
}

static void print_match(const striate_result *result) {
    if (result->entry == STRIATE_NO_ENTRY) {
        print_text(",\"entry\":null,\"match\":null,\"least_match\":null");
        return;
    }
    const int32_t one = 1 << DISTANCE_FRACTION;
    print_integer_member(",\"entry\":", result->entry);
    print_fixed_member(",\"match\":", one - (int32_t)result->distance, DISTANCE_FRACTION);
    print_fixed_member(",\"least_match\":", one - (int32_t)result->max_distance, DISTANCE_FRACTION);
}

static void print_geometry(const striate_result *result) {
    print_string_member(",\"kind\":", KIND_NAMES[result->kind]);
    if (result->kind == STRIATE_KIND_BLANK) {
        print_text(",\"centre\":null,\"radius\":null");
        return;
    }
    const uint32_t fraction_bits = GRID_FRACTION + 1;
    print_fixed_member(",\"centre\":[", enlarge_coordinate(result->x), fraction_bits);
    print_fixed_member(",", enlarge_coordinate(result->y), fraction_bits);
    print_fixed_member("],\"radius\":", enlarge_length((int32_t)result->radius), fraction_bits);
}

/* Returns an object's radius in the sensor's pixels, with RADIUS_FRACTION fraction bits. */
static uint32_t compute_radius(uint32_t log_radius) {
    return SETTINGS->radii[log_radius % (1 << LOG_FRACTION)] << (log_radius >> LOG_FRACTION);
}

/* The detector's pixel is two of the sensor's, and its origin is the corner of the first. */
static void print_object_coordinate(const char *prefix, int32_t coordinate) {
    const uint32_t fraction_bits = POSITION_FRACTION - 1;
    print_fixed_member(prefix, coordinate - (1 << (fraction_bits - 1)), fraction_bits);
}

static void print_object(const scene_object *object) {
    const uint32_t radius = compute_radius(object->pose.log_radius);
    if (object->template_index == NO_TEMPLATE) {
        print_text("{\"label\":null,\"rotation\":null,\"scale\":null,"
                   "\"score\":null,\"entry\":null");
    } else {
        const template_annotation *label = get_template_annotation(object);
        const uint32_t scale = (uint64_t)radius * label->inverse_radius >> INVERSE_RADIUS_FRACTION;
        print_string_member("{\"label\":", (const char *)label->text);
        print_rotation(object->pose.angle, ANGLE_BITS);
        print_fixed_member(",\"scale\":", (int32_t)scale, RADIUS_FRACTION);
        print_fixed_member(",\"score\":", (int32_t)object->score, SCORE_FRACTION);
        print_integer_member(",\"entry\":", object->template_index);
    }
    print_object_coordinate(",\"centre\":[", object->pose.x);
    print_object_coordinate(",", object->pose.y);
    print_fixed_member("],\"radius\":", (int32_t)radius, RADIUS_FRACTION);
    print_character('}');
}

static void print_objects(const frame_result *result) {
    print_text(",\"objects\":[");
    for (uint32_t index = 0; index < result->object_count; ++index) {
        if (index) print_character(',');
        print_object(&result->objects[index]);
    }
    print_integer_member("],\"detection_cycles\":", result->detection_cycles);
}

void print_result(uint32_t frame_index, uint32_t dropped_count, const frame_result *result) {
    print_integer_member("{\"frame\":", frame_index);
    print_label(&result->recognition);
    print_match(&result->recognition);
    print_geometry(&result->recognition);
    print_integer_member(",\"dropped\":", dropped_count);
    if (is_detector_enabled()) print_objects(result);
    print_text(END_OF_OBJECT);
}

void print_ready(void) {
    print_integer_member("{\"event\":\"ready\",\"entries\":", gallery.entry_count);
    if (is_detector_enabled()) print_integer_member(",\"templates\":", SETTINGS->template_count);
    print_text(END_OF_OBJECT);
}

void print_host_claim(void) {
    print_string_member("{\"event\":\"stopped\",\"reason\":",
                        "a host has the recogniser: press reset to resume");
    print_text(END_OF_OBJECT);
}

void print_enrolment(uint32_t entry) {
    print_string_member("{\"event\":\"enrolled\",\"label\":", get_label(entry));
    print_integer_member(",\"entry\":", entry);
    print_text(END_OF_OBJECT);
}

void print_enrolment_failure(const char *reason) {
    print_string_member("{\"event\":\"not enrolled\",\"reason\":", reason);
    print_text(END_OF_OBJECT);
}
