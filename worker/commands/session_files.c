/* `sandq session put`, `get` and `ls`. */
#include "commands/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/run_job.h"
#include "commands/selection.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/table.h"

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The piece is full unless the file has ended. */
static bool read_piece(int fd, struct buf *piece)
{
    buf_truncate(piece, 0);
    while (piece->len < piece->max) {
        size_t room = piece->max - piece->len;
        ssize_t count = read(fd, buf_reserve(piece, room), room);
        if (count == 0 || (count < 0 && errno != EINTR))
            return count == 0;
        buf_commit(piece, (size_t)MAX(count, 0));
    }
    return true;
}

static bool upload(const struct session_call *session, const char *source, const char *path,
                   struct error *err)
{
    AUTO_FD int fd = strcmp(source, "-") ? open(source, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %m", source);
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a folder; put an archive of it", source);

    AUTO_BUF struct buf content = {.max = remote_piece_bytes(&session->call.config)};
    struct file_piece piece = {path,
                               .executable = S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR)};
    do {
        if (!read_piece(fd, &content))
            return error_set(err, ERR_SYSTEM, "cannot read %s: %m", source);
        if (!remote_write(&session->remote, &piece, buf_span(&content), err))
            return piece.offset ? error_append(err, ". %s is incomplete", path) : false;
        piece.offset += content.len;
    } while (content.len == content.max);
    return true;
}

int session_put_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session put NAME FILE [PATH] [FLAGS]",
        "Copies a file into a session, in pieces if it is large. PATH is relative to /sandbox, "
        "and\n"
        "names a folder if it ends in a slash. A FILE of - is standard input.\n",
        "  sandq session put work ~/sales.csv\n"
        "  sandq session put work model.bin data/\n"
        "  tar c src | sandq session put work - src.tar\n",
    };
    AUTO_SESSION_CALL struct session_call session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sender), {0}};
    if (!session_call_begin(&session, argc, argv, &(struct session_syntax){&help, flags, 1, 2}, -1))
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
    return upload(&session, source, buf_text(&path), &err) ? 0 : fail(&err);
}

static bool download(const struct session_call *session, const char *path, int fd,
                     struct error *err)
{
    struct file_piece piece = {path, .length = remote_piece_bytes(&session->call.config)};
    AUTO_BUF struct buf content = {0};
    uint64_t first_size = 0;
    do {
        uint64_t size = 0;
        if (!remote_read(&session->remote, &piece, &content, &size, err))
            return false;
        if (piece.offset == 0)
            first_size = size;
        /* One that grows, as a log does, is copied as far as it went at first. */
        if (size < first_size || (!content.len && piece.offset < first_size))
            return error_set(err, ERR_SYSTEM, "%s shrank while it was read; try again", path);
        if (!fd_write_all(fd, buf_span(&content)))
            return error_set(err, ERR_SYSTEM, "cannot write the copy: %m");
        piece.offset += content.len;
    } while (piece.offset < first_size);
    return true;
}

/* An earlier file of that name stays as it is until the copy is whole. */
static bool download_to(const struct session_call *session, const char *path, const char *target,
                        struct error *err)
{
    struct stat old;
    bool exists = lstat(target, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        AUTO_FD int fd = open(target, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        return fd >= 0 ? download(session, path, fd, err)
                       : error_set(err, ERR_SYSTEM, "cannot write %s: %m", target);
    }
    AUTO_BUF struct buf partial = {.max = MIB};
    buf_printf(&partial, "%.*s.sandq-%" PRIx64, (int)(last_part(target) - target), target,
               random_u64());
    AUTO_FD int fd = open(buf_text(&partial), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          exists ? old.st_mode & 0777 : 0666);
    if (fd < 0)
        return error_set(err, ERR_SYSTEM, "cannot write %s: %m", target);
    bool ok = download(session, path, fd, err) &&
              ((fsync(fd) == 0 && rename(buf_text(&partial), target) == 0) ||
               error_set(err, ERR_SYSTEM, "cannot write %s: %m", target));
    if (!ok)
        unlink(buf_text(&partial));
    return ok;
}

int session_get_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session get NAME PATH [FILE] [FLAGS]",
        "Copies a file out of a session, in pieces if it is large. FILE may be a folder, by "
        "default\n"
        "the current one, or - for standard output.\n",
        "  sandq session get work out/report.pdf\n"
        "  sandq session get work log.txt - | less\n",
    };
    AUTO_SESSION_CALL struct session_call session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sender), {0}};
    if (!session_call_begin(&session, argc, argv, &(struct session_syntax){&help, flags, 1, 2}, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *path = operands.items[0];
    const char *given = operands.count > 1 ? operands.items[1] : ".";
    struct error err = {0};
    if (strcmp(given, "-") == 0)
        return download(&session, path, STDOUT_FILENO, &err) ? 0 : fail(&err);

    AUTO_BUF struct buf target = {.max = MIB};
    struct stat status;
    buf_add_text(&target, given);
    if (stat(given, &status) == 0 && S_ISDIR(status.st_mode))
        buf_printf(&target, "/%s", last_part(path));
    return download_to(&session, path, buf_text(&target), &err) ? 0 : fail(&err);
}

static void print_files(struct span files)
{
    static const struct table_column columns[] = {
        {.title = "TYPE"}, {.title = "SIZE", .right = true}, {.title = "PATH"}};
    struct table *table = table_begin(stdout, columns, ARRAY_LEN(columns));
    for (struct json_members file = {.rest = files}; json_next(&file);) {
        AUTO_ARENA struct arena arena = {0};
        table_add_span(table, json_string(json_get(file.value, "type"), &arena));
        table_add_span(table, json_get(file.value, "size"));
        table_add_span(table, json_string(json_get(file.value, "path"), &arena));
    }
    table_end(table);
}

int session_ls_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session ls NAME [PATH] [FLAGS]",
        "Lists a folder of a session, by default /sandbox.\n",
        "  sandq session ls work\n"
        "  sandq session ls work out --json\n",
    };
    AUTO_SESSION_CALL struct session_call session = {0};
    bool json = false;
    const struct flag flags[] = {
        {"json", 0, NULL, "print a line of JSON for each", .on = &json},
        SENDER_FLAGS(session.sender),
        {0},
    };
    if (!session_call_begin(&session, argc, argv, &(struct session_syntax){&help, flags, 0, 1}, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = remote_begin(&session.remote, "session.list", NULL);
    AUTO_BUF struct buf result = {0};
    struct error err = {0};
    if (session.call.operands.count)
        json_put_text(&job, "path", session.call.operands.items[0]);
    if (!remote_ask(&session.remote, &job, &result, &err))
        return fail(&err);

    struct json_members file = {.rest = json_get(buf_span(&result), "files")};
    if (!json)
        print_files(file.rest);
    while (json && json_next(&file))
        printf("%.*s\n", (int)file.value.len, file.value.data);
    if (json_count(json_get(buf_span(&result), "truncated")))
        print_note("the folder has more entries than these");
    return finish_output(&err) || err.code == ERR_CONFLICT ? 0 : fail(&err);
}
