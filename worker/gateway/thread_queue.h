/* Carries items from one thread to others, in order. Its users bound what they post. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/buf.h"

/* One allocation, which may be the start of a larger struct. */
struct queue_item {
    TAILQ_ENTRY(queue_item) link;
    unsigned kind;
    uint64_t tag;
    struct buf body;
};

struct thread_queue {
    pthread_mutex_t mutex;
    TAILQ_HEAD(, queue_item) items;
    int wakeup; /* Readable while there is an item, and for good once the queue is closed. */
    _Atomic bool closed;
};

/* Takes the body over. */
struct queue_item *queue_item_create(unsigned kind, uint64_t tag, struct buf body);
void queue_item_free(struct queue_item *item);

void thread_queue_init(struct thread_queue *queue);
/* Frees the items that are left. */
void thread_queue_destroy(struct thread_queue *queue);
/* Tells the readers to end. */
void thread_queue_close(struct thread_queue *queue);

void thread_queue_post(struct thread_queue *queue, struct queue_item *item);
/* Never waits. NULL if there is none. */
struct queue_item *thread_queue_take(struct thread_queue *queue);
/* Frees the first unread item with this tag. Returns whether there was one. */
bool thread_queue_withdraw(struct thread_queue *queue, uint64_t tag);
