#include "mcp/sessions.h"

#include <stdlib.h>
#include <string.h>

#include "client/carried_files.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/log.h"
#include "job/job.h"
#include "job/path.h"

/* One language's session. */
struct language_session {
    struct language_session *next;
    const struct language *language;
    char name[UUID_SIZE + 8];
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
    size_t restored; /* How many files the latest session got, in place of one that was lost. */
};

struct mcp_sessions *mcp_sessions_create(const struct config *config, struct job_sender *sender,
                                         const struct mcp_sessions_options *options)
{
    struct mcp_sessions *sessions = must_alloc(sizeof *sessions);
    *sessions = (struct mcp_sessions){
        .config = config,
        .sender = sender,
        .options = *options,
        .carried.max_bytes = config_max_message(config) / 2,
    };
    return sessions;
}

void mcp_sessions_close(struct mcp_sessions *sessions)
{
    job_sender_prepare_to_exit(sessions->sender);
    for (struct language_session *session = sessions->list, *next; session; session = next) {
        struct error err = {0};
        /* One that was lost may have left a checkpoint. */
        if ((session->open || session->may_be_open || session->has_ended) &&
            !session_client_close(&session->client, &err) && err.code != ERR_NOT_FOUND)
            log_warn("cannot close session %s, which is left to expire: %s", session->name,
                     err.message);
        next = session->next;
        buf_free(&session->outdated);
        free(session);
    }
    carried_files_free(&sessions->carried);
    free(sessions);
}

static struct language_session *find_session(struct mcp_sessions *sessions,
                                             const struct language *language)
{
    for (struct language_session *session = sessions->list; session; session = session->next)
        if (session->language == language)
            return session;
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    struct language_session *session = must_alloc(sizeof *session);
    *session = (struct language_session){
        .next = sessions->list,
        .language = language,
        .client = {.sender = sessions->sender, .name = session->name},
        .outdated.max = sessions->carried.max_bytes / 2,
    };
    text_format(session->name, sizeof session->name, "mcp-%s", uuid);
    sessions->list = session;
    return session;
}

/* A change that cannot be carried over must not keep every later call from running. */
static bool send_changes(struct mcp_sessions *sessions, const struct language_session *session,
                         struct buf *job, struct error *err)
{
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    if (session_client_call(&session->client, job, &result, err))
        return true;
    bool is_refused = err->code == ERR_INVALID || result.view.status == STATUS_INVALID;
    if (!is_refused || err->code == ERR_NOT_FOUND)
        return false;
    log_warn("cannot carry files to the %s session: %s", session->language->name, err->message);
    sessions->left_out = true;
    if (session->version == 0)
        sessions->restoring_failed = true;
    return true;
}

static void forget_outdated(struct language_session *session)
{
    buf_free(&session->outdated);
    session->outdated_count = 0;
}

static bool delete_outdated(struct mcp_sessions *sessions, struct language_session *session,
                            struct error *err)
{
    if (!session->outdated_count)
        return true;
    AUTO_BUF struct buf job = session_client_begin(&session->client, "session.write", NULL);
    const char *path = session->outdated.data;
    json_open_array(&job, "files");
    for (size_t i = 0; i < session->outdated_count; i++, path += strlen(path) + 1) {
        json_open_object(&job, NULL);
        AUTO_ARENA struct arena arena = {0};
        json_put_text(&job, "path", path_as_literal(path, &arena));
        json_put_bool(&job, "delete", true);
        json_close_object(&job);
    }
    json_close_array(&job);
    if (!send_changes(sessions, session, &job, err))
        return false;
    forget_outdated(session);
    return true;
}

static bool sync_files(struct mcp_sessions *sessions, struct language_session *session,
                       struct error *err)
{
    if (!delete_outdated(sessions, session, err))
        return false;
    AUTO_BUF struct buf job = session_client_begin(&session->client, "session.write", NULL);
    size_t count = carried_files_write(&sessions->carried, session->version, NULL, &job);
    if (count && !send_changes(sessions, session, &job, err))
        return false;
    session->version = sessions->carried.version;
    if (session->has_ended) {
        sessions->lost = true;
        sessions->restored = count;
        session->has_ended = false;
    }
    return true;
}

