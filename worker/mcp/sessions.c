#include "mcp/sessions.h"

#include <stdlib.h>
#include <string.h>

#include "common/json_write.h"
#include "common/log.h"
#include "mcp/content.h"
#include "mcp/folder_copy.h"
#include "mcp/language_session.h"
#include "mcp/turn_record.h"

struct mcp_sessions *mcp_sessions_create(const struct config *config, struct job_sender *sender,
                                         const struct mcp_sessions_options *options)
{
    struct mcp_sessions *sessions = must_alloc(sizeof *sessions);
    *sessions = (struct mcp_sessions){
        .config = config,
        .sender = sender,
        .options = *options,
        .carried.max_bytes = config_max_message(config) / 2,
        .turn_record = -1,
    };
    return sessions;
}

static struct language_session *main_session(struct mcp_sessions *sessions)
{
    return language_session_find(sessions, sessions->options.language);
}

static bool runs_in_main_session(const struct mcp_sessions *sessions,
                                 const struct language *language)
{
    return language == sessions->options.language || strcmp(language->name, "bash") == 0;
}

static bool run_turn(struct mcp_sessions *sessions, struct language_session *session,
                     struct sending *sending, struct error *err)
{
    const struct result_view *result = &sending->result->view;
    bool ok = language_session_use(sessions, session, sending, err);
    if (sending->is_unanswered || (ok && result->status == STATUS_SYSTEM_ERROR)) {
        /* Any file may have changed, and no later result will say so. */
        if (sessions->carried.count)
            sessions->left_out = true;
        carried_files_free(&sessions->carried);
    }
    if (!ok)
        return false;
    if (session_client_is_gone(result))
        language_session_mark_ended(session);
    language_sessions_follow_changes(sessions, session, result);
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
    language_sessions_follow_changes(sessions, NULL, &sending->result->view);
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
        if (!language_session_use(sessions, session,
                                  &(struct sending){.step = &step, .result = &result}, err))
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
    return run_turn(sessions, language_session_find(sessions, language), sending, err);
}

static bool write_file(struct mcp_sessions *sessions, struct sending *sending, struct error *err)
{
    struct language_session *session = main_session(sessions);
    const char *path = sending->step->path;
    bool ok = language_session_use(sessions, session, sending, err);
    if (!ok || sending->result->view.status != STATUS_OK) {
        bool was_refused = ok ? sending->result->view.status == STATUS_INVALID
                              : !sending->was_sent || err->code == ERR_INVALID;
        if (!was_refused) /* It may have been written, or written in part. */
            carried_files_forget(&sessions->carried, path);
        return ok;
    }
    /* Languages share only their working folder. */
    if (*path != '/' && !carried_files_put(&sessions->carried, path, sending->step->content, false))
        language_sessions_note_uncarried(sessions, session, path);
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
    if (!is_open || (has_main && language_session_open(sessions, session, err)))
        return true;
    return (!has_main || err->code == ERR_SYSTEM) && session_client_close(&session->client, err);
}

/* Nobody can get its result. */
static bool cancel_earlier_turn(struct mcp_sessions *sessions, bool has_main, struct error *err)
{
    const struct mcp_sessions_options *options = &sessions->options;
    char id[UUID_SIZE];
    if (sessions->turn_record < 0)
        sessions->turn_record = turn_record_open(sessions->config, options->tenant, options->name);
    if (!turn_record_read(sessions->turn_record, id))
        return true;
    if (!job_sender_cancel_earlier(sessions->sender, id, err))
        return false;
    turn_record_write(sessions->turn_record, "");
    sessions->cancelled_earlier_turn = has_main;
    return true;
}

static bool resume(struct mcp_sessions *sessions, struct error *err)
{
    bool has_main = false;
    if (!find_out_if_open(main_session(sessions), &has_main, err) ||
        !cancel_earlier_turn(sessions, has_main, err))
        return false;
    if (has_main && !language_session_open(sessions, main_session(sessions), err))
        return error_append(err,
                            ". If the flags of `sandq mcp` have changed, the user can restore "
                            "them, or give up the sandbox with `sandq session close %s`.",
                            sessions->options.name);
    const struct rows *languages = &sessions->config->languages;
    for (size_t i = 0; i < languages->count; i++) {
        const struct language *language = languages->items[i];
        if (language->kernel.count && !runs_in_main_session(sessions, language) &&
            !resume_side_session(sessions, language_session_find(sessions, language), has_main,
                                 err))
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
            !language_session_use(sessions, session, NULL, &err) && err.code != ERR_CONFLICT)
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
        ok = language_session_use(sessions, main_session(sessions), &sending, err);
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
    fd_release(&sessions->turn_record);
    free(sessions);
}

void mcp_sessions_add_notices(const struct mcp_sessions *sessions, struct buf *content)
{
    const struct buf *of_checkpoints = job_sender_session_notes(sessions->sender);
    if (sessions->left_out && sessions->has_other_languages)
        mcp_add_note(content, "[note] Some files were too large or too many to be copied between "
                              "languages, or could not be for another reason. Use them in the "
                              "language that last changed them.");
    if (of_checkpoints->len)
        mcp_add_note(content, "[note] %s", buf_text(of_checkpoints));
    if (sessions->cancelled_earlier_turn)
        mcp_add_note(content, "[note] The host ended during a call of run_code. If that code still "
                              "ran, it has now been interrupted.");
    if (!sessions->lost)
        return;
    char files[256] = "So are its files.";
    if (sessions->restoring_failed)
        text_format(files, sizeof files, "Any of its files may be missing or cut short.");
    else if (sessions->restored)
        text_format(files, sizeof files,
                    "Files put back, as the last finished call left them: %zu. Any other file, "
                    "link or empty folder is gone.",
                    sessions->restored);
    mcp_add_note(content,
                 "[note] The earlier session had ended, so this is a new one. Its variables and "
                 "packages are gone. %s",
                 files);
}

void mcp_sessions_forget_notices(struct mcp_sessions *sessions)
{
    buf_truncate(job_sender_session_notes(sessions->sender), 0);
    sessions->lost = false;
    sessions->cancelled_earlier_turn = false;
    sessions->restoring_failed = false;
    if (sessions->has_other_languages)
        sessions->left_out = false;
}
