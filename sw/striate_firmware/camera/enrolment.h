/* Stores a frame in a free slot of the flash, in steps that are short enough to run between frames.
 *
 * Nothing else in the flash changes, and a slot counts only if its CRC matches. A power cut
 * therefore leaves the gallery either without the new entry or with all of it.
 */
#pragma once

#include "platform.h"

bool is_enrolling(void);

/* Copies the frame in a buffer that is reserved, and starts to enrol it. */
void start_enrolment(uint32_t buffer_index, uint32_t kind);

/* Performs the next step, which takes at most 3 ms. The last one prints the outcome. */
void continue_enrolment(void);
