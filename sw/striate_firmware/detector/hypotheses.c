#include "hypotheses.h"

#include "proposers.h"
#include "ranked_queue.h"
#include "verifier.h"

#define RANK_COUNT ((MAX_CORRELATION >> CORRELATION_RANK_SHIFT) + 1)
#define HASH_COUNT 32

typedef struct {
    int16_t x;
    int16_t y;
    int16_t angle;
    int16_t log_radius;
} compact_pose;

typedef struct hypothesis {
    compact_pose pose;
    uint32_t template_index;
    const struct hypothesis *previous; /* The last one with the same hash of its template. */
} hypothesis;

/* The SDRAM takes as long for a halfword as for a word. */
typedef union {
    anchor_pose fields;
    uint32_t words[sizeof(anchor_pose) / 4];
} anchor_words;

static compact_pose proposals[MAX_DESCRIPTORS];
static uint32_t descriptor_count;
static const anchor_words *anchor_poses;
static ranked_queue matches;
static queue_bucket match_buckets[RANK_COUNT];
/* A row has a power of two of nodes, so that a node's index gives its descriptor with no division. */
static queue_node match_nodes[MAX_DESCRIPTORS][1 << DETECTOR_MATCH_INDEX_DESCRIPTOR_LSB];
static hypothesis hypotheses[MAX_DESCRIPTORS * MATCHES_PER_DESCRIPTOR];
static hypothesis *next_hypothesis;
static const hypothesis *last_hypotheses[HASH_COUNT];

HOT static compact_pose make_compact_pose(const pose *source) {
    return (compact_pose){source->x, source->y, source->angle, source->log_radius};
}

void describe_proposal(uint32_t proposal) {
    const pose centre = get_proposal_pose(proposal);
    if (is_covered(&centre)) return;
    wait_for_status(DETECTOR_STATUS_DESCRIBER_READY_MASK, DETECTOR_STATUS_DESCRIBER_READY_MASK);
    DETECTOR_PROPOSAL = proposal;
    DETECTOR_DESCRIBER_START = descriptor_count | DETECTOR_DESCRIBER_START_GO_MASK;
    proposals[descriptor_count++] = make_compact_pose(&centre);
}

uint32_t get_descriptor_count(void) { return descriptor_count; }

static void collect_matches(uint32_t descriptor) {
    for (uint32_t rank = 0; rank < MATCHES_PER_DESCRIPTOR; ++rank) {
        DETECTOR_MATCH_INDEX = descriptor << DETECTOR_MATCH_INDEX_DESCRIPTOR_LSB | rank;
        const uint32_t match = DETECTOR_MATCH;
        if (!(match & WORD_MATCH_CORRELATION_MASK)) return;
        enqueue_word(&matches, &match_nodes[descriptor][rank], match,
                     GET_FIELD(match, WORD_MATCH_CORRELATION) >> CORRELATION_RANK_SHIFT);
    }
}

void match_descriptors(const anchor_table *anchors) {
    wait_for_status(DETECTOR_STATUS_DESCRIBER_BUSY_MASK, 0);
    if (!anchors->count) descriptor_count = 0;
    if (descriptor_count) {
        DETECTOR_GALLERY_SOURCE = anchors->words;
        DETECTOR_MATCHER_START = anchors->count | DETECTOR_MATCHER_START_GO_MASK |
                                 descriptor_count << DETECTOR_MATCHER_START_DESCRIPTOR_COUNT_LSB;
    }
    anchor_poses = (const anchor_words *)anchors->poses;
    next_hypothesis = hypotheses;
    for (uint32_t hash = 0; hash < HASH_COUNT; ++hash) last_hypotheses[hash] = NULL;
    clear_queue(&matches, match_buckets, RANK_COUNT);
    wait_for_status(DETECTOR_STATUS_MATCHER_BUSY_MASK, 0);
    for (uint32_t index = 0; index < descriptor_count; ++index) collect_matches(index);
    descriptor_count = 0;
}

/* Sets the pose that `match` implies, and returns the index of its template. */
HOT static uint32_t decode_match(const queue_node *match, pose *result) {
    const uint32_t *words = anchor_poses[GET_FIELD(match->word, WORD_MATCH_ANCHOR)].words;
    const anchor_words stored = {.words = {read_word(&words[0]), read_word(&words[1])}};
    const anchor_pose *anchor = &stored.fields;
    const uint32_t node_index = match - match_nodes[0];
    const compact_pose *proposal = &proposals[node_index >> DETECTOR_MATCH_INDEX_DESCRIPTOR_LSB];
    const uint32_t half_steps = 2 * GET_FIELD(match->word, WORD_MATCH_ROTATION) + 1;
    const int32_t angle = half_steps << (ANGLE_BITS - ROTATION_BITS - 1);
    const int32_t log_radius = proposal->log_radius - anchor->log_radius;
    const vector offset =
        compute_vector(select_larger(log_radius + anchor->log_distance, 0), angle + anchor->angle);
    *result = (pose){proposal->x - offset.x, proposal->y - offset.y, angle, log_radius};
    return anchor->template_index;
}

HOT static bool is_in_frame(const pose *centre) {
    return (uint32_t)centre->x < HALF_WIDTH << POSITION_FRACTION &&
           (uint32_t)centre->y < HALF_HEIGHT << POSITION_FRACTION;
}

/* Compares a hypothesis with `other`, and with those before it. */
HOT static bool is_duplicate(uint32_t template_index, const pose *first, const hypothesis *other) {
    for (; other; other = other->previous) {
        const compact_pose *second = &other->pose;
        const uint32_t angle = (first->angle - second->angle + DUPLICATE_ANGLE - 1) & (FULL_TURN - 1);
        if (angle < 2 * DUPLICATE_ANGLE - 1 && other->template_index == template_index &&
            compute_difference(first->log_radius, second->log_radius) < DUPLICATE_LOG_RADIUS &&
            compute_distance(first, &(pose){.x = second->x, .y = second->y}) <
                compute_length(first->log_radius) >> DUPLICATE_DISTANCE_SHIFT) {
            return true;
        }
    }
    return false;
}

HOT uint32_t take_hypothesis(pose *start) {
    for (const queue_node *match; (match = dequeue_node(&matches));) {
        const uint32_t template_index = decode_match(match, start);
        const hypothesis **last = &last_hypotheses[template_index % HASH_COUNT];
        if (is_in_frame(start) && !is_covered(start) && !is_duplicate(template_index, start, *last)) {
            *next_hypothesis = (hypothesis){make_compact_pose(start), template_index, *last};
            *last = next_hypothesis++;
            return template_index;
        }
    }
    return NO_TEMPLATE;
}