/* Where a change was made: a session, or NULL for a plain job. */
struct origin_of_change {
    struct mcp_sessions *sessions;
    const struct language_session *session;
};

static void mark_outdated(void *context, const char *path)
{
    const struct origin_of_change *origin = context;
    for (struct language_session *session = origin->sessions->list; session;
         session = session->next) {
        if (session == origin->session || !session->open)
            continue;
        size_t size = strlen(path) + 1;
        if (session->outdated_count < MAX_JOB_FILES &&
            size <= session->outdated.max - session->outdated.len) {
            buf_add(&session->outdated, path, size);
            session->outdated_count++;
        } else {
            origin->sessions->left_out = true;
        }
    }
}

static void follow_changes(struct mcp_sessions *sessions, const struct language_session *session,
                           const struct result_view *result)
{
    struct origin_of_change origin = {.sessions = sessions, .session = session};
    struct carried_files_observer observer = {.outdated = mark_outdated, .context = &origin};
    if (!carried_files_put_result(&sessions->carried, result, &observer))
        sessions->left_out = true;
}

typedef bool session_action(const struct session_client *client, void *argument, struct error *err);

static bool open_session(struct mcp_sessions *sessions, struct language_session *session,
                         struct error *err)
{
    if (session->open)
        return true;
    /* This deletes the checkpoint of one that was lost. It fails, since the session is gone. */
    if (session->has_ended && !session_client_close(&session->client, err))
        *err = (struct error){0};
    const struct mcp_sessions_options *options = &sessions->options;
    struct span settings =
        session->language == options->language ? options->main_settings : options->side_settings;
    session->open = session_client_open(&session->client, session->language->name, settings, err);
    session->may_be_open = !session->open && err->code == ERR_CONFLICT;
    session->version = 0;
    return session->open;
}

static void mark_ended(struct language_session *session)
{
    session->open = false;
    session->has_ended = true;
    forget_outdated(session);
}

/* An action that fails with ERR_NOT_FOUND is tried once more, in a new session. */
static bool run_in_session(struct mcp_sessions *sessions, struct language_session *session,
                           session_action *action, void *argument, struct error *err)
{
    for (bool was_open = session->open;; was_open = false) {
        if (!open_session(sessions, session, err))
            return false;
        if (sync_files(sessions, session, err) && action(&session->client, argument, err))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        mark_ended(session);
        if (!was_open)
            return false;
    }
}

/* A turn's timeout replaces that of the settings, and the other limits stay. */
static void put_turn(const struct mcp_turn *turn, struct span settings, struct buf *job)
{
    json_put_text(job, "language", turn->language->name);
    json_put_span(job, "code", turn->code);
    job_add_fields(job, turn->fields);
    for (struct json_members field = {.rest = settings}; json_next(&field);)
        if (!span_is(field.key, "\"limits\""))
            json_put_member(job, field.key, field.value);
    json_open_object(job, "limits");
    for (struct json_members limit = {.rest = json_get(settings, "limits")}; json_next(&limit);)
        if (!turn->timeout_ms || !span_is(limit.key, "\"timeout_ms\""))
            json_put_member(job, limit.key, limit.value);
    if (turn->timeout_ms)
        json_put_int(job, "timeout_ms", turn->timeout_ms);
    json_close_object(job);
}

struct turn_call {
    const struct mcp_turn *turn;
    struct received_result *result;
    bool is_unanswered; /* It was sent, and may have run. */
};

static bool run_turn(const struct session_client *client, void *argument, struct error *err)
{
    struct turn_call *call = argument;
    AUTO_BUF struct buf job = session_client_begin(client, NULL, NULL);
    put_turn(call->turn, (struct span){0}, &job);
    if (!job_sender_send(client->sender, &job, NULL, call->result, err)) {
        call->is_unanswered = job_sender_left_job_unanswered(client->sender);
        return false;
    }
    /* A worker may have died halfway through the turn, which must not run twice. */
    const struct result_view *result = &call->result->view;
    if (session_client_is_gone(result) && !result_view_has_error(result, "session_lost"))
        return error_set(err, ERR_NOT_FOUND, "the session ended as soon as it was opened");
    return true;
}

