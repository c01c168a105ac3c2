#include "gateway/queued_row.h"

#include <string.h>

#include "common/clock.h"

/* Most streams end sooner than this, and so cost the gateway no database write. */
enum { WRITE_AFTER_MS = 200 };
enum { SHORTEST_RETRY_MS = 1000, LONGEST_RETRY_MS = 30000, RETRY_FOR_MS = 1800000 };

struct queued_row queued_row_create(struct job_name name, const char *fingerprint, int64_t now_ms)
{
    struct queued_row row = {
        .state = ROW_NOT_NEEDED,
        .name = name,
        .token = (int64_t)(random_u64() >> 1) | 1,
        .queued_ms = now_ms,
        .due_ms = now_ms + WRITE_AFTER_MS,
    };
    memcpy(row.fingerprint, fingerprint, sizeof row.fingerprint);
    return row;
}

void queued_row_require(struct queued_row *row)
{
    if (row->state == ROW_NOT_NEEDED)
        row->state = ROW_NEEDED;
}

bool queued_row_is_due(const struct queued_row *row, int64_t now_ms)
{
    return row->state == ROW_NEEDED && now_ms >= row->due_ms;
}

bool queued_row_is_settled(const struct queued_row *row)
{
    return row->state == ROW_NOT_NEEDED || row->state == ROW_DONE;
}

struct db_request *queued_row_begin_write(struct queued_row *row)
{
    struct db_request *db_request = db_request_create(DB_WRITE_ROW, row->name.tenant, row->name.id);
    db_request->queued_ms = row->queued_ms;
    db_request->token = row->token;
    memcpy(db_request->fingerprint, row->fingerprint, sizeof db_request->fingerprint);
    row->state = ROW_BEING_WRITTEN;
    return db_request;
}

void queued_row_end_write(struct queued_row *row, const struct db_request *outcome,
                          const struct gateway_config *config, bool may_retry)
{
    row->state = ROW_DONE;
    if (outcome->ok || outcome->err.code != ERR_UNAVAILABLE || !may_retry)
        return;
    /* The workers wait for the database too, so the job is likely to outlast its outage. The tries
     * go on well past the 504, which tells the client to ask by the id. */
    int64_t age_ms = clock_ms() - row->queued_ms;
    if (age_ms >= (int64_t)config->wait_timeout_s * 1000 + RETRY_FOR_MS)
        return;
    row->state = ROW_NEEDED;
    row->due_ms = clock_ms() + MIN(MAX(age_ms / 4, SHORTEST_RETRY_MS), LONGEST_RETRY_MS);
}

void queued_row_withdraw(const struct queued_row *row, struct db_threads *db_threads)
{
    if (row->state == ROW_NOT_NEEDED)
        return;
    struct db_request *db_request =
        db_request_create(DB_WITHDRAW_ROW, row->name.tenant, row->name.id);
    db_request->token = row->token;
    db_threads_post(db_threads, db_request);
}
