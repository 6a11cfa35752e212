/* The verifier's jobs, and the map of the cells that accepted objects cover. */
#pragma once

#include "geometry.h"

/* As the model's `Verification`. */
typedef struct {
    pose pose;
    int32_t edge_agreement;
    int32_t edge_count;
    int32_t interior_count;
    int32_t expected_energy;
    int32_t actual_energy;
    int32_t cross_energy;
} verification;

/* `centre` must be in the frame. */
bool is_covered(const pose *centre);

/* Writes a verification's settings, which it may do while another runs. Returns its start word. */
uint32_t prepare_verification(const object_template *model, const pose *start);

/* Waits for the verification. Sets `result` only if enough of the interior was compared. */
bool finish_verification(verification *result);

uint32_t count_covered_points(const object_template *model, const pose *object);
void cover_object(const object_template *model, const pose *object);
