/* Sees that the hosts which a session's processes reach between steps get into the audit, whatever
 * becomes of the session or of its worker. */
#pragma once

#include "session/registry.h"

/* For each session that has had no step for a moment. Call it every second or so. */
void session_hosts_audit_idle(struct session_registry *registry);
