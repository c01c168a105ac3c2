/* `sandq session put`, `get` and `ls`. */
#include "commands/session.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "commands/run_build_job.h"
#include "commands/session_transfer.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/text_table.h"

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct session_transfer transfer_of(const struct session_invocation *session,
                                           const char *path)
{
    return (struct session_transfer){&session->client, path,
                                     session_client_piece_bytes(&session->call.config)};
}

int session_put_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session put NAME FILE [PATH] [FLAGS]",
        "Copies a file into a session, in pieces if it is large. PATH is relative to /sandbox, "
        "and\n"
        "names a folder if it ends in a slash. A FILE of - is standard input.\n",
        .examples = "  sandq session put work ~/sales.csv\n"
                    "  sandq session put work model.bin data/\n"
                    "  tar c src | sandq session put work - src.tar\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 1, 2}, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *source = operands.items[0];
    const char *target = operands.count > 1 ? operands.items[1] : run_path_in_sandbox(source);
    bool into_folder = !*last_part(target) || strcmp(last_part(target), ".") == 0;
    if (strcmp(source, "-") == 0 && (operands.count == 1 || into_folder))
        return fail_usage(argv[0], "give standard input a name, as in `- data.csv`");

    AUTO_BUF struct buf path = {.max = MIB};
    buf_add_text(&path, target);
    if (into_folder)
        buf_printf(&path, "%s%s", *last_part(target) ? "/" : "", last_part(source));
    struct error err = {0};
    struct session_transfer transfer = transfer_of(&session, buf_text(&path));
    return session_transfer_upload(&transfer, source, &err) ? 0 : fail(&err);
}

int session_get_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session get NAME PATH [FILE] [FLAGS]",
        "Copies a file out of a session, in pieces if it is large. FILE may be a folder, by "
        "default\n"
        "the current one, or - for standard output.\n",
        .examples = "  sandq session get work out/report.pdf\n"
                    "  sandq session get work log.txt - | less\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 1, 2}, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *path = operands.items[0];
    const char *given = operands.count > 1 ? operands.items[1] : ".";
    AUTO_BUF struct buf target = {.max = MIB};
    struct stat status;
    buf_add_text(&target, given);
    if (strcmp(given, "-") != 0 && stat(given, &status) == 0 && S_ISDIR(status.st_mode))
        buf_printf(&target, "/%s", last_part(path));
    struct error err = {0};
    struct session_transfer transfer = transfer_of(&session, path);
    return session_transfer_download(&transfer, buf_text(&target), &err) ? 0 : fail(&err);
}

static void print_files(struct span files)
{
    static const struct text_table_column columns[] = {
        {.title = "TYPE"}, {.title = "SIZE", .right = true}, {.title = "PATH"}};
    struct text_table *table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (struct json_members file = {.rest = files}; json_next(&file);) {
        AUTO_ARENA struct arena arena = {0};
        text_table_add_span(table, json_string(json_get(file.value, "type"), &arena));
        text_table_add_span(table, json_get(file.value, "size"));
        text_table_add_span(table, json_string(json_get(file.value, "path"), &arena));
    }
    text_table_end(table);
}

int session_ls_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session ls NAME [PATH] [FLAGS]",
        "Lists a folder of a session, by default /sandbox.\n",
        .examples = "  sandq session ls work\n"
                    "  sandq session ls work out --json\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool json = false;
    const struct flag flags[] = {
        {"json", 0, NULL, "print a line of JSON for each", .on = &json},
        SENDER_FLAGS(session.sending),
        {0},
    };
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 0, 1}, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = session_client_begin(&session.client, "session.list", NULL);
    AUTO_BUF struct buf result = {0};
    struct error err = {0};
    if (session.call.operands.count)
        json_put_text(&job, "path", session.call.operands.items[0]);
    if (!session_client_call(&session.client, &job, &result, &err))
        return fail(&err);

    struct json_members file = {.rest = json_get(buf_span(&result), "files")};
    if (!json)
        print_files(file.rest);
    while (json && json_next(&file))
        print_json_line(file.value);
    if (json_count(json_get(buf_span(&result), "truncated")))
        print_note("the folder has more entries than these");
    return end_output(0);
}
