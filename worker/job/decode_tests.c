/* Decodes a job's `tests`. Their files join the job's, and their framework's commands take the
 * place of the language's. */
#include "job/decode.h"

#include <limits.h>
#include <string.h>

#include "common/glob.h"

static const struct framework *find_framework(const struct job_decoder *decoder, const char *name)
{
    const struct rows *rows = &decoder->config->frameworks;
    const char *language = decoder->job->language->name;
    AUTO_BUF struct buf others = {.max = KIB};
    for (size_t i = 0; i < rows->count; i++) {
        const struct framework *framework = rows->items[i];
        if (!strings_have(framework->languages, language))
            continue;
        if (name && strcasecmp(name, framework->name) == 0)
            return framework;
        buf_printf(&others, "%s%s", others.len ? " or " : "", framework->name);
    }
    struct error *err = decoder->in.err;
    if (!others.len)
        error_format(err, ERR_INVALID, "there is none for %s; use `cases`", language);
    else if (!name)
        error_format(err, ERR_INVALID, "is required: %s", buf_text(&others));
    else
        error_format(err, ERR_INVALID, "\"%.40s\" is not one for %s; use %s", name, language,
                     buf_text(&others));
    return NULL;
}

static bool check_not_reserved(const struct framework *framework, const char *path,
                               struct error *err)
{
    for (const char *part = path; *part; part += strspn(part, "/")) {
        char name[NAME_MAX + 1];
        size_t len = strcspn(part, "/");
        text_format(name, sizeof name, "%.*s", (int)len, part);
        if (glob_any_matches(framework->reserved, name))
            return error_set(err, ERR_INVALID,
                             "the program's file \"%.100s\" could change what %s runs; leave it "
                             "out, or move it to tests.files",
                             path, framework->name);
        part += len;
    }
    return true;
}

static bool check_program_files(const struct job *job, struct error *err)
{
    for (size_t i = 0; i < job->file_count; i++)
        if (!check_not_reserved(job->framework, job->files[i].path, err))
            return false;
    return check_not_reserved(job->framework, job->language->file, err);
}

/* The tests' files go first, so that the folders on their paths are made as theirs. */
static bool add_files(const struct field_reader *in, struct span value, struct job *job)
{
    struct job_file *tests = NULL;
    size_t count = 0;
    if (!decode_file_list(in, value, &tests, &count))
        return false;
    if (count == 0)
        return error_set(in->err, ERR_INVALID, "needs at least one file of tests");
    struct job_file *all = arena_alloc(in->arena, (count + job->file_count) * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        all[i] = tests[i];
        all[i].is_test = true;
    }
    memcpy(all + count, job->files, job->file_count * sizeof *all);
    job->files = all;
    job->file_count += count;
    return check_files_of_job(in, job);
}

static void use_commands(struct job *job)
{
    const struct framework *framework = job->framework;
    struct language *language = arena_alloc(&job->arena, sizeof *language);
    *language = *job->language;
    if (framework->compile.count)
        language->compile = framework->compile;
    if (framework->run.count)
        language->run = framework->run;
    job->language = language;
}

bool decode_tests(const struct job_decoder *decoder, struct span value)
{
    enum { FRAMEWORK, FILES, COUNT };
    static const char *const names[COUNT] = {"framework", "files"};
    const struct field_reader *in = &decoder->in;
    struct job *job = decoder->job;
    struct span values[COUNT] = {0};
    const char *name = NULL;
    if (!value.data)
        return true;
    if (job->case_count)
        return error_set(in->err, ERR_INVALID, "give this or cases, not both; send two jobs");
    if (job->args.count)
        return error_set(in->err, ERR_INVALID, "the tests call the program, so leave args out");
    if (!field_split_object(in, value, names, values, COUNT))
        return false;
    if (field_name(in, values[FRAMEWORK], &name))
        job->framework = find_framework(decoder, name);
    if (!job->framework)
        return error_wrap(in->err, "framework");
    if (!check_program_files(job, in->err))
        return false;
    if (!add_files(in, values[FILES], job))
        return error_wrap(in->err, "files");
    use_commands(job);
    return true;
}
