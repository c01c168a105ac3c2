/* A pending job's row in the table queued_jobs, by which every gateway knows of the job before a
 * worker has taken it. This tracks whether the row is needed, and when to write it. */
#pragma once

#include "gateway/db_threads.h"

struct queued_row {
    enum { ROW_NOT_NEEDED, ROW_NEEDED, ROW_BEING_WRITTEN, ROW_DONE } state;
    struct job_name name;
    char fingerprint[SHA256_HEX_SIZE];
    int64_t token; /* Tells it from the rows of other requests for the same job. */
    int64_t queued_ms, due_ms;
};

/* Borrows the name. The row starts as not needed. */
struct queued_row queued_row_create(struct job_name name, const char *fingerprint, int64_t now_ms);

/* Has it written soon, unless that was seen to already. */
void queued_row_require(struct queued_row *row);
bool queued_row_is_due(const struct queued_row *row, int64_t now_ms);
/* Whether nothing is left to do for it. */
bool queued_row_is_settled(const struct queued_row *row);

/* The caller posts the request, and calls queued_row_end_write with its outcome. */
struct db_request *queued_row_begin_write(struct queued_row *row);
/* If the database was away, and `may_retry`, the row becomes due again later. */
void queued_row_end_write(struct queued_row *row, const struct db_request *outcome,
                          const struct gateway_config *config, bool may_retry);

/* Takes back whatever was written, for a job that did not reach the broker. */
void queued_row_withdraw(const struct queued_row *row, struct db_threads *db_threads);
