#include "session/notices.h"

#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "session/registry_state.h"

#define MAX_NAMES_BYTES (256 * KIB)

void session_notices_encode(struct session_registry *registry, const struct session *session,
                            uint32_t processes, struct buf *notes)
{
    HOLD(&registry->mutex);
    const struct session_notices *notices = &session->notices;
    notes->max = notices->restored.len + KIB;
    json_open_object(notes, NULL);
    json_put_text(notes, "worker", registry->host->owner.worker);
    json_put_int(notes, "processes", processes);
    if (notices->restored.len)
        json_put_raw(notes, "untold", buf_span(&notices->restored));
    json_put_bool(notes, "state_lost", notices->state_lost);
    json_close_object(notes);
}

static bool has_name(struct span names, struct span name)
{
    for (struct json_members it = {.rest = names}; json_next(&it);)
        if (it.value.len == name.len && memcmp(it.value.data, name.data, name.len) == 0)
            return true;
    return false;
}

static void put_names(struct buf *out, struct span names, struct span except)
{
    for (struct json_members it = {.rest = names}; json_next(&it);)
        if (out->len + it.value.len < MAX_NAMES_BYTES && !has_name(except, it.value))
            json_put_raw(out, NULL, it.value);
}

static int64_t count_of(struct span json)
{
    return (int64_t)MIN(MAX(json_number(json), 0), INT32_MAX);
}

void session_notices_set_restored(struct session_registry *registry, struct session *session,
                                  const struct restore_losses *losses)
{
    struct span notes = losses->notes;
    struct span untold = json_get(notes, "untold");
    struct buf restored = {.max = MAX_NAMES_BYTES + KIB};
    json_open_object(&restored, NULL);
    json_open_array(&restored, "not_kept");
    put_names(&restored, json_get(untold, "not_kept"), losses->not_kept);
    put_names(&restored, losses->not_kept, (struct span){0});
    json_close_array(&restored);
    json_put_int(&restored, "processes_ended",
                 count_of(json_get(notes, "processes")) + losses->inner_work +
                     count_of(json_get(untold, "processes_ended")));
    json_close_object(&restored);

    HOLD(&registry->mutex);
    session->notices.restored = restored;
    session->notices.woke_from = json_string(json_get(notes, "worker"), &session->arena).data;
    session->notices.state_lost =
        losses->lost_variables || span_is(json_get(notes, "state_lost"), "true");
    if (losses->previous_image)
        session->notices.previous_image =
            arena_copy(&session->arena, span_of(losses->previous_image));
    session->notices.serial = clock_us();
}

void session_notices_set_skipped(struct session_registry *registry, struct session *session,
                                 const char *why)
{
    HOLD(&registry->mutex);
    text_format(session->notices.skipped, sizeof session->notices.skipped, "%s", why ?: "");
    if (why)
        session->notices.serial = clock_us();
}

int64_t session_notices_put(struct session_registry *registry, const struct session *session,
                            struct result *result, struct arena *arena)
{
    HOLD(&registry->mutex);
    const struct session_notices *notices = &session->notices;
    if (notices->restored.len)
        result->restored = span_of(arena_copy(arena, buf_span(&notices->restored)));
    if (notices->woke_from)
        result->woke_from = arena_copy(arena, span_of(notices->woke_from));
    if (notices->previous_image)
        result->previous_image = arena_copy(arena, span_of(notices->previous_image));
    if (notices->state_lost)
        result->execution.state_lost = true;
    if (*notices->skipped)
        result->checkpoint_skipped = arena_copy(arena, span_of(notices->skipped));
    return notices->serial;
}

void session_notices_forget(struct session_registry *registry, struct session_key key,
                            int64_t serial)
{
    HOLD(&registry->mutex);
    struct session *session = registry_find(registry, key);
    if (!session || session->notices.serial != serial)
        return;
    buf_free(&session->notices.restored);
    session->notices = (struct session_notices){0};
}

void session_notices_keep_loss(struct session_registry *registry, struct session *session,
                               struct interpreter *interpreter, const struct result *result)
{
    if (!result->execution.state_lost)
        return;
    if (interpreter && !result->restored.len) {
        interpreter->has_untold_loss = true;
        return;
    }
    struct span loss = result->restored.len ? result->restored : span_of("{}");
    HOLD(&registry->mutex);
    buf_free(&session->loss_for_turn);
    session->loss_for_turn.max = loss.len;
    buf_add_span(&session->loss_for_turn, loss);
}

void session_notices_put_loss(struct session_registry *registry, struct session *session,
                              struct interpreter *interpreter, struct result *result,
                              struct arena *arena)
{
    if (interpreter->has_untold_loss)
        result->lost_earlier = span_of("{}");
    interpreter->has_untold_loss = false;
    HOLD(&registry->mutex);
    /* Steps that share a wake each get `restored`. */
    if (session->loss_for_turn.len && !result->restored.len)
        result->lost_earlier = span_of(arena_copy(arena, buf_span(&session->loss_for_turn)));
    buf_free(&session->loss_for_turn);
}

void session_notices_keep_not_kept(struct session_registry *registry, struct session *session,
                                   struct span not_kept)
{
    HOLD(&registry->mutex);
    buf_free(&session->loss_for_turn);
    session->loss_for_turn.max = not_kept.len + KIB;
    json_open_object(&session->loss_for_turn, NULL);
    json_put_raw(&session->loss_for_turn, "not_kept", not_kept);
    json_close_object(&session->loss_for_turn);
}
