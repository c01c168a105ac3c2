/* Decodes the fields of the steps about a session's processes. */
#include "job/decode.h"

#include <signal.h>

#include "common/signal_name.h"
#include "guest/frame.h"
#include "guest/layout.h"

enum { USUAL_ROWS = 24, USUAL_COLS = 80 };
/* The kernel refuses a longer argument. */
enum { MAX_COMMAND_BYTES = 128 * 1024 - 1 };

bool decode_pid(const struct job_decoder *decoder, struct span value)
{
    uint64_t pid = 0;
    bool ok = field_whole_number(&decoder->in, value, 1, UINT32_MAX, &pid);
    decoder->job->process.pid = (uint32_t)pid;
    return ok;
}

bool decode_process(const struct job_decoder *decoder, struct span value)
{
    if (value.data && decoder->job->process.pid)
        return error_set(decoder->in.err, ERR_INVALID, "give this or pid, not both");
    if (!value.data && !decoder->job->process.pid)
        return error_set(decoder->in.err, ERR_INVALID, "is required: the process's name");
    return field_name(&decoder->in, value, &decoder->job->process.name);
}

/* The policy and the audit take it for the code of a Bash turn. */
bool decode_command(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    if (!value.data)
        return error_set(decoder->in.err, ERR_INVALID, "is required: what Bash is to run");
    job->language = config_find_language(decoder->config, "bash", decoder->in.err);
    if (!job->language || !decode_code(decoder, value))
        return false;
    job->code = job->sent_code; /* No editor has made its line ends, so each CR is meant. */
    if (job->sent_code.len > MAX_COMMAND_BYTES)
        return error_set(decoder->in.err, ERR_INVALID,
                         "too long: it must be under 128 KiB; write it to a file, and run that");
    return true;
}

bool decode_cwd(const struct job_decoder *decoder, struct span value)
{
    struct span path = span_of(WORK_FOLDER);
    if (!field_text(&decoder->in, value, &path))
        return false;
    if (path.len > MAX_FILE_PATH)
        return error_set(decoder->in.err, ERR_INVALID, "too long: at most %d bytes", MAX_FILE_PATH);
    decoder->job->process.cwd = *path.data == '/'
                                    ? path.data
                                    : arena_printf(decoder->in.arena, WORK_FOLDER "/%s", path.data);
    return true;
}

static bool decode_size(const struct job_decoder *decoder, struct span object)
{
    static const char *const names[] = {"rows", "cols"};
    struct span values[ARRAY_LEN(names)] = {0};
    uint64_t size[ARRAY_LEN(names)] = {USUAL_ROWS, USUAL_COLS};
    if (object.data && !field_split_object(&decoder->in, object, names, values, ARRAY_LEN(names)))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (!values[i].data && decoder->job->op == OP_PROCESS_RESIZE)
            return error_set(decoder->in.err, ERR_INVALID, "%s: is required", names[i]);
        if (!field_whole_number(&decoder->in, values[i], 1, MAX_TERMINAL_SIZE, &size[i]))
            return error_wrap(decoder->in.err, "%s", names[i]);
    }
    decoder->job->process.rows = (uint32_t)size[0];
    decoder->job->process.cols = (uint32_t)size[1];
    return true;
}

bool decode_pty(const struct job_decoder *decoder, struct span value)
{
    bool starts = decoder->job->op == OP_PROCESS_START;
    if (json_type_of(value) == JSON_OBJECT)
        return decode_size(decoder, value);
    if (starts && span_is(value, "true"))
        return decode_size(decoder, (struct span){0});
    if (starts && (!value.data || span_is(value, "false")))
        return true;
    return error_set(decoder->in.err, ERR_INVALID,
                     "must be %sa size such as {\"rows\":24,\"cols\":80}",
                     starts ? "true, false or " : "");
}

bool decode_eof(const struct job_decoder *decoder, struct span value)
{
    struct process_step *step = &decoder->job->process;
    if (!field_bool(&decoder->in, value, &step->eof))
        return false;
    if (step->eof && step->rows)
        return error_set(decoder->in.err, ERR_INVALID, "a terminal always has input; leave it out");
    return true;
}

bool decode_login(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->process.login);
}

bool decode_kill_after(const struct job_decoder *decoder, struct span value)
{
    return field_whole_number(&decoder->in, value, 1, MAX_KILL_AFTER_MS,
                              &decoder->job->process.kill_after_ms);
}

bool decode_reader(const struct job_decoder *decoder, struct span value)
{
    return field_name(&decoder->in, value, &decoder->job->process.reader);
}

bool decode_attach(const struct job_decoder *decoder, struct span value)
{
    struct process_step *step = &decoder->job->process;
    if (!field_bool(&decoder->in, value, &step->attaches))
        return false;
    if (step->attaches && !step->reader)
        return error_set(decoder->in.err, ERR_INVALID, "needs `reader`: the new reader's name");
    return true;
}

bool decode_wait(const struct job_decoder *decoder, struct span value)
{
    uint64_t wait_ms = 0;
    uint64_t most = decoder->job->op == OP_PROCESS_START ? MAX_START_WAIT_MS : MAX_PROCESS_WAIT_MS;
    bool ok = field_whole_number(&decoder->in, value, 0, most, &wait_ms);
    decoder->job->process.wait_ms = (uint32_t)wait_ms;
    return ok;
}

/* 0 if it is none. */
static int signal_of(const struct field_reader *in, struct span value)
{
    uint64_t number = SIGKILL;
    const char *name = NULL;
    if (json_type_of(value) != JSON_STRING)
        return field_whole_number(in, value, 1, NSIG - 1, &number) ? (int)number : 0;
    if (!field_name(in, value, &name))
        return 0;
    return signal_number(span_of(name))
               ?: signal_number(span_of(arena_printf(in->arena, "SIG%s", name)));
}

bool decode_signal(const struct job_decoder *decoder, struct span value)
{
    decoder->job->process.signal = signal_of(&decoder->in, value);
    if (!decoder->job->process.signal)
        return error_set(decoder->in.err, ERR_INVALID,
                         "must be a name such as SIGTERM, or a number from 1 to %d", NSIG - 1);
    return true;
}
