#include "policy/facts.h"

#include <string.h>

static const char *text_of(struct facts *facts, const char *name)
{
    return json_string(json_get(facts->members.value, name), &facts->arena).data ?: "";
}

bool facts_next(struct facts *facts)
{
    arena_free(&facts->arena);
    if (!json_next(&facts->members))
        return false;
    facts->kind = text_of(facts, "kind");
    facts->name = text_of(facts, "name");
    const char *file = text_of(facts, "file");
    double line = json_number(json_get(facts->members.value, "line"));
    facts->place = (struct place_in_source){
        *file && strcmp(file, facts->job->language->file) != 0 ? file : NULL,
        line >= 1 && line <= INT32_MAX ? (int64_t)line : 0,
    };
    return true;
}

bool fact_is(const struct facts *facts, const char *kind)
{
    return strcmp(facts->kind, kind) == 0;
}
