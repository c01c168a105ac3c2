#include "session/saved_interpreters.h"

#include "common/json_write.h"
#include "guest/save_frames.h"
#include "job/field_reader.h"
#include "job/job.h"

void saved_interpreters_put(struct buf *out, const char *name, struct saved_interpreters saved)
{
    json_open_array(out, name);
    for (size_t i = 0; i < saved.count; i++) {
        const struct saved_interpreter *each = &saved.items[i];
        json_open_object(out, NULL);
        json_put_text(out, "name", each->name);
        json_put_text(out, "language", each->language);
        json_put_text(out, "cwd", each->cwd);
        json_put_int(out, "turns", (int64_t)each->turns);
        json_put_int(out, "kernel_turns", (int64_t)each->kernel_turns);
        json_put_int(out, "state_bytes", (int64_t)each->state_bytes);
        json_put_bool(out, "is_lost", each->is_lost);
        json_close_object(out);
    }
    json_close_array(out);
}

static bool read_count(const struct field_reader *in, struct span object, const char *name,
                       uint64_t *count)
{
    return field_whole_number(in, json_get(object, name), 0, MAX_FILE_OFFSET, count);
}

static bool read_one(const struct field_reader *in, struct span object,
                     struct saved_interpreter *out)
{
    out->name = json_string(json_get(object, "name"), in->arena).data;
    out->language = json_string(json_get(object, "language"), in->arena).data;
    out->cwd = json_string(json_get(object, "cwd"), in->arena).data;
    out->is_lost = span_is(json_get(object, "is_lost"), "true");
    return out->name && out->language && read_count(in, object, "turns", &out->turns) &&
           read_count(in, object, "kernel_turns", &out->kernel_turns) &&
           read_count(in, object, "state_bytes", &out->state_bytes);
}

bool saved_interpreters_read(struct span array, struct saved_interpreters *saved,
                             struct arena *arena, struct error *err)
{
    struct field_reader in = {.arena = arena, .err = err};
    size_t count = 0;
    bool ok = field_count(&in, array, JSON_ARRAY, MAX_KERNELS, &count) && count > 0;
    *saved = (struct saved_interpreters){
        .items = arena_alloc(arena, MAX_KERNELS * sizeof *saved->items)};
    for (struct json_members member = {.rest = array}; ok && json_next(&member);)
        ok = read_one(&in, member.value, &saved->items[saved->count++]);
    return ok || error_set(err, ERR_INVALID, "its list of interpreters is damaged");
}
