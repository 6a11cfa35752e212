/* Describes a round's proposals, matches them with the anchors, and lists the implied poses. */
#pragma once

#include "detection.h"

/* Adds `proposal` to the round, unless it is covered. The round must not be full. */
void describe_proposal(uint32_t proposal);

uint32_t get_descriptor_count(void);

/* Matches the round's descriptors, and empties the round. */
void match_descriptors(const anchor_table *anchors);

/* Sets `start` to the pose of the best remaining hypothesis that is new and is not covered. Returns
 * the index of its template, or NO_TEMPLATE if there is none. */
uint32_t take_hypothesis(pose *start);
