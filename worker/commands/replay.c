/* `sandq replay` chooses the runs for replay/replay.h, and prints how each came out. */
#include "replay/replay.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "commands/audit_selection.h"
#include "commands/interrupts.h"
#include "commands/replay_changes.h"
#include "common/json.h"
#include "common/text_table.h"
#include "common/thread.h"
#include "common/utf8.h"

enum { DEFAULT_IN_FLIGHT = 32, MAX_IN_FLIGHT = 1024 };
enum { EXIT_DIFFERENT = 1, EXIT_NOT_COMPARED = 2 };

static const char about[] =
    "Runs audited jobs again, on the image, limits and package versions that they had, and says\n"
    "for each whether its result is the same, is different, or was skipped. A session is replayed\n"
    "whole. The exit code is 1 if any differ, and 2 if none was compared or the replay failed.\n"
    "With another limit, --compare or --checker, it judges the jobs again, and lists those whose\n"
    "verdict or score has changed.\n";

static const struct command_help help = {
    .usage = "replay [FLAGS]",
    .about = about,
    .examples =
        "  sandq replay --id report-17\n"
        "  sandq replay --since 7d --language python --image python=python:3.14-slim\n"
        "  sandq replay --batch homework-3 --verdict time_limit --timeout-ms 2000\n"
        "  sandq replay --agent grader --limit 1000 --json | jq 'select(.verdict != \"same\")'\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

struct replay_tally {
    bool json, judges_again;
    struct text_table *changed; /* Begun at the first verdict that changes. */
    size_t outcomes[REPLAY_OUTCOME_COUNT];
};

static void print_string(const char *before, struct span value, const char *after)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf shown = {.max = 4 * value.len};
    utf8_add_escaped(&shown, json_string(value, &arena));
    printf("%s%s%s", before, buf_text(&shown), after);
}

/* A diff is escaped already. */
static void print_differences(struct span line)
{
    AUTO_ARENA struct arena arena = {0};
    size_t unlisted = (size_t)json_number(json_get(line, "difference_count"));
    for (struct json_members it = {.rest = json_get(line, "differences")}; json_next(&it);) {
        print_string("  ", json_get(it.value, "field"), "\n");
        for (const char *at = json_string(json_get(it.value, "diff"), &arena).data; *at;) {
            int len = (int)strcspn(at, "\n");
            printf("    %.*s\n", len, at);
            at += len;
            if (*at == '\n')
                at++;
        }
        unlisted--;
    }
    if (unlisted)
        printf("  and %zu more\n", unlisted);
}

static void print_for_people(enum replay_outcome outcome, struct span line)
{
    static const char *const labels[REPLAY_OUTCOME_COUNT] = {
        [REPLAY_SAME] = "same       ",
        [REPLAY_DIFFERENT] = "different  ",
        [REPLAY_SKIPPED] = "skipped    ",
    };
    print_string(labels[outcome], json_get(line, "id"), "");
    printf(" (run %.0f)", json_number(json_get(line, "run")));
    if (outcome == REPLAY_SKIPPED)
        print_string(": ", json_get(line, "message"), "");
    putchar('\n');
    print_differences(line);
    if (json_get(line, "note").data)
        print_string("  note: ", json_get(line, "note"), "\n");
}

static void add_change(struct replay_tally *tally, struct span line)
{
    static const char *const names[] = {"user_id", "task", "id"};
    static const struct text_table_column columns[] = {
        {.title = "USER", .max_width = 96}, {.title = "TASK", .max_width = 32},
        {.title = "ID", .max_width = 64},   {.title = "OLD VERDICT"},
        {.title = "SCORE", .right = true},  {.title = "NEW VERDICT"},
        {.title = "SCORE", .right = true},
    };
    AUTO_ARENA struct arena arena = {0};
    const struct span grades[] = {json_get(line, "before"), json_get(line, "after")};
    if (!tally->changed)
        tally->changed = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        text_table_add_span(tally->changed, json_string(json_get(line, names[i]), &arena));
    for (size_t i = 0; i < ARRAY_LEN(grades); i++) {
        text_table_add_text(tally->changed,
                            json_string(json_get(grades[i], "verdict"), &arena).data
                                ?: json_string(json_get(grades[i], "status"), &arena).data);
        text_table_add_span(tally->changed, json_get_non_null(grades[i], "score"));
    }
}

static bool report(void *context, enum replay_outcome outcome, struct span line, struct error *err)
{
    struct replay_tally *tally = context;
    tally->outcomes[outcome]++;
    if (tally->json)
        print_json_line(line);
    else if (!tally->judges_again || outcome == REPLAY_SKIPPED)
        print_for_people(outcome, line);
    else if (outcome == REPLAY_DIFFERENT)
        add_change(tally, line);
    return finish_output(err);
}

