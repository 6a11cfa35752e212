/* Poses and polar coordinates, in the formats of striate_model.detection.geometry. */
#pragma once

#include "detector_model.h"
#include "platform.h"

#define FULL_TURN (1 << ANGLE_BITS)
/* Marks the code that runs for each hypothesis. The linker keeps it together, and it must fit the
 * CPU's 2 KiB instruction cache, or the CPU cannot keep up with the verifier. */
#define HOT __attribute__((section(".text.hot"), minsize))

typedef struct {
    int32_t x;
    int32_t y;
    int32_t angle;
    int32_t log_radius;
} pose;

typedef struct {
    int32_t x;
    int32_t y;
} vector;

/* Reads a word in one access, which the compiler might otherwise split into two. */
static inline uint32_t read_word(const uint32_t *word) { return *(const volatile uint32_t *)word; }

static inline int32_t select_smaller(int32_t first, int32_t second) {
    return first < second ? first : second;
}

static inline int32_t select_larger(int32_t first, int32_t second) {
    return first > second ? first : second;
}

static inline int32_t compute_difference(int32_t first, int32_t second) {
    return first > second ? first - second : second - first;
}

/* `log_length` must not be negative. */
int32_t compute_length(int32_t log_length);
vector compute_vector(int32_t log_length, int32_t angle);

/* Returns the larger of the distances along x and along y. */
static inline int32_t compute_distance(const pose *first, const pose *second) {
    return select_larger(compute_difference(first->x, second->x),
                         compute_difference(first->y, second->y));
}

/* Returns the finest level at which a length is below a limit, or else the coarsest. */
static inline int32_t select_level(int32_t log_length, int32_t log_limit) {
    if (log_length < log_limit) return 0;
    return select_smaller(((log_length - log_limit) >> LOG_FRACTION) + 1, LEVEL_COUNT - 1);
}

/* Returns a proposal's centre and outer radius, with an angle of 0. */
pose get_proposal_pose(uint32_t proposal);
