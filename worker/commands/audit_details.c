/* Everything in a run may be a stranger's text, so all of it is escaped. */
#include "commands/audit_details.h"

#include <stdio.h>
#include <string.h>

#include "common/json.h"
#include "common/utf8.h"
#include "job/result_view.h"

enum { LABEL_WIDTH = 16, MAX_VALUE_BYTES = 4000, PIECE_BYTES = 4096 };

/* Tabs stay, as code is hard to read without them; other control characters are escaped. */
static void print_escaped(struct span text)
{
    while (text.len) {
        AUTO_BUF struct buf shown = {.max = 4 * (size_t)PIECE_BYTES};
        struct span piece = utf8_head(text, PIECE_BYTES);
        const char *tab = memchr(piece.data, '\t', piece.len);
        if (tab)
            piece.len = (size_t)(tab - piece.data);
        utf8_add_escaped(&shown, piece);
        printf("%s%s", buf_text(&shown), tab ? "\t" : "");
        size_t taken = tab ? piece.len + 1 : piece.len;
        text = (struct span){text.data + taken, text.len - taken};
    }
}

static void print_field(struct span label, struct span value)
{
    struct span head = utf8_head(value, MAX_VALUE_BYTES);
    printf("  ");
    print_escaped(label);
    printf("%*s ", label.len < LABEL_WIDTH ? (int)(LABEL_WIDTH - label.len) : 0, "");
    print_escaped(head);
    puts(head.len < value.len ? "... (--json has all of it)" : "");
}

static void print_block(const char *title, struct span text)
{
    if (text.len)
        printf("%s\n", title);
    while (text.len) {
        const char *end = memchr(text.data, '\n', text.len);
        size_t len = end ? (size_t)(end - text.data) : text.len;
        if (len)
            fputs("  ", stdout);
        print_escaped((struct span){text.data, len});
        putchar('\n');
        if (end)
            len++;
        text = (struct span){text.data + len, text.len - len};
    }
}

static void print_value(struct span label, struct span value)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf compact = {.max = value.len};
    if (json_type_of(value) == JSON_STRING)
        buf_add_span(&compact, json_string(value, &arena));
    else
        json_add_compact(&compact, value);
    print_field(label, buf_span(&compact));
}

/* A file, a finding or a case, without a file's content. */
static void print_item(struct span label, struct span item)
{
    AUTO_BUF struct buf line = {.max = 2 * item.len};
    for (struct json_members it = {.rest = item}; json_next(&it) && it.key.data;) {
        if (span_is(it.key, "\"content_base64\""))
            continue;
        buf_add_text(&line, line.len ? " " : "");
        buf_add(&line, it.key.data + 1, it.key.len - 2);
        buf_add_text(&line, "=");
        json_add_compact(&line, it.value);
    }
    print_field(label, line.len ? buf_span(&line) : item);
}

static bool is_among(struct span name, const char *const *names)
{
    while (*names && !span_is(name, *names))
        names++;
    return *names;
}

/* Whatever it has is shown, so that a new field needs no change here. */
static void print_members(const char *title, struct span object, const char *const *shown_apart)
{
    static const char *const lists[] = {"files", "findings", "cases", "tests", "signals", NULL};
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members it = {.rest = object}; json_next(&it);) {
        struct span name = json_string(it.key, &arena);
        if (is_among(name, shown_apart) || span_is(it.value, "[]") || span_is(it.value, "null"))
            continue;
        if (title)
            puts(title);
        title = NULL;
        if (json_type_of(it.value) == JSON_ARRAY && is_among(name, lists))
            for (struct json_members item = {.rest = it.value}; json_next(&item);)
                print_item(name, item.value);
        else
            print_value(name, it.value);
    }
}

static void print_live_input(struct span input)
{
    static const char *const shown_apart[] = {"stdin", NULL};
    AUTO_ARENA struct arena arena = {0};
    print_members("Live input", input, shown_apart);
    print_block("Live standard input", json_string(json_get(input, "stdin"), &arena));
}

static void print_content(const struct record *record)
{
    static const char *const of_job[] = {"id", "language", "code", "command", "stdin", NULL};
    static const char *const of_result[] = {"id",    "status", "exit_code", "usage",      "worker",
                                            "image", "stdout", "stderr",    "live_input", NULL};
    AUTO_ARENA struct arena arena = {0};
    struct span job = record_object(record, RECORD_JOB);
    struct result_view result = result_view_decode(record_object(record, RECORD_RESULT), &arena);
    if (!job.data)
        print_block("Message", record->fields[RECORD_JOB]);
    print_members("Job", job, of_job);
    print_block("Code", json_string(json_get(job, "code"), &arena));
    print_block("Command", json_string(json_get(job, "command"), &arena));
    print_block("Standard input", json_string(json_get(job, "stdin"), &arena));
    print_live_input(json_get(result.json, "live_input"));
    print_members("Result", result.json, of_result);
    print_block("Standard output", result_view_text(&result, STREAM_STDOUT, &arena));
    print_block("Standard error", result_view_text(&result, STREAM_STDERR, &arena));
}

void audit_print_details(const struct record *record)
{
    printf("Run %s\n", record->fields[RECORD_RUN].data);
    for (enum record_field field = RECORD_ID; field < RECORD_CODE_PREVIEW; field++)
        if (record->fields[field].data)
            print_field(span_of(record_field_name(field)), record->fields[field]);
    if (record->fields[RECORD_ERASED_AT].data)
        puts("Its job and result were erased.");
    else
        print_content(record);
}
