#include "pipeline/replay_pins.h"

#include "db/audit_read.h"
#include "db/audit_sessions.h"
#include "job/field_reader.h"
#include "session/installs.h"

static struct strings list_versions(const struct record *record, struct arena *arena)
{
    static const char *const lists[] = {"resolved", "others"};
    struct field_reader in = {.arena = arena, .err = &(struct error){0}};
    struct span dependencies = json_get(record_object(record, RECORD_RESULT), "dependencies");
    struct strings all = {0};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        struct strings exact = {0};
        if (field_texts(&in, json_get(dependencies, lists[i]), &exact))
            arena_append_copies(arena, &all, exact);
    }
    return all;
}

/* What a process installs is in the result of some later step, so this looks ahead. */
bool replay_pin_installs(const struct attempt *attempt, struct session *session,
                         struct outcome *outcome)
{
    const struct original_run *original = &attempt->delivery->original;
    if (!session || !session->installs || !original->run ||
        original->run <= session_installs_pinned_until(session->installs))
        return true;
    int64_t run = 0;
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record = {0};
    if (!audit_find_next_install(attempt->db, original->session_run, original->run, &run,
                                 outcome->err) ||
        (run && !record_read_from_pool(attempt->db, run, &rows, &record, outcome->err)))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    AUTO_ARENA struct arena arena = {0};
    session_installs_pin(session->installs, list_versions(&record, &arena), run ?: INT64_MAX);
    return true;
}
