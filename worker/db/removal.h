/* Takes runs, or only their content, out of the audit.
 *
 * All work in short transactions, so that workers never wait for long. After a failure *count
 * says how far it got, and doing it again finishes the rest. A `dry_run` only counts. */
#pragma once

#include "db/db_pool.h"
#include "db/filter.h"

/* Deletes the chosen runs, except those that are still running. */
MUST_CHECK bool audit_prune(struct db *db, const struct audit_filter *filter, bool dry_run,
                            int64_t *count, struct error *err);

/* Clears the content of the chosen runs, and of all that hold a copy of it: other attempts,
 * replays, and the steps of a session that one of them opened. It also deletes the checkpoints that
 * hold their work. ERR_INVALID, with nothing erased, if the runs are of several tenants and the
 * filter names neither tenants nor run numbers. */
MUST_CHECK bool audit_erase(struct db *db, const struct audit_filter *filter, bool dry_run,
                            int64_t *count, struct error *err);

/* Whether it still has the settings of the session that this run opened. A fork's are also gone
 * once the open of the session that it came from is erased. */
MUST_CHECK bool audit_keeps_open(struct db_pool *db, int64_t run, bool *is_kept, struct error *err);
