#include "unknown_objects.h"

#include "proposers.h"
#include "verifier.h"

/* Returns whether the region is one of the objects, a part of one, or a group that includes one. */
static bool is_explained(const pose *region, const scene_object *objects, uint32_t count) {
    for (uint32_t index = 0; index < count; ++index) {
        const pose *known = &objects[index].pose;
        const int32_t radius = compute_length(select_larger(region->log_radius, known->log_radius));
        const bool is_similar =
            compute_difference(region->log_radius, known->log_radius) < GROUP_LOG_RATIO;
        const int32_t limit = is_similar ? radius >> 1 : radius + (radius >> 2);
        if (compute_distance(region, known) < limit) return true;
    }
    return false;
}

/* Sets `region`, and returns whether it could be a whole object. */
static bool locate_object(region_row row, int32_t min_solidity, pose *region) {
    *region = get_proposal_pose(row.proposal);
    region->log_radius -= OUTER_RADIUS_LOG;
    if (row.region & WORD_REGION_TOUCHES_BORDER_MASK) return false;
    if (region->log_radius < MIN_UNKNOWN_LOG_RADIUS) return false;
    const int32_t radius = compute_length(region->log_radius) >> POSITION_FRACTION;
    const int32_t area = GET_FIELD(row.region, WORD_REGION_AREA);
    return area >= select_larger(MIN_UNKNOWN_AREA, min_solidity * radius * radius);
}

static uint32_t append_regions(const region_list *list, int32_t min_solidity, scene_object *objects,
                               uint32_t count) {
    for (uint32_t index = 0; index < list->count && count < MAX_OBJECTS; ++index) {
        pose region;
        if (locate_object(list->rows[index], min_solidity, &region) && !is_covered(&region) &&
            !is_explained(&region, objects, count)) {
            objects[count++] = (scene_object){.template_index = NO_TEMPLATE, .pose = region};
        }
    }
    return count;
}

uint32_t append_unknown_objects(scene_object objects[MAX_OBJECTS], uint32_t count) {
    count = append_regions(&enclosed_regions, MIN_SOLIDITY, objects, count);
    return append_regions(&sharp_enclosed_regions, 0, objects, count);
}
