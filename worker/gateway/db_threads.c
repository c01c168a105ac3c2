#include "gateway/db_threads.h"

#include <stdlib.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

/* Behind a database that hangs, a backlog must fail at once, not one time-out after another. */
enum { MAX_BACKLOG_MS = 20000 };

struct desk {
    const struct config *config;
    struct db_pool *db;
    struct mailbox waiting, finished;
    size_t load;
    pthread_mutex_t announcing;
    pthread_t threads[];
};

/* It only hastens what the tombstone does, so a broker that hangs may hold one thread at most. */
static void announce(struct desk *desk, const struct cancellation *item)
{
    if (pthread_mutex_trylock(&desk->announcing) != 0)
        return;
    cancel_announce(desk->config, item, 1);
    pthread_mutex_unlock(&desk->announcing);
}

/* An unknown id gets no tombstone, which would cancel whatever job is later given that id. */
static bool cancel(struct desk *desk, struct errand *errand, struct job_name name)
{
    struct job_standing *standing = &errand->standing;
    if (!queued_look_up(desk->db, name, errand->just_queued, standing, &errand->err))
        return false;
    if (standing->state != JOB_QUEUED && standing->state != JOB_RUNNING)
        return true;
    struct cancellation item = {.request = {.tenant = name.tenant, .id = name.id}};
    if (!cancel_note(desk->config, &item, 1, &errand->err))
        return false;
    announce(desk, &item);
    standing->cancel_requested = true;
    return item.state != CANCEL_FINISHED ||
           queued_look_up(desk->db, name, false, standing, &errand->err);
}

static bool carry_out(struct desk *desk, struct errand *errand)
{
    struct job_name name = {errand->tenant, errand->id};
    struct error *err = &errand->err;
    if (desk->waiting.closed || clock_ms() - errand->posted_ms > MAX_BACKLOG_MS)
        return error_set(err, ERR_UNAVAILABLE, "the database did not get to it in time");
    switch (errand->letter.kind) {
    case ERRAND_LOOK_UP:
        return queued_look_up(desk->db, name, errand->just_queued, &errand->standing, err);
    case ERRAND_CANCEL:
        return cancel(desk, errand, name);
    case ERRAND_NOTE:
        return queued_note(desk->db, name, errand->fingerprint, clock_ms() - errand->queued_ms,
                           errand->token, err);
    case ERRAND_WITHDRAW:
        return queued_withdraw(desk->db, name, errand->token, err);
    default:
        return queued_prune(desk->db, err);
    }
}

static void *run(void *argument)
{
    struct desk *desk = argument;
    for (;;) {
        bool closed = desk->waiting.closed;
        struct errand *errand = (struct errand *)mailbox_take(&desk->waiting);
        if (errand) {
            errand->ok = carry_out(desk, errand);
            mailbox_post(&desk->finished, &errand->letter);
        } else if (closed) {
            return NULL;
        } else {
            fd_wait_readable(desk->waiting.bell, INT32_MAX);
        }
    }
}

struct desk *desk_start(const struct config *config)
{
    size_t count = config->database.connections;
    struct desk *desk = must_alloc(sizeof *desk + count * sizeof *desk->threads);
    *desk = (struct desk){config, .announcing = PTHREAD_MUTEX_INITIALIZER};
    desk->db = db_pool_create(&config->database);
    mailbox_init(&desk->waiting);
    mailbox_init(&desk->finished);
    for (size_t i = 0; i < count; i++)
        desk->threads[i] = thread_start("desk", run, desk);
    return desk;
}

void desk_stop(struct desk *desk)
{
    if (!desk)
        return;
    mailbox_close(&desk->waiting);
    for (size_t i = 0; i < desk->config->database.connections; i++)
        pthread_join(desk->threads[i], NULL);
    desk_deliver(desk);
    mailbox_destroy(&desk->waiting);
    mailbox_destroy(&desk->finished);
    db_pool_free(desk->db);
    free(desk);
}

struct errand *errand_create(enum errand_kind kind, const char *tenant, const char *id)
{
    struct errand *errand = must_alloc(sizeof *errand);
    errand->letter.kind = kind;
    errand->tenant = tenant;
    text_format(errand->id, sizeof errand->id, "%s", id);
    return errand;
}

void desk_post(struct desk *desk, struct errand *errand)
{
    errand->posted_ms = clock_ms();
    desk->load++;
    mailbox_post(&desk->waiting, &errand->letter);
}

size_t desk_load(const struct desk *desk)
{
    return desk->load;
}

int desk_bell(const struct desk *desk)
{
    return desk->finished.bell;
}

void desk_deliver(struct desk *desk)
{
    for (struct mail *letter; (letter = mailbox_take(&desk->finished)); mail_free(letter)) {
        struct errand *errand = (struct errand *)letter;
        desk->load--;
        if (!errand->ok && errand->err.code != ERR_CONFLICT)
            log_write(errand->done ? LOG_WARN : LOG_DEBUG, "%s", errand->err.message);
        if (errand->done)
            errand->done(errand->context, errand);
        buf_free(&errand->standing.result);
    }
}
