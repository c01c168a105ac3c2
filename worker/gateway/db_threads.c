#include "gateway/db_threads.h"

#include <stdlib.h>
#include <string.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "db/toolchains.h"
#include "gateway/api/reserved_names.h"

/* Behind a database that hangs, a backlog must fail at once, not one time-out after another. */
enum { MAX_BACKLOG_MS = 20000 };

TAILQ_HEAD(fair_requests, db_request);

struct db_threads {
    const struct config *config;
    struct database_config database; /* With as many connections as there are threads. */
    struct db_pool *db;
    struct thread_queue waiting, finished;
    size_t load;
    /* What was posted fairly, before and after it is given to the threads. They touch neither. */
    struct fair_requests held, begun;
    pthread_mutex_t announcing;
    pthread_t threads[];
};

/* It only hastens what the tombstone does, so a broker that hangs may hold one thread at most. */
static void announce(struct db_threads *db_threads, const struct cancellation *cancellation)
{
    if (pthread_mutex_trylock(&db_threads->announcing) != 0)
        return;
    cancel_broadcast(db_threads->config, cancellation, 1);
    pthread_mutex_unlock(&db_threads->announcing);
}

/* An unknown id gets no tombstone, which would cancel whatever job is later given that id. */
static bool cancel(struct db_threads *db_threads, struct db_request *db_request,
                   struct job_name name)
{
    struct job_lookup *lookup = &db_request->lookup;
    if (!queued_look_up(db_threads->db, name, db_request->just_queued, lookup, &db_request->err))
        return false;
    if ((lookup->state != JOB_QUEUED && lookup->state != JOB_RUNNING) ||
        is_reserved_name(lookup->session))
        return true;
    struct cancellation cancellation = {.request = {.tenant = name.tenant, .id = name.id}};
    if (!cancel_record(db_threads->config, &cancellation, 1, &db_request->err))
        return false;
    announce(db_threads, &cancellation);
    lookup->cancel_requested = true;
    if (cancellation.state != CANCEL_FINISHED)
        return true;
    return queued_look_up(db_threads->db, name, false, lookup, &db_request->err);
}

static bool execute(struct db_threads *db_threads, struct db_request *db_request)
{
    struct job_name name = {.tenant = db_request->tenant, .id = db_request->id};
    struct error *err = &db_request->err;
    bool is_late =
        db_threads->waiting.closed || clock_ms() - db_request->posted_ms > MAX_BACKLOG_MS;
    if (is_late && db_request->item.kind != DB_CLEAN_UP)
        return error_set(err, ERR_UNAVAILABLE, "the database did not get to it in time");
    switch (db_request->item.kind) {
    case DB_LOOK_UP:
        return queued_look_up(db_threads->db, name, db_request->just_queued, &db_request->lookup,
                              err);
    case DB_CANCEL:
        return cancel(db_threads, db_request, name);
    case DB_WRITE_ROW:
        if (db_request->item.body.len)
            return stored_job_insert(db_threads->db, name, db_request->fingerprint,
                                     db_request->token, buf_span(&db_request->item.body),
                                     db_request->terms, err);
        return queued_insert(db_threads->db, name, db_request->fingerprint,
                             clock_ms() - db_request->queued_ms, db_request->token, err);
    case DB_WITHDRAW_ROW:
        return queued_withdraw(db_threads->db, name, db_request->token, err);
    case DB_READ_TOOLCHAINS:
        return toolchains_read(db_threads->db, db_threads->config->queue.prefix,
                               &db_request->lookup.result, err);
    case DB_CALL:
    case DB_CLEAN_UP:
        db_request->call(db_request->context);
        return true;
    default:
        return queued_prune(db_threads->db, err);
    }
}

static void *run(void *argument)
{
    struct db_threads *db_threads = argument;
    for (;;) {
        bool closed = db_threads->waiting.closed;
        struct db_request *db_request =
            (struct db_request *)thread_queue_take(&db_threads->waiting);
        if (db_request) {
            db_request->ok = execute(db_threads, db_request);
            thread_queue_post(&db_threads->finished, &db_request->item);
        } else if (closed) {
            return NULL;
        } else {
            fd_wait_readable(db_threads->waiting.wakeup, INT32_MAX);
        }
    }
}

/* With no tenant, it counts them all. */
static size_t count_of(const struct fair_requests *requests, const char *tenant)
{
    size_t count = 0;
    for (const struct db_request *it = TAILQ_FIRST(requests); it; it = TAILQ_NEXT(it, fair_link))
        count += !tenant || strcmp(it->tenant, tenant) == 0;
    return count;
}

