#include "mcp/sessions.h"

#include <stdlib.h>
#include <string.h>

#include "client/carried_files.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/log.h"
#include "job/job.h"
#include "job/path.h"
#include "mcp/folder_copy.h"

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
    const char *name = sessions->options.name;
    if (!name)
        text_format(session->name, sizeof session->name, "mcp-%s", uuid);
    else if (language == sessions->options.language)
        text_format(session->name, sizeof session->name, "%s", name);
    else
        text_format(session->name, sizeof session->name, "%s.%s", name, language->name);
    sessions->list = session;
    return session;
}

static struct language_session *main_session(struct mcp_sessions *sessions)
{
    return find_session(sessions, sessions->options.language);
}

static bool runs_in_main_session(const struct mcp_sessions *sessions,
                                 const struct language *language)
{
    return language == sessions->options.language || strcmp(language->name, "bash") == 0;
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

/* One step on its way. */
struct sending {
    const struct mcp_step *step;
    const struct output_listener *listener;
    struct received_result *result;
    bool was_sent;
    bool is_unanswered; /* It was sent, and may have run. */
};

static bool send_step(const struct session_client *client, struct sending *sending,
                      struct error *err)
{
    enum op op = sending->step->op;
    AUTO_BUF struct buf job = session_client_begin(client, op_name(op), NULL);
    mcp_step_put(sending->step, (struct span){0}, &job);
    sending->was_sent = true;
    if (!job_sender_send(client->sender, &job, sending->listener, sending->result, err)) {
        sending->is_unanswered = job_sender_left_job_unanswered(client->sender);
        return false;
    }
    /* A worker may have died halfway through code, which must not run twice. */
    const struct result_view *result = &sending->result->view;
    bool may_have_run =
        (op == OP_TURN || op == OP_PROCESS_START) && result_view_has_error(result, "session_lost");
    if (session_client_is_gone(result) && !may_have_run)
        return error_set(err, ERR_NOT_FOUND, "the session ended as soon as it was opened");
    return true;
}

/* Brings the session's files up to date, and sends the step, if there is one. If the session is
 * gone, it tries once more in a new one. */
static bool use_session(struct mcp_sessions *sessions, struct language_session *session,
                        struct sending *sending, struct error *err)
{
    for (bool was_open = session->open;; was_open = false) {
        if (!open_session(sessions, session, err))
            return false;
        if (sync_files(sessions, session, err) &&
            (!sending || send_step(&session->client, sending, err)))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        mark_ended(session);
        if (!was_open)
            return false;
    }
}

static bool run_turn(struct mcp_sessions *sessions, struct language_session *session,
                     struct sending *sending, struct error *err)
{
    const struct result_view *result = &sending->result->view;
    bool ok = use_session(sessions, session, sending, err);
    if (sending->is_unanswered || (ok && result->status == STATUS_SYSTEM_ERROR)) {
        /* Any file may have changed, and no later result will say so. */
        if (sessions->carried.count)
            sessions->left_out = true;
        carried_files_free(&sessions->carried);
    }
    if (!ok)
        return false;
    if (session_client_is_gone(result))
        mark_ended(session);
    follow_changes(sessions, session, result);
    session->version = sessions->carried.version;
    return true;
}

static bool run_as_plain_job(struct mcp_sessions *sessions, struct sending *sending,
                             struct error *err)
{
    AUTO_BUF struct buf job = job_sender_begin(sessions->sender, NULL);
    mcp_step_put(sending->step, sessions->options.job_settings, &job);
    carried_files_write_beside(&sessions->carried, sending->step->language, &job);
    if (!job_sender_send(sessions->sender, &job, sending->listener, sending->result, err))
        return false;
    follow_changes(sessions, NULL, &sending->result->view);
    return true;
}

static bool collect_changes_of_processes(struct mcp_sessions *sessions, struct error *err)
{
    AUTO_MCP_STEP struct mcp_step step = {0};
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_put_text(mcp_step_begin(&step, OP_TURN, sessions->config), "code", "");
    step.language = sessions->options.language;
    struct sending sending = {.step = &step, .result = &result};
    return mcp_step_end(&step, err) && run_turn(sessions, main_session(sessions), &sending, err);
}

static bool copy_main_folder(struct mcp_sessions *sessions, struct error *err)
{
    struct language_session *session = main_session(sessions);
    AUTO_FOLDER_COPY struct folder_copy copy = {
        .config = sessions->config, .files = &sessions->carried, .bytes_left = UINT64_MAX};
    AUTO_MCP_STEP struct mcp_step step = {0};
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    while (folder_copy_next(&copy, &step)) {
        if (!use_session(sessions, session, &(struct sending){.step = &step, .result = &result},
                         err))
            return false;
        folder_copy_take(&copy, &result.view);
        session->version = sessions->carried.version;
    }
    sessions->left_out |= copy.left_out;
    sessions->lacks_copies = false;
    return true;
}

static bool run_code(struct mcp_sessions *sessions, struct sending *sending, struct error *err)
{
    const struct language *language = sending->step->language;
    if (runs_in_main_session(sessions, language))
        return run_turn(sessions, main_session(sessions), sending, err);
    sessions->has_other_languages = true;
    if ((sessions->may_have_processes && !collect_changes_of_processes(sessions, err)) ||
        (sessions->lacks_copies && !copy_main_folder(sessions, err)))
        return false;
    if (!language->kernel.count)
        return run_as_plain_job(sessions, sending, err);
    return run_turn(sessions, find_session(sessions, language), sending, err);
}

static bool write_file(struct mcp_sessions *sessions, struct sending *sending, struct error *err)
{
    struct language_session *session = main_session(sessions);
    const char *path = sending->step->path;
    bool ok = use_session(sessions, session, sending, err);
    if (!ok || sending->result->view.status != STATUS_OK) {
        bool was_refused = ok ? sending->result->view.status == STATUS_INVALID
                              : !sending->was_sent || err->code == ERR_INVALID;
        if (!was_refused) /* It may have been written, or written in part. */
            carried_files_forget(&sessions->carried, path);
        return ok;
    }
    /* Languages share only their working folder. */
    if (*path != '/' &&
        !carried_files_put(&sessions->carried, path, sending->step->content, false)) {
        sessions->left_out = true;
        mark_outdated(&(struct origin_of_change){.sessions = sessions, .session = session}, path);
    }
    session->version = sessions->carried.version;
    return true;
}

/* Sessions with a name. */

static bool find_out_if_open(struct language_session *session, bool *is_open, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin(&session->client, op_name(OP_STAT), NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_put_text(&job, "path", ".");
    *is_open = session_client_call(&session->client, &job, &result, err);
    if (!*is_open && err->code != ERR_NOT_FOUND)
        return false;
    session->has_ended |= !*is_open && !result_view_has_error(&result.view, "session_not_found");
    return true;
}

/* One that has outlasted the main session, or has other settings, is closed. */
static bool resume_side_session(struct mcp_sessions *sessions, struct language_session *session,
                                bool has_main, struct error *err)
{
    bool is_open = false;
    if (!find_out_if_open(session, &is_open, err))
        return false;
    if (!is_open || (has_main && open_session(sessions, session, err)))
        return true;
    return (!has_main || err->code == ERR_SYSTEM) && session_client_close(&session->client, err);
}

static bool resume(struct mcp_sessions *sessions, struct error *err)
{
    bool has_main = false;
    if (!find_out_if_open(main_session(sessions), &has_main, err))
        return false;
    if (has_main && !open_session(sessions, main_session(sessions), err))
        return error_append(err,
                            ". If the flags of `sandq mcp` have changed, the user can restore "
                            "them, or give up the sandbox with `sandq session close %s`.",
                            sessions->options.name);
    const struct rows *languages = &sessions->config->languages;
    for (size_t i = 0; i < languages->count; i++) {
        const struct language *language = languages->items[i];
        if (language->kernel.count && !runs_in_main_session(sessions, language) &&
            !resume_side_session(sessions, find_session(sessions, language), has_main, err))
            return false;
    }
    sessions->lacks_copies = has_main;
    sessions->may_have_processes = has_main;
    sessions->has_resumed = true;
    return true;
}

/* The copies end with this process, which may be killed at any time, so each session gets a change
 * as soon as it is made. */
static void sync_named_sessions(struct mcp_sessions *sessions)
{
    if (!sessions->has_resumed)
        return;
    for (struct language_session *session = sessions->list; session; session = session->next) {
        struct error err = {0};
        bool is_behind = session->version < sessions->carried.version || session->outdated_count;
        if (is_behind && (session->open || session == main_session(sessions)) &&
            !use_session(sessions, session, NULL, &err) && err.code != ERR_CONFLICT)
            log_warn("cannot carry files to session %s: %s", session->name, err.message);
    }
}

bool mcp_sessions_send(struct mcp_sessions *sessions, const struct mcp_step *step,
                       const struct output_listener *listener, struct received_result *result,
                       struct error *err)
{
    if (sessions->options.name && !sessions->has_resumed && !resume(sessions, err))
        return false;
    struct sending sending = {.step = step, .listener = listener, .result = result};
    sessions->may_have_processes |= step->op == OP_PROCESS_START;
    bool ok = false;
    if (step->op == OP_TURN)
        ok = run_code(sessions, &sending, err);
    else if (step->op == OP_WRITE)
        ok = write_file(sessions, &sending, err);
    else
        ok = use_session(sessions, main_session(sessions), &sending, err);
    if (ok)
        sync_named_sessions(sessions);
    return ok;
}

void mcp_sessions_close(struct mcp_sessions *sessions)
{
    job_sender_prepare_to_exit(sessions->sender);
    sync_named_sessions(sessions);
    for (struct language_session *session = sessions->list, *next; session; session = next) {
        struct error err = {0};
        /* One that was lost may have left a checkpoint. */
        bool is_there = session->open || session->may_be_open || session->has_ended;
        if (is_there && !sessions->options.name && !session_client_close(&session->client, &err) &&
            err.code != ERR_NOT_FOUND)
            log_warn("cannot close session %s, which is left to expire: %s", session->name,
                     err.message);
        next = session->next;
        buf_free(&session->outdated);
        free(session);
    }
    carried_files_free(&sessions->carried);
    free(sessions);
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
