/* The sessions that the database knows, for people to look at. */
#pragma once

#include "db/db.h"

enum session_column {
    SESSION_TENANT,
    SESSION_NAME,
    SESSION_LANGUAGE,
    SESSION_STATE,
    SESSION_SINCE,
    SESSION_WORKER,
    SESSION_COLUMNS,
};

enum { MAX_SESSIONS_LISTED = 10000 };

/* The newest first. `tenant` may be NULL, for all of them. NULL on failure. */
MUST_CHECK struct db_rows *session_list_query(struct db *db, const char *tenant, bool with_ended,
                                              struct error *err);
