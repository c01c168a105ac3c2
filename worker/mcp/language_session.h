/* For sessions.c: the session of one language, and how it keeps up with the others' files. */
#pragma once

#include "client/carried_files.h"
#include "mcp/sessions.h"

/* One language's session. */
struct language_session {
    struct language_session *next;
    const struct language *language;
    char name[2 * MAX_ID_BYTES];
    struct session_client client;
    bool open, has_ended;
    bool may_be_open;    /* Opening it was cancelled, and no answer came. */
    uint64_t version;    /* Of the carried files, when the session last had them all. */
    struct buf outdated; /* Paths to delete before its next use, each with its NUL. */
    size_t outdated_count;
};

struct mcp_sessions {
    const struct config *config;
    struct job_sender *sender;
    struct mcp_sessions_options options;
    struct language_session *list;
    struct carried_files carried;
    bool lost, left_out, has_other_languages;
    bool restoring_failed;
    bool may_have_processes; /* Only a turn reports what they change. */
    bool has_resumed;        /* It has looked for the sessions of an earlier process. */
    bool lacks_copies;       /* Of the files that the main session had by then. */
    int turn_record;
    bool cancelled_earlier_turn;
    size_t restored; /* How many files the latest session got, in place of one that was lost. */
};

/* One step on its way. */
struct sending {
    const struct mcp_step *step;
    const struct output_listener *listener;
    struct received_result *result;
    bool was_sent;
    bool is_unanswered; /* It was sent, and may have run. */
};

/* Adds it to the list if it is new, and does not open it. */
struct language_session *language_session_find(struct mcp_sessions *sessions,
                                               const struct language *language);
MUST_CHECK bool language_session_open(struct mcp_sessions *sessions,
                                      struct language_session *session, struct error *err);
void language_session_mark_ended(struct language_session *session);
/* Brings the session's files up to date, and sends the step, if there is one. If the session is
 * gone, it tries once more in a new one. */
MUST_CHECK bool language_session_use(struct mcp_sessions *sessions,
                                     struct language_session *session, struct sending *sending,
                                     struct error *err);

/* In both, `session` is where the change was made, or NULL for a plain job. */
void language_sessions_follow_changes(struct mcp_sessions *sessions,
                                      const struct language_session *session,
                                      const struct result_view *result);
void language_sessions_note_uncarried(struct mcp_sessions *sessions,
                                      const struct language_session *session, const char *path);
