/* `sandq cancel` cancels jobs by their ids, and says what became of each. */
#include "client/cancel.h"

#include <stdio.h>
#include <string.h>

#include "commands/command.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "job/job.h"
#include "job/status.h"

enum { EXIT_TOO_LATE = 3 };

static const char about[] =
    "Cancels jobs: one that is running is stopped, and one that is queued will not start. Each\n"
    "sender gets a `cancelled` result. It needs the database, and no worker need be running.\n"
    "An unknown id cannot be told from a queued one, so it stays cancelled for 30 days.\n"
    "The exit code is 3 if a job had already finished, and 1 if the database failed.\n";

static const struct command_help help = {
    .usage = "cancel ID... [FLAGS]",
    .about = about,
    .examples = "  sandq cancel report-17\n"
                "  sandq cancel --tenant acme --json job-1 job-2\n",
};

static bool came_too_late(const struct cancellation *cancellation)
{
    return cancellation->state == CANCEL_FINISHED &&
           strcmp(cancellation->status, status_name(STATUS_CANCELLED)) != 0;
}

static void describe(struct buf *line, const struct cancellation *cancellation)
{
    utf8_add_escaped(line, span_of(cancellation->request.id));
    if (cancellation->state == CANCEL_NOT_STARTED)
        buf_add_text(line, ": cancelled; it is queued or unknown, and will not start");
    else if (cancellation->state == CANCEL_RUNNING)
        buf_add_text(line, ": cancelled; it is running, and its worker will stop it");
    else if (came_too_late(cancellation))
        buf_printf(line, ": too late; it has finished, with the status %s", cancellation->status);
    else
        buf_add_text(line, ": already cancelled");
}

static void describe_as_json(struct buf *line, const struct cancellation *cancellation)
{
    static const char *const states[] = {
        [CANCEL_NOT_STARTED] = "not_started",
        [CANCEL_RUNNING] = "running",
        [CANCEL_FINISHED] = "finished",
    };
    json_open_object(line, NULL);
    json_put_text(line, "id", cancellation->request.id);
    json_put_bool(line, "cancelled", !came_too_late(cancellation));
    json_put_text(line, "state", states[cancellation->state]);
    if (cancellation->state == CANCEL_FINISHED)
        json_put_text(line, "status", cancellation->status);
    json_close_object(line);
}

static int cancel(struct invocation *call, const char *tenant, bool as_json)
{
    size_t count = call->operands.count;
    struct cancellation *cancellations = arena_alloc(&call->arena, count * sizeof *cancellations);
    for (size_t i = 0; i < count; i++)
        cancellations[i].request =
            (struct cancel_request){.tenant = tenant, .id = call->operands.items[i]};
    struct error err = {0};
    bool recorded = cancel_jobs(&call->config, cancellations, count, &err);
    int exit_code = 0;
    for (size_t i = 0; i < count && cancellations[i].state != CANCEL_FAILED; i++) {
        AUTO_BUF struct buf line = {.max = 4 * KIB};
        if (as_json) {
            describe_as_json(&line, &cancellations[i]);
            print_json_line(buf_span(&line));
        } else {
            describe(&line, &cancellations[i]);
            puts(buf_text(&line));
        }
        if (came_too_late(&cancellations[i]))
            exit_code = EXIT_TOO_LATE;
    }
    if (!recorded)
        return fail(&err);
    return end_output(exit_code);
}

static bool is_name(const char *text)
{
    return *text && strlen(text) <= MAX_ID_BYTES && utf8_is_text(span_of(text));
}

static int run(int argc, char **argv)
{
    const char *tenant = DEFAULT_TENANT;
    bool as_json = false;
    const struct flag flags[] = {
        {"tenant", 0, "NAME", "whose jobs they are (default: default)", .text = &tenant},
        {"json", 0, NULL, "print a JSON line for each id", .on = &as_json},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (call.operands.count == 0)
        return fail_usage(argv[0], "name a job's id; `sandq audit list --status running` has some");
    if (!is_name(tenant))
        return fail_usage(argv[0], "--tenant must be 1 to %d bytes of UTF-8", MAX_ID_BYTES);
    for (size_t i = 0; i < call.operands.count; i++)
        if (!is_name(call.operands.items[i]))
            return fail_usage(argv[0], "an id is 1 to %d bytes of UTF-8, and \"%.40s\" is not",
                              MAX_ID_BYTES, call.operands.items[i]);
    return cancel(&call, tenant, as_json);
}

const struct command cancel_command = {
    .name = "cancel",
    .summary = "cancel queued or running jobs",
    .run = run,
};
