#include "mcp/language_session.h"

#include <string.h>

#include "common/json_write.h"
#include "common/log.h"
#include "job/path.h"
#include "mcp/turn_record.h"

struct language_session *language_session_find(struct mcp_sessions *sessions,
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

void language_sessions_follow_changes(struct mcp_sessions *sessions,
                                      const struct language_session *session,
                                      const struct result_view *result)
{
    struct origin_of_change origin = {.sessions = sessions, .session = session};
    struct carried_files_observer observer = {.outdated = mark_outdated, .context = &origin};
    if (!carried_files_put_result(&sessions->carried, result, &observer))
        sessions->left_out = true;
}

void language_sessions_note_uncarried(struct mcp_sessions *sessions,
                                      const struct language_session *session, const char *path)
{
    sessions->left_out = true;
    mark_outdated(&(struct origin_of_change){.sessions = sessions, .session = session}, path);
}

bool language_session_open(struct mcp_sessions *sessions, struct language_session *session,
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

void language_session_mark_ended(struct language_session *session)
{
    session->open = false;
    session->has_ended = true;
    forget_outdated(session);
}

static bool send_step(const struct mcp_sessions *sessions, const struct session_client *client,
                      struct sending *sending, struct error *err)
{
    enum op op = sending->step->op;
    char id[UUID_SIZE];
    uuid_generate(id);
    AUTO_BUF struct buf job = session_client_begin(client, op_name(op), id);
    mcp_step_put(sending->step, (struct span){0}, &job);
    sending->was_sent = true;
    int record = op == OP_TURN ? sessions->turn_record : -1;
    turn_record_write(record, id);
    if (!job_sender_send(client->sender, &job, sending->listener, sending->result, err)) {
        sending->is_unanswered = job_sender_left_job_unanswered(client->sender);
        return false;
    }
    turn_record_write(record, "");
    /* A worker may have died halfway through code, which must not run twice. */
    const struct result_view *result = &sending->result->view;
    bool may_have_run =
        (op == OP_TURN || op == OP_PROCESS_START) && result_view_has_error(result, "session_lost");
    if (session_client_is_gone(result) && !may_have_run)
        return error_set(err, ERR_NOT_FOUND, "the session ended as soon as it was opened");
    return true;
}

bool language_session_use(struct mcp_sessions *sessions, struct language_session *session,
                          struct sending *sending, struct error *err)
{
    for (bool was_open = session->open;; was_open = false) {
        if (!language_session_open(sessions, session, err))
            return false;
        if (sync_files(sessions, session, err) &&
            (!sending || send_step(sessions, &session->client, sending, err)))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        language_session_mark_ended(session);
        if (!was_open)
            return false;
    }
}
