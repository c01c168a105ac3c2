/* Gets the packages that a job names or imports. While they are installed it holds no slot: the
 * outcome is suspended, and a later attempt asks again. */
#pragma once

#include "pipeline/attempt.h"
#include "session/session.h"

#define PACKAGES_OF_OTHERS_ADVICE "open one in that language, or on the image sandq.local/workspace"

/* For a plain job: fills `entry`, and mounts it in the spec. */
bool packages_mount(const struct attempt *attempt, struct job_packages *packages,
                    struct findings *findings, struct sandbox_spec *spec, struct cache_entry *entry,
                    struct outcome *outcome);
/* For a step: installs them in the session's own volume. */
bool packages_add_to_session(const struct attempt *attempt, struct job_packages *packages,
                             struct findings *findings, struct session *session,
                             struct outcome *outcome);
/* The same, for a job whose `dependencies` are for that volume's installer. */
bool packages_add_to_volume(const struct attempt *attempt, struct job_packages *packages,
                            struct findings *findings, struct session *session,
                            struct session_volume *volume, struct outcome *outcome);

/* Puts in the step's result what the session's code has had installed, or been refused, since the
 * last one. Accepts a session of NULL. */
void packages_report_installs(const struct job *step, struct session *session,
                              struct job_packages *packages, struct findings *findings);

/* Adds the packages of the missing imports among an inspector's facts, but for the optional ones
 * that were `tried` before. If any is new, the state becomes PACKAGES_WANTED. */
void packages_add_imports(const struct attempt *attempt, struct span facts, struct strings tried,
                          struct job_packages *packages, struct findings *findings);
/* In place of that, for a turn in a language that its session has no installer for. */
void packages_note_missing(const struct attempt *attempt, struct span facts,
                           struct findings *findings);

/* After a run: a failure for want of a package that an outage kept away is not the program's. */
void packages_report_outage(const struct job_packages *packages, struct result *result);
/* After a sandbox has failed: forgets the entry if the failure says that its volume is gone. */
void packages_discard_if_removed(const struct attempt *attempt, const struct cache_entry *entry,
                                 const struct error *failure);
