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
struct room {
    struct room *next;
    const struct language *language;
    char name[UUID_SIZE + 8];
    struct session_client remote;
    bool open, has_ended;
    bool may_be_open;    /* Opening it was cancelled, and no answer came. */
    uint64_t version;    /* Of the shelf, when the session last had all of it. */
    struct buf outdated; /* Paths to delete before its next use, each with its NUL. */
    size_t outdated_count;
};

struct mcp_sessions {
    const struct config *config;
    struct job_sender *sender;
    struct mcp_sessions_options options;
    struct room *rooms;
    struct carried_files carried;
    bool lost, left_out, has_other_languages;
    bool restoring_failed;
    size_t restored; /* How many files the latest session got, in place of one that was lost. */
};

struct mcp_sessions *mcp_sessions_create(const struct config *config, struct job_sender *sender,
                                         const struct mcp_sessions_options *options)
{
    struct mcp_sessions *sessions = must_alloc(sizeof *sessions);
    *sessions = (struct mcp_sessions){config, sender, *options,
                                      .carried.max_bytes = config_max_message(config) / 2};
    return sessions;
}

void mcp_sessions_close(struct mcp_sessions *sessions)
{
    job_sender_prepare_to_leave(sessions->sender);
    for (struct room *room = sessions->rooms, *next; room; room = next) {
        struct error err = {0};
        if ((room->open || room->may_be_open) && !session_client_close(&room->remote, &err) &&
            err.code != ERR_NOT_FOUND)
            log_warn("cannot close session %s, which is left to expire: %s", room->name,
                     err.message);
        next = room->next;
        buf_free(&room->outdated);
        free(room);
    }
    carried_files_free(&sessions->carried);
    free(sessions);
}

static struct room *find_room(struct mcp_sessions *sessions, const struct language *language)
{
    for (struct room *room = sessions->rooms; room; room = room->next)
        if (room->language == language)
            return room;
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    struct room *room = must_alloc(sizeof *room);
    *room = (struct room){sessions->rooms, language, .remote = {sessions->sender, room->name}};
    room->outdated.max = sessions->carried.max_bytes / 2;
    text_format(room->name, sizeof room->name, "mcp-%s", uuid);
    return sessions->rooms = room;
}

/* A change that cannot be carried over must not keep every later call from running. */
static bool send_changes(struct mcp_sessions *sessions, const struct room *room, struct buf *job,
                         struct error *err)
{
    AUTO_BUF struct buf result = {0};
    if (session_client_ask(&room->remote, job, &result, err))
        return true;
    bool is_refused =
        err->code == ERR_INVALID || span_is(json_get(buf_span(&result), "status"), "\"invalid\"");
    if (!is_refused || err->code == ERR_NOT_FOUND)
        return false;
    log_warn("cannot carry files to the %s session: %s", room->language->name, err->message);
    sessions->left_out = true;
    sessions->restoring_failed |= room->version == 0;
    return true;
}

static void forget_outdated(struct room *room)
{
    buf_free(&room->outdated);
    room->outdated_count = 0;
}

static bool delete_outdated(struct mcp_sessions *sessions, struct room *room, struct error *err)
{
    if (!room->outdated_count)
        return true;
    AUTO_BUF struct buf job = session_client_begin(&room->remote, "session.write", NULL);
    const char *path = room->outdated.data;
    json_open_array(&job, "files");
    for (size_t i = 0; i < room->outdated_count; i++, path += strlen(path) + 1) {
        json_open_object(&job, NULL);
        json_put_text(&job, "path", path);
        json_put_bool(&job, "delete", true);
        json_close_object(&job);
    }
    json_close_array(&job);
    if (!send_changes(sessions, room, &job, err))
        return false;
    forget_outdated(room);
    return true;
}

static bool bring_files(struct mcp_sessions *sessions, struct room *room, struct error *err)
{
    if (!delete_outdated(sessions, room, err))
        return false;
    AUTO_BUF struct buf job = session_client_begin(&room->remote, "session.write", NULL);
    size_t count = carried_files_write(&sessions->carried, room->version, NULL, &job);
    if (count && !send_changes(sessions, room, &job, err))
        return false;
    room->version = sessions->carried.version;
    if (room->has_ended) {
        sessions->lost = true;
        sessions->restored = count;
        room->has_ended = false;
    }
    return true;
}

/* Where a change was made: a session, or NULL for a plain job. */
struct origin_of_change {
    struct mcp_sessions *sessions;
    const struct room *room;
};

static void mark_outdated(void *context, const char *path)
{
    const struct origin_of_change *origin = context;
    for (struct room *room = origin->sessions->rooms; room; room = room->next) {
        if (room == origin->room || !room->open)
            continue;
        size_t size = strlen(path) + 1;
        if (room->outdated_count < MAX_JOB_FILES &&
            size <= room->outdated.max - room->outdated.len) {
            buf_add(&room->outdated, path, size);
            room->outdated_count++;
        } else {
            origin->sessions->left_out = true;
        }
    }
}

static void follow_changes(struct mcp_sessions *sessions, const struct room *room,
                           struct span result)
{
    struct origin_of_change origin = {.sessions = sessions, .room = room};
    struct carried_files_observer observer = {.outdated = mark_outdated, .context = &origin};
    sessions->left_out |= !carried_files_put_result(&sessions->carried, result, &observer);
}

typedef bool room_task(const struct session_client *remote, void *argument, struct error *err);

