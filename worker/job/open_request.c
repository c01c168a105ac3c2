#include "job/open_request.h"

#include <inttypes.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"

void automatic_checkpoint_name(int64_t session_run, char name[AUTOMATIC_NAME_SIZE])
{
    text_format(name, AUTOMATIC_NAME_SIZE, AUTOMATIC_CHECKPOINT_PREFIX "%" PRId64, session_run);
}

static struct span object_of(struct span message)
{
    struct span object = {0};
    return message.len && json_check(message, &object, &(struct error){0}) ? object
                                                                           : (struct span){0};
}

static bool is_setting(const char *name)
{
    static const char *others[] = {"id",      "tenant",   "context",     "op",
                                   "session", "deadline", "stream",      "replay_of",
                                   "from",    "files",    "dependencies"};
    return !strings_have((struct strings){.items = others, .count = ARRAY_LEN(others)}, name);
}

void open_request_keep(struct span message, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    out->max = message.len + KIB;
    json_open_object(out, NULL);
    for (struct json_members member = {.rest = object_of(message)}; json_next(&member);)
        if (is_setting(json_string(member.key, &arena).data))
            json_put_member(out, member.key, member.value);
    json_close_object(out);
}

static void put_newest(struct buf *out, const char *name, struct span newer, struct span older)
{
    struct span value = json_get_non_null(newer, name);
    json_put_raw(out, name, value.data ? value : json_get(older, name));
}

/* The fork's variables, and those of the stored that it does not name. */
static void put_env(struct buf *out, struct span newer, struct span older, struct arena *arena)
{
    if (!newer.data && !older.data)
        return;
    json_open_object(out, "env");
    for (struct json_members member = {.rest = older}; json_next(&member);)
        if (!json_get(newer, json_string(member.key, arena).data ?: "").data)
            json_put_member(out, member.key, member.value);
    for (struct json_members member = {.rest = newer}; json_next(&member);)
        json_put_member(out, member.key, member.value);
    json_close_object(out);
}

static bool fork_may_change(const char *name)
{
    static const char *names[] = {"idle_timeout_s", "limits", "network", "env"};
    return strings_have((struct strings){.items = names, .count = ARRAY_LEN(names)}, name);
}

void open_request_compose(const struct stored_open *stored, const struct job *step, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct span fork = object_of(stored->fork);
    out->max = stored->request.len + stored->fork.len + 8 * KIB;
    json_open_object(out, NULL);
    json_put_text(out, "op", op_name(OP_OPEN));
    json_put_text(out, "tenant", step->tenant);
    json_put_text(out, "session", step->session);
    put_newest(out, "idle_timeout_s", fork, stored->request);
    put_newest(out, "network", fork, stored->request);
    put_env(out, json_get(fork, "env"), json_get(stored->request, "env"), &arena);
    json_open_object(out, "limits");
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        put_newest(out, limit->name, json_get(fork, "limits"), json_get(stored->request, "limits"));
    json_close_object(out);
    for (struct json_members member = {.rest = stored->request}; json_next(&member);) {
        const char *name = json_string(member.key, &arena).data ?: "";
        if (is_setting(name) && !fork_may_change(name))
            json_put_member(out, member.key, member.value);
    }
    json_close_object(out);
}

void open_request_adopt(struct job *fork, const struct job *settings)
{
    struct job merged = *settings;
    merged.id = fork->id;
    merged.tenant = fork->tenant;
    merged.user_id = fork->user_id;
    merged.agent_id = fork->agent_id;
    merged.task = fork->task;
    merged.batch = fork->batch;
    merged.session = fork->session;
    merged.from = fork->from;
    merged.stream = fork->stream;
    merged.has_deadline = fork->has_deadline;
    merged.deadline_wall_ms = fork->deadline_wall_ms;
    merged.replay_of = fork->replay_of;
    memcpy(merged.fingerprint, fork->fingerprint, sizeof merged.fingerprint);
    merged.arena = fork->arena;
    *fork = merged;
}
