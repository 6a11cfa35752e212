#include "verifier.h"

#include "proposers.h"

/* A verification ends long before this many polls, so `wait_for_status` stays out of the cache. */
#define MAX_POLL_COUNT 2000
#define SIZE_BYTES (4 * (2 * EDGE_POINT_COUNT + INTERIOR_POINT_COUNT))

HOT bool is_covered(const pose *centre) {
    const uint32_t shift = POSITION_FRACTION + CELL_SHIFT;
    DETECTOR_PROBE = centre->x >> shift | centre->y >> shift << DETECTOR_PROBE_ROW_LSB;
    return DETECTOR_STATUS & DETECTOR_STATUS_IS_PROBE_COVERED_MASK;
}

HOT static void write_job(uint32_t points, const pose *start) {
    DETECTOR_GALLERY_SOURCE = points;
    DETECTOR_POSE_X = start->x;
    DETECTOR_POSE_Y = start->y;
    DETECTOR_POSE_ANGLE = start->angle;
    DETECTOR_POSE_LOG_RADIUS = start->log_radius;
}

HOT static uint32_t make_start_word(uint32_t operation, uint32_t argument) {
    return argument | operation << DETECTOR_VERIFIER_START_OPERATION_LSB |
           DETECTOR_VERIFIER_START_GO_MASK;
}

HOT uint32_t prepare_verification(const object_template *model, const pose *start) {
    const int32_t level = select_level(start->log_radius, LEVEL_LOG_LIMIT);
    const int32_t log_ratio = start->log_radius - (level << LOG_FRACTION) - FIRST_SIZE_LOG_RADIUS;
    const uint32_t size = select_larger(log_ratio + SIZE_LOG_STEP / 2, 0) / SIZE_LOG_STEP;
    write_job(model->points + select_smaller(size, SIZE_COUNT - 1) * SIZE_BYTES, start);
    return make_start_word(OPERATION_VERIFY, MIN_AGREEMENT) |
           level << DETECTOR_VERIFIER_START_LEVEL_LSB;
}

HOT bool finish_verification(verification *result) {
    for (uint32_t count = MAX_POLL_COUNT; DETECTOR_STATUS & DETECTOR_STATUS_VERIFIER_BUSY_MASK;) {
        if (!--count) wait_for_status(DETECTOR_STATUS_VERIFIER_BUSY_MASK, 0);
    }
    result->interior_count = DETECTOR_POINT_COUNT;
    if (result->interior_count < MIN_INTERIOR_COUNT) return false;
    const uint32_t edge_sums = DETECTOR_EDGE_SUMS;
    result->pose.x = DETECTOR_REFINED_X;
    result->pose.y = DETECTOR_REFINED_Y;
    result->pose.angle = DETECTOR_REFINED_ANGLE;
    result->pose.log_radius = DETECTOR_REFINED_LOG_RADIUS;
    result->edge_agreement = GET_FIELD(edge_sums, DETECTOR_EDGE_SUMS_AGREEMENT);
    result->edge_count = GET_FIELD(edge_sums, DETECTOR_EDGE_SUMS_COUNT);
    result->expected_energy = DETECTOR_EXPECTED_ENERGY;
    result->actual_energy = DETECTOR_ACTUAL_ENERGY;
    result->cross_energy = DETECTOR_CROSS_ENERGY;
    return true;
}

static void run_area_job(uint32_t operation, const object_template *model, const pose *object) {
    write_job(model->area_points, object);
    DETECTOR_VERIFIER_START = make_start_word(operation, model->area_point_count);
    wait_for_status(DETECTOR_STATUS_VERIFIER_BUSY_MASK, 0);
}

uint32_t count_covered_points(const object_template *model, const pose *object) {
    run_area_job(OPERATION_COUNT_COVERED, model, object);
    return DETECTOR_POINT_COUNT;
}

void cover_object(const object_template *model, const pose *object) {
    const int32_t shift =
        select_smaller(select_level(object->log_radius, COVER_LOG_LIMIT), MAX_COVER_SHIFT);
    const int32_t log_ratio = (AREA_GRID_SHIFT + shift + 1) << LOG_FRACTION;
    const vector half_step =
        compute_vector(select_larger(object->log_radius - log_ratio, 0), object->angle);
    const int32_t count = 1 << shift;
    pose shifted = *object;
    for (int32_t along = 1 - count; along < count; along += 2) {
        for (int32_t across = 1 - count; across < count; across += 2) {
            shifted.x = object->x + half_step.x * along - half_step.y * across;
            shifted.y = object->y + half_step.y * along + half_step.x * across;
            run_area_job(OPERATION_COVER, model, &shifted);
        }
    }
}
