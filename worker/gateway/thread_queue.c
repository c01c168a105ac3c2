#include "gateway/thread_queue.h"

#include <stdlib.h>

#include "common/thread.h"

struct queue_item *queue_item_create(unsigned kind, uint64_t tag, struct buf body)
{
    struct queue_item *item = must_alloc(sizeof *item);
    *item = (struct queue_item){.kind = kind, .tag = tag, .body = body};
    return item;
}

void queue_item_free(struct queue_item *item)
{
    buf_free(&item->body);
    free(item);
}

void thread_queue_init(struct thread_queue *queue)
{
    *queue = (struct thread_queue){.mutex = PTHREAD_MUTEX_INITIALIZER, .wakeup = wakeup_create()};
    TAILQ_INIT(&queue->items);
}

void thread_queue_destroy(struct thread_queue *queue)
{
    while (!TAILQ_EMPTY(&queue->items))
        queue_item_free(thread_queue_take(queue));
    fd_release(&queue->wakeup);
}

void thread_queue_close(struct thread_queue *queue)
{
    HOLD(&queue->mutex);
    queue->closed = true;
    wakeup_signal(queue->wakeup);
}

void thread_queue_post(struct thread_queue *queue, struct queue_item *item)
{
    HOLD(&queue->mutex);
    if (TAILQ_EMPTY(&queue->items))
        wakeup_signal(queue->wakeup);
    TAILQ_INSERT_TAIL(&queue->items, item, link);
}

static void remove_item(struct thread_queue *queue, struct queue_item *item)
{
    TAILQ_REMOVE(&queue->items, item, link);
    if (TAILQ_EMPTY(&queue->items) && !queue->closed)
        wakeup_clear(queue->wakeup);
}

struct queue_item *thread_queue_take(struct thread_queue *queue)
{
    HOLD(&queue->mutex);
    struct queue_item *item = TAILQ_FIRST(&queue->items);
    if (item)
        remove_item(queue, item);
    return item;
}

bool thread_queue_withdraw(struct thread_queue *queue, uint64_t tag)
{
    HOLD(&queue->mutex);
    struct queue_item *item = NULL;
    TAILQ_FOREACH (item, &queue->items, link) {
        if (item->tag == tag) {
            remove_item(queue, item);
            queue_item_free(item);
            return true;
        }
    }
    return false;
}
