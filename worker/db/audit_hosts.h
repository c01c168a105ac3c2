/* Audits the hosts that a session's processes have reached, when no step is there to report them.
 */
#pragma once

#include "db/db_pool.h"

struct hosts_record {
    const char *worker, *tenant, *session;
    const char *user_id, *agent_id; /* Each may be NULL. */
    struct span access;             /* A JSON object, as in a result. */
};

/* Adds a row with the op "session.hosts", which has a result and no job. */
MUST_CHECK bool audit_add_hosts(struct db_pool *db, const struct hosts_record *record,
                                struct error *err);
