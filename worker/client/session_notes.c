#include "client/session_notes.h"

#include "common/json.h"
#include "common/utf8.h"

enum { MOST_NAMES = 20, NAME_BYTES = 80 };

static void add_names(struct buf *notes, const char *before, struct span names)
{
    AUTO_ARENA struct arena arena = {0};
    size_t count = 0;
    for (struct json_members it = {.rest = names}; json_next(&it); count++) {
        if (count >= MOST_NAMES)
            continue;
        buf_add_text(notes, count ? ", " : before);
        buf_add_span(notes, utf8_head(json_string(it.value, &arena), NAME_BYTES));
    }
    if (count > MOST_NAMES)
        buf_printf(notes, " and %zu more", count - MOST_NAMES);
}

void session_notes_add(struct buf *notes, const struct result_view *result)
{
    if (result->restored_json.data) {
        double processes = json_number(json_get(result->restored_json, "processes_ended"));
        buf_add_text(notes, "the session was restored from its checkpoint");
        if (processes > 0)
            buf_printf(notes, "; %.0f background process%s ended", processes,
                       processes > 1 ? "es" : "");
        add_names(notes, "; these are gone: ", json_get(result->restored_json, "not_kept"));
        buf_add_text(notes, "\n");
    }
    if (json_count(result->not_kept_json)) {
        add_names(notes, "not kept: ", result->not_kept_json);
        buf_add_text(notes, "\n");
    }
    if (result->previous_image)
        buf_printf(notes,
                   "the session's image %s is gone, so it runs on a newer one of that name\n",
                   result->previous_image);
    if (result->checkpoint_skipped)
        buf_printf(notes, "the session would not outlive its worker: %s\n",
                   result->checkpoint_skipped);
}

bool session_notes_interpreter_restarted(const struct result_view *result)
{
    bool was_stopped =
        result->has_exit_code && result->status != STATUS_OK && result->status != STATUS_ERROR;
    return result->state_lost &&
           (was_stopped || json_count(json_get(result->restored_json, "not_kept")) == 0);
}
