#include "session/checkpoint_description.h"

#include "common/json_write.h"
#include "job/field_reader.h"
#include "job/job.h"

void description_encode(const struct checkpoint_description *description, struct buf *out)
{
    out->max = description->request.len + description->notes.len + 2 * MIB;
    json_open_object(out, NULL);
    json_put_raw(out, "request", description->request);
    json_put_raw(out, "resolved", description->resolved);
    json_put_raw(out, "notes", description->notes);
    json_put_texts(out, "named_packages", description->named_packages);
    json_put_texts(out, "optional_packages", description->optional_packages);
    json_put_texts(out, "other_packages", description->other_packages);
    json_put_texts(out, "modules", description->modules);
    json_put_texts(out, "held_secrets", description->held_secrets);
    json_put_text(out, "image", description->image_id);
    json_put_text(out, "image_fingerprint", description->image_fingerprint);
    json_put_text(out, "version", description->version);
    json_put_text(out, "fingerprint", description->fingerprint);
    json_put_text(out, "user_id", description->user_id);
    json_put_text(out, "agent_id", description->agent_id);
    json_put_span(out, "turns", description->turns);
    saved_interpreters_put(out, "interpreters", description->interpreters);
    json_put_int(out, "replayed_run", description->replayed_run);
    json_put_int(out, "inner_work", description->inner_work);
    json_put_bool(out, "needs_inspection", description->needs_inspection);
    json_put_bool(out, "lost_variables", description->lost_variables);
    json_close_object(out);
}

static bool read_lists(const struct field_reader *in, struct span object,
                       struct checkpoint_description *out)
{
    return field_texts(in, json_get_non_null(object, "named_packages"), &out->named_packages) &&
           field_texts(in, json_get_non_null(object, "optional_packages"),
                       &out->optional_packages) &&
           field_texts(in, json_get_non_null(object, "other_packages"), &out->other_packages) &&
           field_texts(in, json_get_non_null(object, "modules"), &out->modules) &&
           field_texts(in, json_get_non_null(object, "held_secrets"), &out->held_secrets);
}

bool description_decode(struct span text, struct checkpoint_description *description,
                        struct arena *arena, struct error *err)
{
    struct field_reader in = {.arena = arena, .err = err};
    struct span object = {0};
    uint64_t replayed_run = 0;
    uint64_t inner_work = 0;
    if (!json_check(text, &object, err) || json_type_of(object) != JSON_OBJECT)
        return error_set(err, ERR_INVALID, "its description is no JSON object");
    *description = (struct checkpoint_description){
        .request = json_get(object, "request"),
        .resolved = json_get_non_null(object, "resolved"),
        .notes = json_get_non_null(object, "notes"),
        .image_id = json_string(json_get(object, "image"), arena).data,
        .image_fingerprint = json_string(json_get(object, "image_fingerprint"), arena).data,
        .version = json_string(json_get(object, "version"), arena).data,
        .fingerprint = json_string(json_get(object, "fingerprint"), arena).data,
        .user_id = json_string(json_get(object, "user_id"), arena).data,
        .agent_id = json_string(json_get(object, "agent_id"), arena).data,
        .turns = json_string(json_get(object, "turns"), arena),
        .needs_inspection = !span_is(json_get(object, "needs_inspection"), "false"),
        .lost_variables = span_is(json_get(object, "lost_variables"), "true"),
    };
    if (json_type_of(description->request) != JSON_OBJECT || !description->image_id ||
        !description->image_fingerprint || !description->version || !description->fingerprint ||
        !read_lists(&in, object, description) ||
        !field_whole_number(&in, json_get(object, "inner_work"), 0, UINT32_MAX, &inner_work) ||
        !field_whole_number(&in, json_get(object, "replayed_run"), 0, MAX_FILE_OFFSET,
                            &replayed_run))
        return error_set(err, ERR_INVALID, "its description lacks a part");
    description->replayed_run = (int64_t)replayed_run;
    description->inner_work = (uint32_t)inner_work;
    return saved_interpreters_read(json_get(object, "interpreters"), &description->interpreters,
                                   arena, err);
}
