#include "client/output_thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/thread.h"

#define MAX_WAITING_BYTES (64 * MIB)

struct spool {
    struct output_sink to;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct buf waiting; /* Each message ends in a NUL, which JSON never holds. */
    bool finished;
};

static bool add(void *context, struct span message)
{
    struct spool *spool = context;
    HOLD(&spool->mutex);
    if (message.len >= spool->waiting.max - spool->waiting.len)
        return false;
    buf_add_span(&spool->waiting, message);
    buf_add(&spool->waiting, "", 1);
    pthread_cond_signal(&spool->changed);
    return true;
}

/* Empty once there will be no more. */
static struct buf take(struct spool *spool)
{
    HOLD(&spool->mutex);
    while (!spool->waiting.len && !spool->finished)
        pthread_cond_wait(&spool->changed, &spool->mutex);
    struct buf taken = spool->waiting;
    spool->waiting = (struct buf){.max = MAX_WAITING_BYTES};
    return taken;
}

static void *pass_on(void *argument)
{
    struct spool *spool = argument;
    for (;;) {
        AUTO_BUF struct buf messages = take(spool);
        if (!messages.len)
            return NULL;
        for (const char *it = messages.data; it < messages.data + messages.len;
             it += strlen(it) + 1)
            spool->to.send(spool->to.context, span_of(it));
    }
}

struct spool *spool_start(struct output_sink to)
{
    struct spool *spool = must_alloc(sizeof *spool);
    *spool = (struct spool){to, .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER, .waiting.max = MAX_WAITING_BYTES};
    spool->thread = thread_start("spool", pass_on, spool);
    return spool;
}

struct output_sink spool_sink(struct spool *spool)
{
    return (struct output_sink){add, spool};
}

void spool_finish(struct spool *spool)
{
    {
        HOLD(&spool->mutex);
        spool->finished = true;
        pthread_cond_signal(&spool->changed);
    }
    pthread_join(spool->thread, NULL);
    free(spool);
}
