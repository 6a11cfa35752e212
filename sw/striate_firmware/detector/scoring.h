/* The score of a verified pose, as in striate_model.detection.scoring. */
#pragma once

#include "verifier.h"

/* Returns 0 if the size is out of range. */
uint32_t compute_score(const object_template *model, const verification *result);
