#include "policy/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/json_write.h"

enum { MAX_FINDINGS = 100 };

static const char *fact_member(struct facts *facts, const char *name)
{
    return json_string(json_get(facts->members.value, name), &facts->arena).data ?: "";
}

bool facts_next(struct facts *facts)
{
    arena_free(&facts->arena);
    if (!json_next(&facts->members))
        return false;
    facts->kind = fact_member(facts, "kind");
    facts->name = fact_member(facts, "name");
    const char *file = fact_member(facts, "file");
    double line = json_number(json_get(facts->members.value, "line"));
    /* A turn's code has no name, so a session's main.py is a file like any other. */
    bool is_program = facts->job->op != OP_TURN && strcmp(file, facts->job->language->file) == 0;
    facts->location = (struct source_location){
        .file = *file && !is_program ? file : NULL,
        .line = line >= 1 && line <= INT32_MAX ? (int64_t)line : 0,
    };
    return true;
}

bool fact_is(const struct facts *facts, const char *kind)
{
    return strcmp(facts->kind, kind) == 0;
}

void findings_add(struct findings *findings, const char *rule, struct source_location location,
                  const char *format, ...)
{
    struct buf *out = &findings->json;
    if (findings->count++ >= MAX_FINDINGS)
        return;
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (!findings->violation)
        text_format(findings->first_violation, sizeof findings->first_violation, "%s", message);

    AUTO_BUF struct buf one = {.max = 16 * KIB};
    json_open_object(&one, NULL);
    json_put_text(&one, "rule", rule);
    if (location.line)
        json_put_int(&one, "line", location.line);
    else
        json_put_raw(&one, "line", (struct span){0});
    if (location.file)
        json_put_text(&one, "file", location.file);
    json_put_text(&one, "message", message);
    json_close_object(&one);

    size_t len = out->len;
    out->max = 128 * KIB;
    if (one.overflowed || !buf_printf(out, "%s%s]", len ? "" : "[", buf_text(&one)))
        return;
    if (len)
        out->data[len - 1] = ','; /* It was the array's closing bracket. */
}

void findings_add_all(struct findings *findings, const struct findings *others, const char *folder,
                      const struct job *program)
{
    findings->raises_alert |= others->raises_alert;
    struct facts each = {.job = program, .members.rest = buf_span(&others->json)};
    while (others->json.len && facts_next(&each)) {
        char file[2 * KIB];
        text_format(file, sizeof file, "%s/%s", folder,
                    each.location.file ?: program->language->file);
        findings_add(findings, fact_member(&each, "rule"),
                     (struct source_location){.file = file, .line = each.location.line}, "%s",
                     fact_member(&each, "message"));
    }
}

void findings_free(struct findings *findings)
{
    buf_free(&findings->json);
    *findings = (struct findings){0};
}