static bool read_image(struct audit_selection *selection, const char *text,
                       struct image_choice *choice, struct error *err)
{
    const char *equals = strchr(text, '=');
    choice->image = equals ? equals + 1 : text;
    if (!*choice->image)
        return error_set(err, ERR_INVALID, "give IMAGE or LANGUAGE=IMAGE");
    if (!equals)
        return true;
    choice->language =
        arena_copy(&selection->call.arena, (struct span){text, (size_t)(equals - text)});
    return audit_selection_resolve_language(selection, &choice->language, err);
}

static bool read_images(struct audit_selection *selection, struct strings texts,
                        struct replay_options *options, struct error *err)
{
    struct image_choice *choices =
        arena_alloc(&selection->call.arena, texts.count * sizeof *choices);
    for (size_t i = 0; i < texts.count; i++) {
        if (!read_image(selection, texts.items[i], &choices[i], err))
            return error_wrap(err, "--image %s", texts.items[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(choices[earlier].language ?: "", choices[i].language ?: "") == 0)
                return error_set(err, ERR_INVALID, "--image names two images for %s; give one",
                                 choices[i].language ?: "every language");
    }
    options->images = choices;
    options->image_count = texts.count;
    return true;
}

static int print_summary(const struct replay_tally *tally, bool complete)
{
    const size_t *outcomes = tally->outcomes;
    bool compared = outcomes[REPLAY_SAME] || outcomes[REPLAY_DIFFERENT];
    if (compared || outcomes[REPLAY_SKIPPED])
        fprintf(tally->json ? stderr : stdout, "%zu same, %zu different, %zu skipped%s\n",
                outcomes[REPLAY_SAME], outcomes[REPLAY_DIFFERENT], outcomes[REPLAY_SKIPPED],
                complete ? "" : ", before the replay was stopped");
    else if (complete)
        print_note("no run matches, so nothing was compared");
    if (outcomes[REPLAY_DIFFERENT])
        return EXIT_DIFFERENT;
    return compared && complete ? 0 : EXIT_NOT_COMPARED;
}

static int replay(struct audit_selection *selection, struct strings images,
                  struct replay_options options)
{
    struct replay_tally tally = {
        .json = selection->json,
        .judges_again = replay_changes_any(&options.changes),
    };
    selection->reads_scoring = tally.judges_again;
    struct error err = {0};
    bool ok =
        audit_selection_connect(selection, &err) && read_images(selection, images, &options, &err);
    AUTO_FD int interrupts = interrupts_catch();
    options.interrupt_fd = interrupts;
    options.report = report;
    options.context = &tally;
    if (ok)
        ok = replay_runs(&selection->call.config, selection->db, &options, &err);
    if (tally.changed)
        text_table_end(tally.changed);
    if (!ok)
        print_note("%s", err.message);
    bool interrupted = fd_wait_readable(interrupts, 0);
    int exit_code = print_summary(&tally, ok && !interrupted);
    return interrupted ? 128 + SIGINT : exit_code;
}

static int run(int argc, char **argv)
{
    AUTO_AUDIT_SELECTION struct audit_selection selection = {0};
    struct replay_options options = {.filter = &selection.filter};
    struct strings images = {0};
    const char *in_flight_text = NULL;
    bool with_replays = false;
    struct replay_change_flags changes = {0};
    const struct flag flags[] = {
        {"limit", 'n', "N", "only the latest N", .text = &selection.limit_text},
        {"image", 0, "[LANG=]IMAGE", "use this image, not the recorded one", .texts = &images},
        {"side-effects", 0, NULL, "also run jobs that had network, secrets or writable volumes",
         .on = &options.side_effects},
        {"replays", 0, NULL, "also choose runs that were themselves replays", .on = &with_replays},
        {"in-flight", 0, "N", "jobs to have out at once (default: 32)", .text = &in_flight_text},
        REPLAY_CHANGE_FLAGS(changes),
        {0},
    };
    if (!audit_selection_begin(&selection, argc, argv, &help, flags))
        return selection.call.exit_code;
    struct error err = {0};
    int64_t in_flight = DEFAULT_IN_FLIGHT;
    if (in_flight_text &&
        !parse_count("in-flight", in_flight_text, 1, MAX_IN_FLIGHT, &in_flight, &err))
        return fail_usage(argv[0], "%s", err.message);
    if (!replay_changes_read(&changes, &selection.call, &options.changes, &err))
        return fail_usage(argv[0], "%s", err.message);

    const struct strings *values = selection.filter.values;
    bool by_name = values[FILTER_RUN].count || values[FILTER_ID].count;
    selection.filter.without_replays = !with_replays && !by_name;
    options.limit = selection.limit;
    options.in_flight = (size_t)in_flight;
    return replay(&selection, images, options);
}

const struct command replay_command = {
    .name = "replay",
    .summary = "run audited jobs again, and compare results",
    .run = run,
};
