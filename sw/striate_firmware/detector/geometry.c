#include "geometry.h"

/* The sine is in the high half, so that one read of the SDRAM fetches both. */
static const uint32_t DIRECTIONS[FULL_TURN] = {
#include "directions.inc"
};
static const uint32_t MANTISSAS[1 << LOG_FRACTION] = {
#include "mantissas.inc"
};

HOT int32_t compute_length(int32_t log_length) {
    const uint32_t mantissa = MANTISSAS[log_length & ((1 << LOG_FRACTION) - 1)];
    return mantissa << (log_length >> LOG_FRACTION) >> (MANTISSA_FRACTION - POSITION_FRACTION);
}

static inline int32_t project_length(int32_t length, int16_t component) {
    return (length * component + (1 << (UNIT_FRACTION - 1))) >> UNIT_FRACTION;
}

HOT vector compute_vector(int32_t log_length, int32_t angle) {
    const int32_t length = compute_length(log_length);
    const uint32_t direction = read_word(&DIRECTIONS[angle & (FULL_TURN - 1)]);
    return (vector){project_length(length, direction), project_length(length, direction >> 16)};
}

pose get_proposal_pose(uint32_t proposal) {
    const uint32_t shift = POSITION_FRACTION - PROPOSAL_POSITION_FRACTION;
    const uint32_t log_radius = GET_FIELD(proposal, WORD_PROPOSAL_LOG_RADIUS);
    return (pose){
        .x = GET_FIELD(proposal, WORD_PROPOSAL_X) << shift,
        .y = GET_FIELD(proposal, WORD_PROPOSAL_Y) << shift,
        .log_radius = log_radius << (LOG_FRACTION - PROPOSAL_LOG_FRACTION),
    };
}
