#include "scoring.h"

static inline int32_t compute_ratio(uint32_t numerator, uint32_t denominator) {
    return (numerator << SCORE_FRACTION) / denominator;
}

HOT uint32_t compute_score(const object_template *model, const verification *result) {
    const int32_t size_margin = result->pose.log_radius - model->min_log_radius;
    if (size_margin < 0 || result->pose.log_radius > MAX_OBJECT_LOG_RADIUS) return 0;
    const int32_t count = result->interior_count;
    const int32_t floor = ENERGY_FLOOR * count;
    const int32_t shared = (result->cross_energy >> (AGREEMENT_FRACTION - 1)) + floor;
    const int32_t edge_divisor = select_larger(result->edge_count, MIN_EDGE_DIVISOR);
    const int32_t edges = compute_ratio(result->edge_agreement, edge_divisor * FULL_AGREEMENT);
    const int32_t interior = compute_ratio(select_larger(shared, 0),
                                           result->expected_energy + result->actual_energy + floor);
    const int32_t texture = compute_ratio(result->expected_energy, count * FULL_ENERGY);
    const int32_t total =
        EDGES_WEIGHT * edges + INTERIOR_WEIGHT * interior + TEXTURE_WEIGHT * texture +
        TEXTURED_EDGES_WEIGHT * (texture * edges >> SCORE_FRACTION) +
        ELONGATION_WEIGHT * model->elongation + BULK_WEIGHT * model->bulk +
        BULKY_INTERIOR_WEIGHT * (model->bulk * interior >> SCORE_FRACTION) +
        SIZE_MARGIN_WEIGHT *
            compute_ratio(select_smaller(size_margin, MAX_SIZE_MARGIN), 1 << LOG_FRACTION) +
        VISIBLE_EDGES_WEIGHT * compute_ratio(result->edge_count, EDGE_POINT_COUNT) +
        CONSTANT_WEIGHT * FULL_SCORE;
    return select_smaller(select_larger(MIN_SCORE + (total >> SCORE_FRACTION), 0), FULL_SCORE);
}
