#include "detection.h"

#include "hypotheses.h"
#include "proposers.h"
#include "scoring.h"
#include "scratch.h"
#include "unknown_objects.h"

typedef struct {
    scene_object *items;
    uint32_t count;
} object_list;

static const object_template *templates;
static object_list accepted;
static object_list deferred;
static object_list confident;
static scene_object confident_items[BATCH_SIZE];

/* Keeps `list` in descending order of score, and equal scores in the order of insertion. */
static void insert_candidate(object_list *list, const scene_object *candidate) {
    scene_object *items = list->items;
    uint32_t index = list->count++;
    for (; index && items[index - 1].score < candidate->score; --index) {
        items[index] = items[index - 1];
    }
    items[index] = *candidate;
}

/* Accepts each candidate unless accepted objects cover too much of it, and empties `list`. */
static void accept_candidates(object_list *list) {
    for (uint32_t index = 0; index < list->count && accepted.count < MAX_OBJECTS; ++index) {
        const scene_object candidate = list->items[index];
        const object_template *model = &templates[candidate.template_index];
        const uint32_t covered_count = count_covered_points(model, &candidate.pose);
        if (100 * covered_count < MAX_OVERLAP_PERCENT * model->area_point_count) {
            accepted.items[accepted.count++] = candidate;
            cover_object(model, &candidate.pose);
        }
    }
    list->count = 0;
}

__attribute__((noinline)) static void add_candidate(scene_object candidate) {
    if (candidate.score >= CONFIDENT_SCORE) {
        insert_candidate(&confident, &candidate);
    } else if (deferred.count < MAX_DEFERRED) {
        insert_candidate(&deferred, &candidate);
    }
}

/* Verifies up to `limit` hypotheses, and returns their number. While the RTL runs one job, the CPU
 * scores the previous one and prepares the next. */
HOT __attribute__((noinline)) static int32_t verify_batch(int32_t limit) {
    uint32_t running = NO_TEMPLATE;
    for (int32_t count = 0;; ++count) {
        pose start;
        verification result;
        const uint32_t next = count < limit ? take_hypothesis(&start) : NO_TEMPLATE;
        const uint32_t start_word =
            next == NO_TEMPLATE ? 0 : prepare_verification(&templates[next], &start);
        const bool has_result = running != NO_TEMPLATE && finish_verification(&result);
        DETECTOR_VERIFIER_START = start_word;
        const uint32_t score = has_result ? compute_score(&templates[running], &result) : 0;
        if (score >= MIN_SCORE) add_candidate((scene_object){running, result.pose, score});
        if (next == NO_TEMPLATE) return count;
        running = next;
    }
}

/* Searches for the described proposals, and returns the number of objects that it accepts. */
static uint32_t run_round(const anchor_table *anchors, int32_t verification_count) {
    const uint32_t first_count = accepted.count;
    match_descriptors(anchors);
    for (int32_t count; (count = verify_batch(select_smaller(BATCH_SIZE, verification_count)));) {
        const uint32_t previous_count = accepted.count;
        accept_candidates(&confident);
        verification_count += EXTRA_VERIFICATIONS * (accepted.count - previous_count) - count;
    }
    return accepted.count - first_count;
}

/* Describes the rows from `start` up to `end`, and runs a round whenever one is full. */
static void search_region_rows(const anchor_table *anchors, const region_list *list, uint32_t start,
                               uint32_t end) {
    for (uint32_t index = start; index < list->count && index < end; ++index) {
        describe_proposal(list->rows[index].proposal);
        if (get_descriptor_count() == MAX_DESCRIPTORS) run_round(anchors, REGION_VERIFICATIONS);
    }
}

_Static_assert(FIRST_ENCLOSED_REGIONS + 2 * MAX_SMOOTH_REGIONS < MAX_DESCRIPTORS,
               "no round may start before the last pass of the region finder");

/* Describes each list while the next is found. Returns whether the background is plain. */
static bool search_regions(const anchor_table *anchors) {
    search_region_rows(anchors, &enclosed_regions, 0, FIRST_ENCLOSED_REGIONS);
    search_region_rows(anchors, &smooth_regions, 0, MAX_SMOOTH_REGIONS);
    const bool is_plain = find_sharp_regions();
    search_region_rows(anchors, &faint_smooth_regions, 0, MAX_SMOOTH_REGIONS);
    if (is_plain) {
        finish_regions();
        search_region_rows(anchors, &sharp_enclosed_regions, 0, MAX_ENCLOSED_REGIONS);
        search_region_rows(anchors, &enclosed_regions, FIRST_ENCLOSED_REGIONS, MAX_ENCLOSED_REGIONS);
    }
    run_round(anchors, REGION_VERIFICATIONS);
    return is_plain;
}

static void search_blobs(const anchor_table *anchors) {
    ranked_queue *blobs = finish_blobs();
    for (uint32_t round = 0; round < MAX_ROUNDS; ++round) {
        const queue_node *blob;
        while (get_descriptor_count() < MAX_DESCRIPTORS && (blob = dequeue_node(blobs))) {
            describe_proposal(blob->word);
        }
        if (run_round(anchors, BLOB_VERIFICATIONS) < REPEAT_OBJECT_COUNT) return;
    }
}

uint32_t detect_objects(const detector_gallery *gallery, const uint32_t *half_frame,
                        scene_object objects[MAX_OBJECTS]) {
    templates = (const object_template *)gallery->templates;
    accepted = (object_list){objects, 0};
    deferred = (object_list){SCRATCH->deferred, 0};
    confident = (object_list){confident_items, 0};
    start_proposers(half_frame);
    const bool is_plain = search_regions(&gallery->anchor_tables[KIND_REGION]);
    search_blobs(&gallery->anchor_tables[KIND_BLOB]);
    accept_candidates(&deferred);
    return is_plain ? append_unknown_objects(objects, accepted.count) : accepted.count;
}
