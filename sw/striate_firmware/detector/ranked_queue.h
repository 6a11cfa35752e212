/* A bucket queue of words: the highest rank leaves first, and equal ranks leave in order. */
#pragma once

#include "platform.h"

typedef struct queue_node {
    struct queue_node *next;
    uint32_t word;
} queue_node;

typedef struct {
    queue_node *first;
    queue_node *last;
} queue_bucket;

/* Every word must be added before the first is removed. */
typedef struct {
    queue_bucket *buckets;
    queue_bucket *top;
} ranked_queue;

void clear_queue(ranked_queue *queue, queue_bucket *buckets, uint32_t rank_count);

/* `node` holds the word until it is removed. */
static inline void enqueue_word(ranked_queue *queue, queue_node *node, uint32_t word,
                                uint32_t rank) {
    queue_bucket *bucket = &queue->buckets[rank];
    node->word = word;
    if (bucket->first) {
        bucket->last->next = node;
    } else {
        bucket->first = node;
    }
    bucket->last = node;
}

/* Returns NULL if the queue is empty. */
const queue_node *dequeue_node(ranked_queue *queue);
