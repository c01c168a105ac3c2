/* `sandq batch` opens a batch's input and output. batch/io.h does the work. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "batch/io.h"
#include "batch/job.h"
#include "batch/sender.h"
#include "commands/command.h"
#include "commands/interrupts.h"
#include "common/utf8.h"

enum { EXIT_SOME_NOT_RUN = 3 };

static const char about[] =
    "Runs a job a line, or one JSON array of jobs, through the bulk queue, and prints a result a\n"
    "line in the same order. With - or no FILE it reads standard input. Run again under the same\n"
    "--name, it fetches what has run and runs the rest.\n"
    "The exit code is 0 if every job got to run, however it ended; 3 if some did not, such as a\n"
    "bad line; and 1 if the batch could not finish.\n";

static const struct command_help help = {
    .usage = "batch [FILE] [FLAGS]",
    .about = about,
    .examples = "  sandq batch jobs.jsonl --name eval-7 --output results.jsonl\n"
                "  ./make-jobs | sandq batch --in-flight 1000 | jq -r .status\n",
};

static bool is_standard(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

static int open_input(const char *path, struct error *err)
{
    int fd = is_standard(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd >= 0 && fstat(fd, &file) == 0 && S_ISDIR(file.st_mode)) {
        fd_release(&fd);
        errno = EISDIR;
    }
    if (fd < 0)
        error_format(err, ERR_INVALID, "cannot read %s: %s", path ?: "-", strerror(errno));
    return fd;
}

/* Leaves the file as it is, since it may hold the only copy of earlier results. */
static int open_output(const char *path, int input, struct error *err)
{
    int fd =
        is_standard(path) ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    struct stat in;
    struct stat out;
    if (fd < 0) {
        error_format(err, ERR_INVALID, "cannot write to %s: %s", path ?: "-", strerror(errno));
    } else if (fstat(input, &in) == 0 && fstat(fd, &out) == 0 && S_ISREG(in.st_mode) &&
               in.st_dev == out.st_dev && in.st_ino == out.st_ino) {
        error_format(err, ERR_INVALID, "the output is the input; name another file");
        fd_release(&fd);
    }
    return fd;
}

static int exit_code_of(const struct batch_tally *tally)
{
    for (enum status status = STATUS_OK; status < STATUS_COUNT; status++)
        if (tally->statuses[status] && !status_is_final(status))
            return EXIT_SOME_NOT_RUN;
    return EXIT_SUCCESS;
}

static int report_stop(const struct batch_options *options, const struct batch_tally *tally,
                       const struct error *err)
{
    print_note("%s", err->message);
    if (tally->read)
        print_note("to resume, run the same command with --name %s", options->name);
    return err->code == ERR_CONFLICT ? 128 + SIGINT : EXIT_FAILURE;
}

static int submit(const struct config *config, struct batch_options options)
{
    struct error err = {0};
    struct batch_tally tally = {0};
    AUTO_FD int interrupts = interrupts_catch();
    options.interrupts = interrupts;
    if (!batch_io_run(config, &options, &tally, &err))
        return report_stop(&options, &tally, &err);
    return exit_code_of(&tally);
}

static int open_and_submit(const struct config *config, struct batch_options options,
                           const char *input_path, const char *output_path)
{
    struct error err = {0};
    AUTO_FD int input = open_input(input_path, &err);
    AUTO_FD int output = input < 0 ? -1 : open_output(output_path, input, &err);
    if (output < 0)
        return fail(&err);
    options.input = input;
    options.output = output;
    options.replaces_output = !is_standard(output_path);
    options.input_name = is_standard(input_path) ? "standard input" : input_path;
    options.output_name = is_standard(output_path) ? "standard output" : output_path;
    return submit(config, options);
}

static int run(int argc, char **argv)
{
    char new_name[32];
    text_format(new_name, sizeof new_name, "batch-%016" PRIx64, random_u64());
    struct batch_options options = {.name = new_name};
    const char *in_flight = NULL;
    const char *output = NULL;
    const struct flag flags[] = {
        {"name", 0, "NAME", "make missing ids from this, to resume", .text = &options.name},
        {"output", 'o', "FILE", "write the results there", .text = &output},
        {"in-flight", 0, "N", "jobs sent and not yet answered (default: 256)", .text = &in_flight},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (call.operands.count > 1)
        return fail_usage(argv[0], "name one file; for several, use `cat FILES | sandq batch`");
    if (call.operands.count == 0 && isatty(STDIN_FILENO))
        return fail_usage(argv[0], "name a file of jobs, or - to type them");
    struct error err = {0};
    int64_t most = BATCH_DEFAULT_IN_FLIGHT;
    if (in_flight && !parse_count("in-flight", in_flight, 1, BATCH_MAX_IN_FLIGHT, &most, &err))
        return fail_usage(argv[0], "%s", err.message);
    options.in_flight = (size_t)most;
    struct span name = span_of(options.name);
    if (name.len == 0 || name.len > MAX_BATCH_NAME_BYTES || !utf8_is_text(name))
        return fail_usage(argv[0], "--name must be 1 to %d bytes of UTF-8", MAX_BATCH_NAME_BYTES);
    return open_and_submit(&call.config, options,
                           call.operands.count ? call.operands.items[0] : NULL, output);
}

const struct command batch_command = {
    .name = "batch",
    .summary = "run a file of jobs, and print their results",
    .run = run,
};
