/* Lists the separate objects on a plain background that match no template. */
#pragma once

#include "detection.h"

/* Appends them to the first `count` of `objects`, and returns the new count. */
uint32_t append_unknown_objects(scene_object objects[MAX_OBJECTS], uint32_t count);