static bool open_room(struct mcp_sessions *sessions, struct room *room, struct error *err)
{
    if (room->open)
        return true;
    const struct mcp_sessions_options *options = &sessions->options;
    struct span settings =
        room->language == options->language ? options->main_settings : options->side_settings;
    room->open = session_client_open(&room->remote, room->language->name, settings, err);
    room->may_be_open = !room->open && err->code == ERR_CONFLICT;
    room->version = 0;
    return room->open;
}

static void note_end(struct room *room)
{
    room->open = false;
    room->has_ended = true;
    forget_outdated(room);
}

/* A task that fails with ERR_NOT_FOUND is tried once more, in a new session. */
static bool work_in(struct mcp_sessions *sessions, struct room *room, room_task *task,
                    void *argument, struct error *err)
{
    for (bool was_open = room->open;; was_open = false) {
        if (!open_room(sessions, room, err))
            return false;
        if (bring_files(sessions, room, err) && task(&room->remote, argument, err))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        note_end(room);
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

struct running {
    const struct mcp_turn *turn;
    struct buf *result;
    bool is_unanswered; /* It was sent, and may have run. */
};

static bool run_turn(const struct session_client *remote, void *argument, struct error *err)
{
    struct running *running = argument;
    AUTO_BUF struct buf job = session_client_begin(remote, NULL, NULL);
    put_turn(running->turn, (struct span){0}, &job);
    if (!job_sender_send(remote->sender, &job, NULL, running->result, err)) {
        running->is_unanswered = job_sender_left_job_unanswered(remote->sender);
        return false;
    }
    /* A worker may have died halfway through the turn, which must not run twice. */
    struct span result = buf_span(running->result);
    return !session_client_is_gone(result) ||
           span_is(json_get(json_get(result, "error"), "code"), "\"session_lost\"") ||
           error_set(err, ERR_NOT_FOUND, "the session ended as soon as it was opened");
}

static bool run_alone(struct mcp_sessions *sessions, const struct mcp_turn *turn,
                      struct buf *result, struct error *err)
{
    AUTO_BUF struct buf job = job_sender_begin(sessions->sender, NULL);
    put_turn(turn, sessions->options.job_settings, &job);
    carried_files_write_beside(&sessions->carried, turn->language, &job);
    if (!job_sender_send(sessions->sender, &job, NULL, result, err))
        return false;
    follow_changes(sessions, NULL, buf_span(result));
    return true;
}

bool mcp_sessions_run(struct mcp_sessions *sessions, const struct mcp_turn *turn,
                      struct buf *result, struct error *err)
{
    bool is_bash = strcmp(turn->language->name, "bash") == 0;
    sessions->has_other_languages |= !is_bash && turn->language != sessions->options.language;
    if (!turn->language->kernel.count)
        return run_alone(sessions, turn, result, err);
    struct room *room = find_room(sessions, is_bash ? sessions->options.language : turn->language);
    struct running running = {.turn = turn, .result = result};
    bool ok = work_in(sessions, room, run_turn, &running, err);
    if (running.is_unanswered ||
        (ok && span_is(json_get(buf_span(result), "status"), "\"system_error\""))) {
        /* Any file may have changed, and no later result will say so. */
        sessions->left_out |= sessions->carried.count > 0;
        carried_files_free(&sessions->carried);
    }
    if (!ok)
        return false;
    if (session_client_is_gone(buf_span(result)))
        note_end(room);
    follow_changes(sessions, room, buf_span(result));
    room->version = sessions->carried.version;
    return true;
}

struct writing {
    const char *path;
    struct span content;
    bool was_tried;
};

static bool write_whole(const struct session_client *remote, void *argument, struct error *err)
{
    struct writing *writing = argument;
    writing->was_tried = true;
    return session_client_write(remote, &(struct file_piece){.path = writing->path},
                                writing->content, err);
}

bool mcp_sessions_write(struct mcp_sessions *sessions, const char *path, struct span content,
                        struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct writing writing = {.path = path_inside_sandbox(path, &arena, err), .content = content};
    struct room *room = find_room(sessions, sessions->options.language);
    if (!writing.path)
        return false;
    if (!work_in(sessions, room, write_whole, &writing, err)) {
        /* It may have been written, or written in part. */
        if (writing.was_tried && err->code != ERR_INVALID)
            carried_files_forget(&sessions->carried, writing.path);
        return false;
    }
    if (!carried_files_put(&sessions->carried, writing.path, content, false)) {
        sessions->left_out = true;
        mark_outdated(&(struct origin_of_change){.sessions = sessions, .room = room}, writing.path);
    }
    room->version = sessions->carried.version;
    return true;
}

struct reading {
    const struct file_piece *piece;
    struct buf *content;
    uint64_t size;
};

static bool read_piece(const struct session_client *remote, void *argument, struct error *err)
{
    struct reading *reading = argument;
    return session_client_read(remote, reading->piece, reading->content, &reading->size, err);
}

bool mcp_sessions_read(struct mcp_sessions *sessions, const struct file_piece *piece,
                       struct buf *content, uint64_t *size, struct error *err)
{
    struct reading reading = {piece, content, 0};
    bool ok = work_in(sessions, find_room(sessions, sessions->options.language), read_piece,
                      &reading, err);
    *size = reading.size;
    return ok;
}

struct mcp_notices mcp_sessions_notices(const struct mcp_sessions *sessions)
{
    return (struct mcp_notices){.lost = sessions->lost,
                                .restoring_failed = sessions->restoring_failed,
                                .restored = sessions->restored,
                                .uncarried = sessions->left_out && sessions->has_other_languages};
}

void mcp_sessions_forget_notices(struct mcp_sessions *sessions)
{
    sessions->lost = sessions->restoring_failed = false;
    sessions->left_out &= !sessions->has_other_languages;
}
