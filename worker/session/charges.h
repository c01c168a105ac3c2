/* Charges the memory of a registry's sessions to the pool's budget. room.h has the rules. */
#pragma once

#include "session/registry.h"

/* For a session that is to open or to wake. */
enum room session_registry_room_for(struct session_registry *registry, const char *tenant,
                                    uint32_t limit_mb, struct error *why);
/* Charges one that is acquired its memory limit, if the answer is ROOM_FREE. */
enum room session_registry_charge_limit(struct session_registry *registry, struct session *session,
                                        struct error *why);
/* The same, for the copy of its variables that a checkpoint may make. It may be only shared. *mb
 * is what it asked for, whatever the answer. */
enum room session_charges_raise_to_save(struct session_registry *registry, struct session *session,
                                        uint32_t *mb, struct error *why);
/* Raises the charges of those whose processes init has stopped, and lets them go on. */
void session_charges_follow(struct session_registry *registry);

/* The rest need the registry's mutex held. `asking` is left out, and may be NULL. */
struct session_load session_charges_load(const struct session_registry *registry,
                                         const char *tenant, const struct session *asking);
void session_charges_note_idle(struct session *session);
/* Lowers the charge to what it takes between steps. Nobody else may have acquired it. */
void session_charges_settle(struct session_registry *registry, struct session *session);
/* A session_check, whose context is the registry. */
enum session_state session_charges_check_excess(struct session *session, const void *context);
