/* `sandq session put` and `get` copy files and folders into and out of a session. */
#include "commands/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/session_listing.h"
#include "commands/run_inputs.h"
#include "commands/session_invocation.h"
#include "commands/session_transfer.h"
#include "job/path.h"

/* clang-format off */
#define EXCLUDE_FLAG(patterns) \
    {"exclude", 0, "PATTERN", "leave out such names, at any depth; may be repeated", \
     .texts = &(patterns)}
/* clang-format on */

static const char *without_final_slashes(const char *path, struct arena *arena)
{
    struct span text = span_of(path);
    while (text.len > 1 && text.data[text.len - 1] == '/')
        text.len--;
    return arena_copy(arena, text);
}

/* The name that a copy gets inside a folder. It is empty for a path such as ".", whose contents go
 * straight into that folder. */
static const char *own_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? "" : name;
}

static struct session_transfer transfer_of(const struct session_invocation *session,
                                           const char *path, struct strings excluded)
{
    return (struct session_transfer){
        .session = &session->client,
        .path = path,
        .piece_bytes = session_client_piece_bytes(&session->call.config),
        .excluded = excluded,
    };
}

static bool names_folder(const char *path)
{
    return !*own_name(path) || strcmp(path, "~") == 0;
}

const char *session_path_for_copy(const char *source, const char *given, struct arena *arena)
{
    source = without_final_slashes(source, arena);
    if (!given)
        return *own_name(source) ? path_as_literal(run_path_in_sandbox(source), arena) : ".";
    if (!names_folder(given))
        return given;
    return arena_printf(arena, "%s/%s", *given ? without_final_slashes(given, arena) : ".",
                        own_name(source));
}

static const char put_about[] =
    "Copies a file, or a folder with its modes and links, into a session. PATH is relative to\n"
    "/sandbox, or is in /tmp, '~/' or a writable volume. If it ends in a slash, the copy goes\n"
    "inside it. A SOURCE that ends in a dot gives its contents, and - is standard input.\n";

static int put_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session put NAME SOURCE [PATH] [FLAGS]",
        .about = put_about,
        .examples = "  sandq session put work ~/sales.csv\n"
                    "  sandq session put work model.bin /tmp/\n"
                    "  sandq session put work . --exclude .venv --exclude '*.pyc'\n"
                    "  tar c src | sandq session put work - src.tar\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    struct strings excluded = {0};
    const struct flag flags[] = {EXCLUDE_FLAG(excluded), SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = 2};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *source = operands.items[0];
    const char *given = operands.count > 1 ? operands.items[1] : NULL;
    bool is_stdin = strcmp(source, "-") == 0;
    if (is_stdin && (!given || names_folder(given)))
        return fail_usage(argv[0], "give standard input a name, as in `- data.csv`");

    struct stat status;
    struct error err = {0};
    bool is_folder = !is_stdin && stat(source, &status) == 0 && S_ISDIR(status.st_mode);
    if (is_folder)
        source = without_final_slashes(source, &session.call.arena);
    struct session_transfer transfer =
        transfer_of(&session, session_path_for_copy(source, given, &session.call.arena), excluded);
    bool ok = is_folder ? session_transfer_put_folder(&transfer, source, &err)
                        : session_transfer_upload(&transfer, source, &err);
    return ok ? 0 : fail(&err);
}

static bool get_folder(const struct session_transfer *transfer, const char *target,
                       const struct file_view *entry, struct error *err)
{
    if (strcmp(target, "-") == 0)
        return error_set(err, ERR_INVALID, "%s is a folder; name a folder for its copy",
                         transfer->path);
    bool made = mkdir(target, (entry->mode & ACCESSPERMS) | S_IRWXU) == 0 || errno == EEXIST;
    AUTO_FD int top = made ? open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (top < 0)
        return error_set(err, ERR_SYSTEM, "cannot make the folder %s: %m", target);
    return session_transfer_get_folder(transfer, top, err);
}

/* A new file gets the execute bits that go with its read bits, and so obeys the umask. */
static bool get_file(const struct session_transfer *transfer, const char *target,
                     const struct file_view *entry, struct error *err)
{
    struct stat status;
    bool is_new = strcmp(target, "-") != 0 && lstat(target, &status) != 0;
    if (!session_transfer_download(transfer, target, err))
        return false;
    if (is_new && !entry->target && (entry->mode & S_IXUSR) && stat(target, &status) == 0)
        chmod(target, (status.st_mode & ACCESSPERMS) | (status.st_mode & 0444) >> 2);
    return true;
}

/* NULL on failure. An earlier copy may have left a link there, which the sandbox chose. */
static const char *target_here(const char *path, const char *given, struct arena *arena,
                               struct error *err)
{
    struct stat status;
    const char *name = strcmp(path, "~") == 0 ? "" : own_name(path);
    if (strcmp(given, "-") == 0 || !*name || stat(given, &status) != 0 || !S_ISDIR(status.st_mode))
        return given;
    const char *target = arena_printf(arena, "%s/%s", given, name);
    if (lstat(target, &status) != 0 || !S_ISLNK(status.st_mode))
        return target;
    error_format(err, ERR_INVALID, "%s is a link; remove it, or name what it points to", target);
    return NULL;
}

static const char get_about[] =
    "Copies a file, or a folder with its modes and links, out of a session. If TARGET is a\n"
    "folder, by default the current one, the copy goes inside it, and nothing is written outside.\n"
    "A PATH that ends in a dot gives its contents. A TARGET of - is standard output.\n";

static int get_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session get NAME PATH [TARGET] [FLAGS]",
        .about = get_about,
        .examples = "  sandq session get work out/report.pdf\n"
                    "  sandq session get work . patched --exclude __pycache__\n"
                    "  sandq session get work /tmp/log.txt - | less\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    struct strings excluded = {0};
    const struct flag flags[] = {EXCLUDE_FLAG(excluded), SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = 2};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *path = without_final_slashes(operands.items[0], &session.call.arena);
    struct session_transfer transfer = transfer_of(&session, path, excluded);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct file_view entry = {0};
    struct error err = {0};
    const char *target =
        target_here(path, operands.count > 1 ? operands.items[1] : ".", &session.call.arena, &err);
    if (!target || !session_stat(&session.client, path, &result, &entry, &err))
        return fail(&err);
    bool ok = file_view_leads_to_folder(&entry) ? get_folder(&transfer, target, &entry, &err)
                                                : get_file(&transfer, target, &entry, &err);
    return ok ? 0 : fail(&err);
}

const struct command session_put_command = {
    .name = "put",
    .summary = "copy a file or a folder into it",
    .run = put_main,
};

const struct command session_get_command = {
    .name = "get",
    .summary = "copy a file or a folder out of it",
    .run = get_main,
};
