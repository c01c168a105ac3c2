#include "commands/run_job.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/thread.h"
#include "common/utf8.h"

enum { STDIN_PATIENCE_MS = 2000 };

static bool read_file(const char *path, struct buf *content, struct error *err)
{
    if (strcmp(path, "-") == 0 ? buf_read_fd(content, STDIN_FILENO) : buf_read_file(content, path))
        return true;
    if (errno == EFBIG)
        return error_set(err, ERR_INVALID, "%s is larger than a job may be, %zu MiB",
                         strcmp(path, "-") == 0 ? "standard input" : path, content->max / MIB);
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

static bool put_program(const struct run_options *options, const struct config *config,
                        struct buf *job, struct error *err)
{
    AUTO_BUF struct buf code = {.max = job->max};
    const char *path = options->code ? "" : options->operands.items[0];
    const char *language = options->language ?: guess_language(config, path);
    if (options->code)
        buf_add_text(&code, options->code);
    else if (!read_file(path, &code, err))
        return false;
    if (!language)
        return error_set(err, ERR_INVALID, "cannot tell the language; name it, as in -l python");
    if (!utf8_is_text(buf_span(&code)))
        return error_set(err, ERR_INVALID, "the program is not UTF-8 text; save it as UTF-8");
    json_put_text(job, "language", language);
    json_put_span(job, "code", buf_span(&code));

    json_open_array(job, "args");
    for (size_t i = options->code ? 0 : 1; i < options->operands.count; i++)
        json_put_text(job, NULL, options->operands.items[i]);
    json_close_array(job);
    return true;
}

static void put_bytes(struct buf *job, const char *name, const char *base64_name, struct span bytes)
{
    if (utf8_is_text(bytes))
        json_put_span(job, name, bytes);
    else
        json_put_base64(job, base64_name, bytes);
}

static bool put_stdin(const struct run_options *options, struct buf *job, struct error *err)
{
    AUTO_BUF struct buf bytes = {.max = job->max};
    struct stat source;
    if (options->no_stdin || fstat(STDIN_FILENO, &source) != 0 || isatty(STDIN_FILENO))
        return true;
    if (!fd_wait_readable(STDIN_FILENO, STDIN_PATIENCE_MS))
        print_note("waiting for standard input to end; -n sends none");
    if (!read_file("-", &bytes, err))
        return false;
    if (bytes.len)
        put_bytes(job, "stdin", "stdin_base64", buf_span(&bytes));
    return true;
}

static bool put_files(struct strings paths, struct buf *job, struct error *err)
{
    json_open_array(job, "files");
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        AUTO_BUF struct buf content = {.max = job->max};
        struct stat status;
        if (!read_file(path, &content, err))
            return false;
        bool outside = path[0] == '/' || strstr(path, "../");
        json_open_object(job, NULL);
        json_put_text(job, "path", outside ? strrchr(path, '/') + 1 : path);
        put_bytes(job, "content", "content_base64", buf_span(&content));
        json_put_bool(job, "executable", stat(path, &status) == 0 && (status.st_mode & S_IXUSR));
        json_close_object(job);
    }
    json_close_array(job);
    return true;
}

static bool put_env(struct strings variables, struct buf *job, struct error *err)
{
    json_open_object(job, "env");
    for (size_t i = 0; i < variables.count; i++) {
        const char *variable = variables.items[i];
        const char *equals = strchr(variable, '=');
        if (!equals)
            return error_set(err, ERR_INVALID, "--env takes NAME=VALUE, not \"%s\"", variable);
        AUTO_BUF struct buf name = {.max = job->max};
        AUTO_BUF struct buf value = {.max = job->max};
        json_put_span(&name, NULL, (struct span){variable, (size_t)(equals - variable)});
        json_put_text(&value, NULL, equals + 1);
        json_put_member(job, buf_span(&name), buf_span(&value));
    }
    json_close_object(job);
    return true;
}

static bool put_json(struct buf *job, const char *name, const char *flag, const char *text,
                     struct error *err)
{
    struct span value = {0};
    if (text && !json_check(span_of(text), &value, err))
        return error_wrap(err, "%s", flag);
    if (text)
        json_put_raw(job, name, value);
    return true;
}

static bool put_limits(const struct run_options *options, struct buf *job, struct error *err)
{
    json_open_object(job, "limits");
    bool ok =
        put_json(job, "timeout_ms", "--timeout-ms needs a number", options->timeout_ms, err) &&
        put_json(job, "memory_mb", "--memory-mb needs a number", options->memory_mb, err) &&
        put_json(job, "cpus", "--cpus needs a number", options->cpus, err);
    json_close_object(job);
    return ok;
}

static void put_names(const struct run_options *options, struct buf *job)
{
    json_put_text(job, "id", options->id);
    json_put_text(job, "tenant", options->tenant);
    if (options->image)
        json_put_text(job, "image", options->image);
    if (options->fresh)
        json_put_text(job, "isolation", "fresh");
    if (options->user || options->agent) {
        json_open_object(job, "context");
        json_put_text(job, "user_id", options->user);
        json_put_text(job, "agent_id", options->agent);
        json_close_object(job);
    }
}

bool run_job_build(const struct run_options *options, const struct config *config, struct buf *job,
                   struct error *err)
{
    json_open_object(job, NULL);
    put_names(options, job);
    if (!put_program(options, config, job, err) ||
        (options->files.count && !put_files(options->files, job, err)) ||
        (options->env.count && !put_env(options->env, job, err)) ||
        ((options->timeout_ms || options->memory_mb || options->cpus) &&
         !put_limits(options, job, err)) ||
        !put_json(job, "input", "--input", options->input, err) || !put_stdin(options, job, err))
        return false;
    json_close_object(job);
    return !job->overflowed ||
           error_set(err, ERR_INVALID, "the job is larger than %zu MiB; send less", job->max / MIB);
}
