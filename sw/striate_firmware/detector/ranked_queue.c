#include "ranked_queue.h"

#include "geometry.h"

void clear_queue(ranked_queue *queue, queue_bucket *buckets, uint32_t rank_count) {
    for (uint32_t rank = 0; rank < rank_count; ++rank) buckets[rank].first = NULL;
    queue->buckets = buckets;
    queue->top = &buckets[rank_count - 1];
}

HOT const queue_node *dequeue_node(ranked_queue *queue) {
    queue_bucket *bucket = queue->top;
    while (!bucket->first && bucket != queue->buckets) --bucket;
    queue->top = bucket;
    const queue_node *node = bucket->first;
    if (node) bucket->first = node == bucket->last ? NULL : node->next;
    return node;
}
