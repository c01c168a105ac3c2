#include "commands/run_build_job.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/thread.h"
#include "common/utf8.h"
#include "job/path.h"

enum { STDIN_NOTICE_MS = 2000 };

bool run_read_file(const char *path, struct buf *content, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    bool ok = is_stdin ? buf_read_fd(content, STDIN_FILENO) : buf_read_file(content, path);
    if (ok)
        return true;
    if (errno == EFBIG)
        return error_set(err, ERR_INVALID, "%s is larger than a job may be, %zu MiB",
                         is_stdin ? "standard input" : path, content->max / MIB);
    return error_set(err, ERR_INVALID, "cannot read %s: %m", path);
}

static const char *guess_language(const struct config *config, const char *path)
{
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        if (strcasecmp(ending, strrchr(language->file, '.') ?: "") == 0)
            return language->name;
    }
    return NULL;
}

static bool put_program(const struct run_args *options, const struct config *config, bool is_turn,
                        struct buf *job, struct error *err)
{
    AUTO_BUF struct buf code = {.max = job->max};
    const char *path = options->code ? "" : options->operands.items[0];
    const char *language = options->language ?: guess_language(config, path);
    if (options->code)
        buf_add_text(&code, options->code);
    else if (!run_read_file(path, &code, err))
        return false;
    if (!language && !is_turn)
        return error_set(err, ERR_INVALID, "cannot tell the language; name it, as in -l python");
    if (!utf8_is_text(buf_span(&code)))
        return error_set(err, ERR_INVALID, "the program is not UTF-8 text; save it as UTF-8");
    json_put_text(job, "language", language);
    json_put_span(job, "code", buf_span(&code));

    size_t first_argument = options->code ? 0 : 1;
    if (is_turn && options->operands.count > first_argument)
        return error_set(err, ERR_INVALID, "unexpected \"%s\"; a turn takes no arguments",
                         options->operands.items[first_argument]);
    if (is_turn)
        return true;
    json_open_array(job, "args");
    for (size_t i = first_argument; i < options->operands.count; i++)
        json_put_text(job, NULL, options->operands.items[i]);
    json_close_array(job);
    return true;
}

static bool put_stdin(const struct run_args *options, struct buf *job, struct error *err)
{
    AUTO_BUF struct buf bytes = {.max = job->max};
    struct stat source;
    if (options->no_stdin || fstat(STDIN_FILENO, &source) != 0 || isatty(STDIN_FILENO))
        return true;
    if (!fd_wait_readable(STDIN_FILENO, STDIN_NOTICE_MS))
        print_note("waiting for standard input to end; -n sends none");
    if (!run_read_file("-", &bytes, err))
        return false;
    if (!utf8_is_text(buf_span(&bytes)))
        json_put_base64(job, "stdin_base64", buf_span(&bytes));
    else if (bytes.len)
        json_put_span(job, "stdin", buf_span(&bytes));
    return true;
}

const char *run_path_in_sandbox(const char *path)
{
    return path[0] == '/' || strstr(path, "../") ? strrchr(path, '/') + 1 : path;
}

bool run_carry_files(struct strings paths, struct carried_files *carried, struct error *err)
{
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf content = {.max = carried->max_bytes};
        struct stat status;
        if (!run_read_file(path, &content, err))
            return false;
        const char *inside = path_inside_sandbox(run_path_in_sandbox(path), &arena, err);
        bool executable = stat(path, &status) == 0 && (status.st_mode & S_IXUSR);
        if (!inside)
            return false;
        if (!carried_files_put(carried, inside, buf_span(&content), executable))
            return error_set(err, ERR_INVALID, "with %s, the files are more than a job may hold",
                             path);
        if (carried->count <= i)
            return error_set(err, ERR_INVALID, "two files would both be named %s", inside);
    }
    return true;
}

bool run_job_add_settings(const struct run_args *options, struct buf *job, struct error *err)
{
    AUTO_BUF struct buf fields = {0};
    struct span input = {0};
    if (!job_flags_encode(&options->flags, &fields, err))
        return false;
    if (options->input && !json_check(span_of(options->input), &input, err))
        return error_wrap(err, "--input");
    job_add_fields(job, buf_span(&fields));
    if (options->input)
        json_put_raw(job, "input", input);
    return true;
}

bool run_job_build(const struct run_args *options, const struct config *config, bool is_turn,
                   struct buf *job, struct error *err)
{
    AUTO_CARRIED_FILES struct carried_files files = {.max_bytes = job->max};
    if (!options->code && options->operands.count == 0)
        return error_set(err, ERR_INVALID, "name a file to run, or give the code with -c");
    if (!put_program(options, config, is_turn, job, err) ||
        !run_carry_files(options->files, &files, err) || !run_job_add_settings(options, job, err) ||
        !put_stdin(options, job, err))
        return false;
    carried_files_write(&files, 0, NULL, job);
    if (job->overflowed)
        return error_set(err, ERR_INVALID, "the job is larger than %zu MiB; send less",
                         job->max / MIB);
    return true;
}
