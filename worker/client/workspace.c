#include "client/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "client/shelf.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/log.h"
#include "job/path.h"

/* One language's session. */
struct room {
    struct room *next;
    const struct language *language;
    char name[UUID_SIZE + 8];
    struct remote remote;
    bool open, has_ended;
    bool may_be_open; /* Opening it was cancelled, and no answer came. */
    uint64_t version; /* Of the shelf, when the session last had all of it. */
};

struct workspace {
    const struct config *config;
    struct courier *courier;
    struct workspace_options options;
    struct room *rooms;
    struct shelf shelf;
    bool lost, left_out, has_other_languages;
};

struct workspace *workspace_create(const struct config *config, struct courier *courier,
                                   const struct workspace_options *options)
{
    struct workspace *workspace = must_alloc(sizeof *workspace);
    *workspace = (struct workspace){config, courier, *options,
                                    .shelf.max_bytes = config_max_message(config) / 2};
    return workspace;
}

void workspace_close(struct workspace *workspace)
{
    courier_prepare_to_leave(workspace->courier);
    for (struct room *room = workspace->rooms, *next; room; room = next) {
        struct error err = {0};
        if ((room->open || room->may_be_open) && !remote_close(&room->remote, &err) &&
            err.code != ERR_NOT_FOUND)
            log_warn("cannot close session %s, which is left to expire: %s", room->name,
                     err.message);
        next = room->next;
        free(room);
    }
    shelf_free(&workspace->shelf);
    free(workspace);
}

static struct room *find_room(struct workspace *workspace, const struct language *language)
{
    for (struct room *room = workspace->rooms; room; room = room->next)
        if (room->language == language)
            return room;
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    struct room *room = must_alloc(sizeof *room);
    *room = (struct room){workspace->rooms, language, .remote = {workspace->courier, room->name}};
    text_format(room->name, sizeof room->name, "mcp-%s", uuid);
    return workspace->rooms = room;
}

/* A file that cannot be carried over must not keep every later call from running. */
static bool bring_files(const struct workspace *workspace, struct room *room, struct error *err)
{
    AUTO_BUF struct buf job = remote_begin(&room->remote, "session.write", NULL);
    AUTO_BUF struct buf result = {0};
    if (shelf_write(&workspace->shelf, room->version, NULL, &job) &&
        !remote_ask(&room->remote, &job, &result, err)) {
        if (!span_is(json_get(buf_span(&result), "status"), "\"invalid\"") ||
            err->code == ERR_NOT_FOUND)
            return false;
        log_warn("cannot carry files to the %s session: %s", room->language->name, err->message);
    }
    room->version = workspace->shelf.version;
    return true;
}

typedef bool room_task(const struct remote *remote, void *argument, struct error *err);

static bool open_room(struct workspace *workspace, struct room *room, struct error *err)
{
    if (room->open)
        return true;
    const struct workspace_options *options = &workspace->options;
    struct span settings =
        room->language == options->language ? options->main_settings : options->side_settings;
    room->open = remote_open(&room->remote, room->language->name, settings, err);
    room->may_be_open = !room->open && err->code == ERR_CONFLICT;
    room->version = 0;
    workspace->lost |= room->open && room->has_ended;
    return room->open;
}

static void note_end(struct room *room)
{
    room->open = false;
    room->has_ended = true;
}

/* A task that fails with ERR_NOT_FOUND is tried once more, in a new session. */
static bool work_in(struct workspace *workspace, struct room *room, room_task *task, void *argument,
                    struct error *err)
{
    for (bool was_open = room->open;; was_open = false) {
        if (!open_room(workspace, room, err))
            return false;
        if (bring_files(workspace, room, err) && task(&room->remote, argument, err))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        note_end(room);
        if (!was_open)
            return false;
    }
}

/* A turn's timeout replaces that of the settings, and the other limits stay. */
static void put_turn(const struct workspace_turn *turn, struct span settings, struct buf *job)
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
    const struct workspace_turn *turn;
    struct buf *result;
};

static bool run_turn(const struct remote *remote, void *argument, struct error *err)
{
    const struct running *running = argument;
    AUTO_BUF struct buf job = remote_begin(remote, NULL, NULL);
    put_turn(running->turn, (struct span){0}, &job);
    if (!courier_send(remote->courier, &job, NULL, running->result, err))
        return false;
    /* A worker may have died halfway through the turn, which must not run twice. */
    struct span result = buf_span(running->result);
    return !remote_is_gone(result) ||
           span_is(json_get(json_get(result, "error"), "code"), "\"session_lost\"") ||
           error_set(err, ERR_NOT_FOUND, "the session ended as soon as it was opened");
}

static bool run_alone(struct workspace *workspace, const struct workspace_turn *turn,
                      struct buf *result, struct error *err)
{
    AUTO_BUF struct buf job = courier_begin(workspace->courier, NULL);
    put_turn(turn, workspace->options.job_settings, &job);
    shelf_write(&workspace->shelf, 0, turn->language->file, &job);
    if (!courier_send(workspace->courier, &job, NULL, result, err))
        return false;
    workspace->left_out |= shelf_put_result(&workspace->shelf, buf_span(result)) > 0;
    return true;
}

bool workspace_run(struct workspace *workspace, const struct workspace_turn *turn,
                   struct buf *result, struct error *err)
{
    bool is_bash = strcmp(turn->language->name, "bash") == 0;
    workspace->has_other_languages |= !is_bash && turn->language != workspace->options.language;
    if (!turn->language->kernel.count)
        return run_alone(workspace, turn, result, err);
    struct room *room =
        find_room(workspace, is_bash ? workspace->options.language : turn->language);
    if (!work_in(workspace, room, run_turn, &(struct running){turn, result}, err))
        return false;
    if (remote_is_gone(buf_span(result)))
        note_end(room);
    workspace->left_out |= shelf_put_result(&workspace->shelf, buf_span(result)) > 0;
    room->version = workspace->shelf.version;
    return true;
}

struct writing {
    const char *path;
    struct span content;
};

static bool write_whole(const struct remote *remote, void *argument, struct error *err)
{
    const struct writing *writing = argument;
    return remote_write(remote, &(struct file_piece){.path = writing->path}, writing->content, err);
}

bool workspace_write(struct workspace *workspace, const char *path, struct span content,
                     struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct writing writing = {path_inside_sandbox(path, &arena, err), content};
    struct room *room = find_room(workspace, workspace->options.language);
    if (!writing.path || !work_in(workspace, room, write_whole, &writing, err))
        return false;
    workspace->left_out |= !shelf_put(&workspace->shelf, writing.path, content, false);
    room->version = workspace->shelf.version;
    return true;
}

struct reading {
    const struct file_piece *piece;
    struct buf *content;
    uint64_t size;
};

static bool read_piece(const struct remote *remote, void *argument, struct error *err)
{
    struct reading *reading = argument;
    return remote_read(remote, reading->piece, reading->content, &reading->size, err);
}

bool workspace_read(struct workspace *workspace, const struct file_piece *piece,
                    struct buf *content, uint64_t *size, struct error *err)
{
    struct reading reading = {piece, content, 0};
    bool ok = work_in(workspace, find_room(workspace, workspace->options.language), read_piece,
                      &reading, err);
    *size = reading.size;
    return ok;
}

struct workspace_news workspace_news(const struct workspace *workspace)
{
    return (struct workspace_news){workspace->lost,
                                   workspace->left_out && workspace->has_other_languages};
}

void workspace_forget_news(struct workspace *workspace)
{
    workspace->lost = false;
    workspace->left_out &= !workspace->has_other_languages;
}
