/* `sandq status` shows the workers and the queues' depths. */
#include <inttypes.h>
#include <stdio.h>

#include "broker/topology.h"
#include "commands/command.h"
#include "common/json_write.h"
#include "common/text_table.h"
#include "db/reports.h"

/* Workers report once a second. */
enum { NOTABLE_SILENCE_S = 5 };

static const char about[] =
    "Shows the living workers with their slots, the sessions, and what waits in each queue.\n"
    "If the database or the broker does not answer, it shows the other's part and exits with 1.\n";

static const struct command_help help = {
    .usage = "status [FLAGS]",
    .about = about,
    .examples = "  sandq status\n"
                "  sandq status --json | jq .queues.jobs.waiting\n",
    .no_operands = true,
    .operand_advice = "for one job, use `sandq audit show`",
};

struct deployment_status {
    bool has_workers, has_queues;
    struct worker_list workers;
    int64_t slots, busy_slots;
    struct session_states sessions;
    struct queue_depths depths;
};

static void read_workers(struct invocation *call, struct deployment_status *status)
{
    struct error err = {0};
    struct db *db = db_connect(call->config.database.url, &err);
    status->has_workers =
        db &&
        worker_list_read(db, call->config.queue.prefix, &status->workers, &call->arena, &err) &&
        session_states_count(db, &status->sessions, &err);
    db_close(db);
    if (!status->has_workers)
        print_note("%s", err.message);
    for (size_t i = 0; i < status->workers.count; i++) {
        status->slots += status->workers.entries[i].slots;
        status->busy_slots += status->workers.entries[i].busy_slots;
    }
}

static void read_queues(const struct config *config, struct deployment_status *status)
{
    struct error err = {0};
    status->has_queues = topology_read_depths(config, "sandq status", &status->depths, &err);
    if (!status->has_queues)
        print_note("%s", err.message);
}

static void add_duration(struct text_table *table, int64_t seconds)
{
    int64_t minutes = seconds / 60;
    int64_t hours = minutes / 60;
    if (hours >= 24)
        text_table_add_format(table, "%" PRId64 "d %" PRId64 "h", hours / 24, hours % 24);
    else if (hours)
        text_table_add_format(table, "%" PRId64 "h %" PRId64 "m", hours, minutes % 60);
    else
        text_table_add_format(table, "%" PRId64 "m %" PRId64 "s", minutes, seconds % 60);
}

static void print_workers(const struct deployment_status *status)
{
    static const struct text_table_column columns[] = {
        {.title = "WORKER"},
        {.title = "STATE"},
        {.title = "BUSY", .right = true},
        {.title = "SLOTS", .right = true},
        {.title = "CONTAINERS", .right = true},
        {.title = "UP", .right = true},
        {.title = "VERSION"},
    };
    const struct worker_list *workers = &status->workers;
    if (workers->count == 0) {
        puts("No worker is running; start one with `sandq worker`.");
        return;
    }
    struct text_table *table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (const struct listed_worker *it = workers->entries; it < workers->entries + workers->count;
         it++) {
        text_table_add_text(table, it->name);
        if (it->silent_s >= NOTABLE_SILENCE_S)
            text_table_add_format(table, "silent for %" PRId64 " s", it->silent_s);
        else
            text_table_add_text(table, it->state);
        text_table_add_format(table, "%" PRId64, it->busy_slots);
        text_table_add_format(table, "%" PRId64, it->slots);
        text_table_add_format(table, "%" PRId64, it->containers);
        add_duration(table, it->uptime_s);
        text_table_add_text(table, it->version);
    }
    text_table_end(table);
    printf("%zu worker%s, %" PRId64 " of %" PRId64 " slots busy\n", workers->count,
           workers->count == 1 ? "" : "s", status->busy_slots, status->slots);
}

static void print_queues(const struct config *config, const struct deployment_status *status)
{
    static const struct text_table_column columns[] = {{.title = "QUEUE"},
                                                       {.title = "WAITING", .right = true},
                                                       {.title = "CONSUMERS", .right = true}};
    struct text_table *table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (enum destination queue = QUEUE_JOBS; queue < QUEUE_OVERFLOW; queue++) {
        text_table_add_text(table, topology_name(config, queue).text);
        text_table_add_format(table, "%" PRIu32, status->depths.of[queue].messages);
        text_table_add_format(table, "%" PRIu32, status->depths.of[queue].consumers);
    }
    text_table_end(table);
    if (status->depths.overflow)
        printf("%s includes %" PRIu32 " in its overflow queues\n",
               topology_name(config, QUEUE_JOBS).text, status->depths.overflow);
}

static void print_tables(const struct config *config, const struct deployment_status *status)
{
    if (status->has_workers)
        print_workers(status);
    if (status->sessions.open || status->sessions.paused)
        printf("sessions: %" PRId64 " open, %" PRId64 " paused\n", status->sessions.open,
               status->sessions.paused);
    if (status->has_workers && status->has_queues)
        putchar('\n');
    if (status->has_queues)
        print_queues(config, status);
}

static void put_workers(struct buf *out, const struct deployment_status *status)
{
    json_put_int(out, "slots", status->slots);
    json_put_int(out, "busy_slots", status->busy_slots);
    json_open_object(out, "sessions");
    json_put_int(out, "open", status->sessions.open);
    json_put_int(out, "paused", status->sessions.paused);
    json_close_object(out);
    worker_list_put(&status->workers, out);
}

static void put_queues(struct buf *out, const struct config *config,
                       const struct deployment_status *status)
{
    json_open_object(out, "queues");
    for (enum destination queue = QUEUE_JOBS; queue < QUEUE_OVERFLOW; queue++) {
        json_open_object(out, topology_short_name(queue));
        json_put_text(out, "name", topology_name(config, queue).text);
        json_put_int(out, "waiting", status->depths.of[queue].messages);
        if (queue == QUEUE_JOBS)
            json_put_int(out, "overflow", status->depths.overflow);
        json_put_int(out, "consumers", status->depths.of[queue].consumers);
        json_close_object(out);
    }
    json_close_object(out);
}

static void print_json(const struct config *config, const struct deployment_status *status)
{
    AUTO_BUF struct buf out = {.max = (status->workers.count + 1) * 8 * KIB};
    json_open_object(&out, NULL);
    if (status->has_workers)
        put_workers(&out, status);
    if (status->has_queues)
        put_queues(&out, config, status);
    json_close_object(&out);
    puts(buf_text(&out));
}

static int run(int argc, char **argv)
{
    bool as_json = false;
    const struct flag flags[] = {{"json", 0, NULL, "print one JSON object", .on = &as_json}, {0}};
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    struct deployment_status status = {0};
    read_workers(&call, &status);
    read_queues(&call.config, &status);
    if (as_json)
        print_json(&call.config, &status);
    else
        print_tables(&call.config, &status);
    return end_output(status.has_workers && status.has_queues ? 0 : 1);
}

const struct command status_command = {
    .name = "status",
    .summary = "show workers, slots and queue depths",
    .run = run,
};
