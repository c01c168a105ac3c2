/* Audits the hosts of one session that no step has reported. */
#pragma once

#include "session/session.h"

/* Accepts one with no allow-list, and a `db` of NULL. Logs a failure, and keeps the hosts then. */
bool session_audit_hosts(struct session *session, struct db_pool *db, const char *worker);