static bool run_as_plain_job(struct mcp_sessions *sessions, const struct mcp_turn *turn,
                             struct received_result *result, struct error *err)
{
    AUTO_BUF struct buf job = job_sender_begin(sessions->sender, NULL);
    put_turn(turn, sessions->options.job_settings, &job);
    carried_files_write_beside(&sessions->carried, turn->language, &job);
    if (!job_sender_send(sessions->sender, &job, NULL, result, err))
        return false;
    follow_changes(sessions, NULL, &result->view);
    return true;
}

bool mcp_sessions_run(struct mcp_sessions *sessions, const struct mcp_turn *turn,
                      struct received_result *result, struct error *err)
{
    bool is_bash = strcmp(turn->language->name, "bash") == 0;
    if (!is_bash && turn->language != sessions->options.language)
        sessions->has_other_languages = true;
    if (!turn->language->kernel.count)
        return run_as_plain_job(sessions, turn, result, err);
    struct language_session *session =
        find_session(sessions, is_bash ? sessions->options.language : turn->language);
    struct turn_call call = {.turn = turn, .result = result};
    bool ok = run_in_session(sessions, session, run_turn, &call, err);
    if (call.is_unanswered || (ok && result->view.status == STATUS_SYSTEM_ERROR)) {
        /* Any file may have changed, and no later result will say so. */
        if (sessions->carried.count)
            sessions->left_out = true;
        carried_files_free(&sessions->carried);
    }
    if (!ok)
        return false;
    if (session_client_is_gone(&result->view))
        mark_ended(session);
    follow_changes(sessions, session, &result->view);
    session->version = sessions->carried.version;
    return true;
}

struct write_call {
    const char *path;
    struct span content;
    bool was_tried;
};

static bool write_whole(const struct session_client *client, void *argument, struct error *err)
{
    struct write_call *call = argument;
    call->was_tried = true;
    return session_client_write(client, &(struct file_piece){.path = call->path}, call->content,
                                err);
}

bool mcp_sessions_write(struct mcp_sessions *sessions, const char *path, struct span content,
                        struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *resolved = path_in_session(path, &arena, err);
    struct write_call call = {.path = path, .content = content};
    struct language_session *session = find_session(sessions, sessions->options.language);
    if (!resolved)
        return false;
    if (!run_in_session(sessions, session, write_whole, &call, err)) {
        /* It may have been written, or written in part. */
        if (call.was_tried && err->code != ERR_INVALID)
            carried_files_forget(&sessions->carried, resolved);
        return false;
    }
    /* Languages share only their working folder. */
    if (*resolved != '/' && !carried_files_put(&sessions->carried, resolved, content, false)) {
        sessions->left_out = true;
        mark_outdated(&(struct origin_of_change){.sessions = sessions, .session = session},
                      resolved);
    }
    session->version = sessions->carried.version;
    return true;
}

struct read_call {
    const struct file_piece *piece;
    struct buf *content;
    uint64_t size;
};

static bool read_piece(const struct session_client *client, void *argument, struct error *err)
{
    struct read_call *call = argument;
    return session_client_read(client, call->piece, call->content, &call->size, err);
}

bool mcp_sessions_read(struct mcp_sessions *sessions, const struct file_piece *piece,
                       struct buf *content, uint64_t *size, struct error *err)
{
    struct read_call call = {.piece = piece, .content = content};
    bool ok = run_in_session(sessions, find_session(sessions, sessions->options.language),
                             read_piece, &call, err);
    *size = call.size;
    return ok;
}

struct mcp_notices mcp_sessions_notices(const struct mcp_sessions *sessions)
{
    return (struct mcp_notices){.lost = sessions->lost,
                                .restoring_failed = sessions->restoring_failed,
                                .restored = sessions->restored,
                                .of_checkpoints =
                                    buf_text(job_sender_session_notes(sessions->sender)),
                                .uncarried = sessions->left_out && sessions->has_other_languages};
}

void mcp_sessions_forget_notices(struct mcp_sessions *sessions)
{
    buf_truncate(job_sender_session_notes(sessions->sender), 0);
    sessions->lost = false;
    sessions->restoring_failed = false;
    if (sessions->has_other_languages)
        sessions->left_out = false;
}
