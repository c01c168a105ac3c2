/* `sandq audit prune` deletes runs, and `sandq audit erase` removes their content. */
#include <inttypes.h>
#include <stdio.h>

#include "commands/audit.h"
#include "commands/audit_blobs.h"
#include "common/clock.h"
#include "db/removal.h"

static const char prune_about[] =
    "Deletes the runs that started before a time, for good. Without --until, that time is\n"
    "audit.retention_days ago. Runs that are still going stay. The id of a deleted run is free\n"
    "again: the same job, sent once more, will run once more. Blobs go with the last run that\n"
    "names them, unless they were uploaded lately.\n";

static const struct command_help prune_help = {
    .usage = "audit prune --until TIME [FLAGS]",
    .about = prune_about,
    .examples = "  sandq audit prune --until 90d --dry-run\n"
                "  sandq audit prune --until 2030-01-01 --tenant acme\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

static const char erase_about[] =
    "Removes the job, the result and the previews of runs, for good, and keeps the fact that they\n"
    "ran. The same goes for their other attempts, their replays, and the steps of sessions that\n"
    "they opened, and for the blobs that no other run names. Snapshots and checkpoints\n"
    "that hold their work are deleted, also those of forks.\n"
    "It needs --user, --id, --run, --session, --batch, --agent or --tenant.\n";

static const struct command_help erase_help = {
    .usage = "audit erase --user ID [FLAGS]\n       sandq audit erase --id ID [FLAGS]",
    .about = erase_about,
    .examples = "  sandq audit erase --user ada --dry-run\n"
                "  sandq audit erase --id report-17 --tenant acme\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

struct removal_command {
    const char *field, *done, *would;
    bool (*apply)(struct db *db, const struct audit_filter *filter, bool dry_run, int64_t *count,
                  struct error *err);
};

static int remove_runs(struct audit_selection *selection, const struct removal_command *removal,
                       bool dry_run)
{
    struct error err = {0};
    int64_t count = 0;
    bool ok = audit_selection_connect(selection, &err) &&
              removal->apply(selection->db, &selection->filter, dry_run, &count, &err) &&
              (dry_run || audit_collect_blobs(&selection->call.config, &err));
    if (!ok && count)
        error_suffix(&err, ". %s %" PRId64 " runs before that; repeat the command for the rest",
                     removal->done, count);
    else if (ok && selection->json)
        printf("{\"%s\":%" PRId64 ",\"dry_run\":%s}\n", removal->field, count,
               dry_run ? "true" : "false");
    else if (ok)
        printf("%s %" PRId64 " run%s.\n", dry_run ? removal->would : removal->done, count,
               count == 1 ? "" : "s");
    return audit_end(ok, &err);
}

static bool begin(struct audit_selection *selection, int argc, char **argv,
                  const struct command_help *help, bool *dry_run)
{
    const struct flag flags[] = {
        {"dry-run", 0, NULL, "only count the runs", .on = dry_run},
        {0},
    };
    return audit_selection_begin(selection, argc, argv, help, flags);
}

static int prune_main(int argc, char **argv)
{
    static const struct removal_command prune = {
        .field = "deleted",
        .done = "Deleted",
        .would = "Would delete",
        .apply = audit_prune,
    };
    AUTO_AUDIT_SELECTION struct audit_selection selection = {0};
    bool dry_run = false;
    if (!begin(&selection, argc, argv, &prune_help, &dry_run))
        return selection.call.exit_code;
    struct audit_filter *filter = &selection.filter;
    int64_t days = selection.call.config.audit.retention_days;
    if (!filter->has_until && !days)
        return fail_usage(argv[0], "say how old a run must be, such as --until 90d, or set "
                                   "audit.retention_days");
    if (!filter->has_until)
        filter->until_wall_ms = clock_wall_ms() - days * 86400 * 1000;
    filter->has_until = true;
    return remove_runs(&selection, &prune, dry_run);
}

static bool names_an_owner(const struct audit_filter *filter)
{
    static const enum filter_key keys[] = {FILTER_RUN,  FILTER_ID,    FILTER_SESSION, FILTER_BATCH,
                                           FILTER_USER, FILTER_AGENT, FILTER_TENANT};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (filter->values[keys[i]].count)
            return true;
    return false;
}

static int erase_main(int argc, char **argv)
{
    static const struct removal_command erase = {
        .field = "erased",
        .done = "Erased the content of",
        .would = "Would erase the content of",
        .apply = audit_erase,
    };
    AUTO_AUDIT_SELECTION struct audit_selection selection = {0};
    bool dry_run = false;
    if (!begin(&selection, argc, argv, &erase_help, &dry_run))
        return selection.call.exit_code;
    if (!names_an_owner(&selection.filter))
        return fail_usage(argv[0], "say whose content to erase, with --user, --id, --run, "
                                   "--session, --batch, --agent or --tenant");
    return remove_runs(&selection, &erase, dry_run);
}

const struct command audit_prune_command = {
    .name = "prune",
    .summary = "delete old runs",
    .run = prune_main,
};

const struct command audit_erase_command = {
    .name = "erase",
    .summary = "remove a user's or a run's content, and keep the fact that it ran",
    .run = erase_main,
};