/* NULL if none may begin now. */
static struct db_request *choose_held(const struct db_threads *db_threads)
{
    size_t idle = db_threads->database.connections - count_of(&db_threads->begun, NULL);
    struct db_request *chosen = NULL;
    size_t fewest = SIZE_MAX;
    for (struct db_request *it = TAILQ_FIRST(&db_threads->held); it;
         it = TAILQ_NEXT(it, fair_link)) {
        size_t count = count_of(&db_threads->begun, it->tenant);
        if (count < fewest) {
            chosen = it;
            fewest = count;
        }
    }
    return idle > (fewest ? 1 : 0) ? chosen : NULL;
}

static void begin_held(struct db_threads *db_threads, struct db_request *db_request)
{
    TAILQ_REMOVE(&db_threads->held, db_request, fair_link);
    TAILQ_INSERT_TAIL(&db_threads->begun, db_request, fair_link);
    thread_queue_post(&db_threads->waiting, &db_request->item);
}

static void begin_chosen(struct db_threads *db_threads)
{
    for (struct db_request *next = choose_held(db_threads); next; next = choose_held(db_threads))
        begin_held(db_threads, next);
}

struct db_threads *db_threads_start(const struct config *config, uint32_t count)
{
    struct db_threads *db_threads =
        must_alloc(sizeof *db_threads + count * sizeof *db_threads->threads);
    *db_threads = (struct db_threads){.config = config, .announcing = PTHREAD_MUTEX_INITIALIZER};
    db_threads->database = config->database;
    db_threads->database.connections = count;
    db_threads->db = db_pool_create(&db_threads->database);
    TAILQ_INIT(&db_threads->held);
    TAILQ_INIT(&db_threads->begun);
    thread_queue_init(&db_threads->waiting);
    thread_queue_init(&db_threads->finished);
    for (size_t i = 0; i < count; i++)
        db_threads->threads[i] = thread_start("db", run, db_threads);
    return db_threads;
}

void db_threads_stop(struct db_threads *db_threads)
{
    if (!db_threads)
        return;
    while (!TAILQ_EMPTY(&db_threads->held))
        begin_held(db_threads, TAILQ_FIRST(&db_threads->held));
    thread_queue_close(&db_threads->waiting);
    for (size_t i = 0; i < db_threads->database.connections; i++)
        pthread_join(db_threads->threads[i], NULL);
    db_threads_deliver(db_threads);
    thread_queue_destroy(&db_threads->waiting);
    thread_queue_destroy(&db_threads->finished);
    db_pool_free(db_threads->db);
    free(db_threads);
}

struct db_request *db_request_create(enum db_request_kind kind, const char *tenant, const char *id)
{
    struct db_request *db_request = must_alloc(sizeof *db_request);
    db_request->item.kind = kind;
    db_request->tenant = tenant;
    text_format(db_request->id, sizeof db_request->id, "%s", id);
    return db_request;
}

void db_threads_post(struct db_threads *db_threads, struct db_request *db_request)
{
    db_request->posted_ms = clock_ms();
    db_threads->load++;
    thread_queue_post(&db_threads->waiting, &db_request->item);
}

void db_threads_post_fairly(struct db_threads *db_threads, struct db_request *db_request)
{
    db_request->posted_ms = clock_ms();
    db_request->is_fair = true;
    db_threads->load++;
    TAILQ_INSERT_TAIL(&db_threads->held, db_request, fair_link);
    begin_chosen(db_threads);
}

struct db_pool *db_threads_pool(const struct db_threads *db_threads)
{
    return db_threads->db;
}

size_t db_threads_load(const struct db_threads *db_threads)
{
    return db_threads->load;
}

size_t db_threads_load_of(const struct db_threads *db_threads, const char *tenant)
{
    return count_of(&db_threads->held, tenant) + count_of(&db_threads->begun, tenant);
}

int db_threads_fd(const struct db_threads *db_threads)
{
    return db_threads->finished.wakeup;
}

void db_threads_deliver(struct db_threads *db_threads)
{
    for (;;) {
        struct db_request *db_request =
            (struct db_request *)thread_queue_take(&db_threads->finished);
        if (!db_request)
            return;
        db_threads->load--;
        if (db_request->is_fair) {
            TAILQ_REMOVE(&db_threads->begun, db_request, fair_link);
            begin_chosen(db_threads);
        }
        bool is_awaited = db_request->done && db_request->item.kind != DB_READ_TOOLCHAINS;
        enum error_code code = db_request->err.code;
        if (!db_request->ok && code != ERR_CONFLICT && code != ERR_OVER_QUOTA)
            log_write(is_awaited ? LOG_WARN : LOG_DEBUG, "%s", db_request->err.message);
        if (db_request->done)
            db_request->done(db_request->context, db_request);
        buf_free(&db_request->lookup.result);
        queue_item_free(&db_request->item);
    }
}
