#include "client/output_thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/thread.h"

#define MAX_WAITING_BYTES (64 * MIB)

struct output_thread {
    struct output_sink to;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct buf waiting; /* Each message ends in a NUL, which JSON never holds. */
    bool finished;
};

static bool add(void *context, struct span message)
{
    struct output_thread *thread = context;
    HOLD(&thread->mutex);
    if (message.len >= thread->waiting.max - thread->waiting.len)
        return false;
    buf_add_span(&thread->waiting, message);
    buf_add(&thread->waiting, "", 1);
    pthread_cond_signal(&thread->changed);
    return true;
}

/* Empty once there will be no more. */
static struct buf take(struct output_thread *thread)
{
    HOLD(&thread->mutex);
    while (!thread->waiting.len && !thread->finished)
        pthread_cond_wait(&thread->changed, &thread->mutex);
    struct buf taken = thread->waiting;
    thread->waiting = (struct buf){.max = MAX_WAITING_BYTES};
    return taken;
}

static void *deliver_messages(void *argument)
{
    struct output_thread *thread = argument;
    for (;;) {
        AUTO_BUF struct buf messages = take(thread);
        if (!messages.len)
            return NULL;
        for (const char *it = messages.data; it < messages.data + messages.len;
             it += strlen(it) + 1)
            thread->to.send(thread->to.context, span_of(it));
    }
}

struct output_thread *output_thread_start(struct output_sink to)
{
    struct output_thread *thread = must_alloc(sizeof *thread);
    *thread = (struct output_thread){
        .to = to,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .waiting.max = MAX_WAITING_BYTES,
    };
    thread->thread = thread_start("output", deliver_messages, thread);
    return thread;
}

struct output_sink output_thread_sink(struct output_thread *thread)
{
    return (struct output_sink){.send = add, .context = thread};
}

void output_thread_finish(struct output_thread *thread)
{
    {
        HOLD(&thread->mutex);
        thread->finished = true;
        pthread_cond_signal(&thread->changed);
    }
    pthread_join(thread->thread, NULL);
    free(thread);
}
