/* Keeps track of what a session's volumes hold. Its programs can install at any time, so these are
 * safe from any thread. */
#pragma once

#include "deps/cache_entry.h"
#include "session/session.h"

struct package_mount session_volume_mount(const struct session *session,
                                          const struct session_volume *volume);
/* Once its container has gone. */
void session_destroy_volumes(struct session *session, const struct sandbox_host *host);

/* That of the language's installer, or of the session's if it has none. NULL if it has neither. */
struct session_volume *session_volume_for(struct session *session, const struct language *language);
/* False if the language has an installer, and the session has no volume for that. */
bool session_installs_for(struct session *session, const struct language *language);
bool session_has_packages_for(struct session *session, const struct language *language);

/* The next four take NULL for a volume that is empty. */

/* Fills `out` with a JSON array of the exact versions, or leaves it empty if there are none. */
void session_copy_resolved(struct session *session, const struct session_volume *volume,
                           struct buf *out);
/* Those of all its other volumes. Their spelling tells whose each is. */
struct strings session_list_other_resolved(struct session *session,
                                           const struct session_volume *volume,
                                           struct arena *arena);
/* For a checkpoint, and its restore: adds those that its steps have asked for to the other set. */
void session_copy_packages(struct session *session, const struct session_volume *volume,
                           struct package_set *out);
void session_remember_packages(struct session *session, struct session_volume *volume,
                               const struct package_set *named);

/* Whether a turn has had it installed as optional, be it with or without success. */
bool session_has_tried(struct session *session, const struct session_volume *volume,
                       const char *package);
/* Whether a step that names the package needs an installer. If so, the session forgets any other
 * version now, since the install goes on even if the step is cancelled. */
bool session_prepare_package(struct session *session, struct session_volume *volume,
                             const char *package);
/* After an installer has succeeded. `named` is what a step asked for, or NULL. */
void session_note_installed(struct session *session, struct session_volume *volume,
                            const struct cache_entry *entry, const struct package_set *named);
