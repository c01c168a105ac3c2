#include "sandbox/execute.h"

#include <string.h>

#include "common/clock.h"
#include "common/glob.h"
#include "guest/layout.h"
#include "sandbox/transcript.h"

/* init keeps the job's deadline. The worker's own is later by this much, for a container that is
 * short of CPU and has many processes to end and files to send. */
enum { GRACE_MS = 30000 };

static void send_file(struct sandbox *box, enum file_kind kind, const char *path,
                      struct span content)
{
    struct file_header header = {.kind = kind, .size = content.len};
    sandbox_send(box, FRAME_FILE, SPAN_OF_STRUCT(header), span_of(path));
    for (size_t at = 0; at < content.len; at += FRAME_CHUNK)
        sandbox_send(box, FRAME_DATA, (struct span){0},
                     (struct span){content.data + at, MIN(FRAME_CHUNK, content.len - at)});
}

/* Some interpreters, such as Bash, trip over a BOM or CRLF. */
static void send_code(struct sandbox *box, const struct job *job)
{
    AUTO_BUF struct buf code = {.max = job->code.len};
    const char *rest = span_without_bom(job->code).data;
    for (const char *crlf;
         (crlf = memmem(rest, (size_t)(job->code.data + job->code.len - rest), "\r\n", 2));
         rest = crlf + 1)
        buf_add(&code, rest, (size_t)(crlf - rest));
    buf_add_text(&code, rest);
    send_file(box, FILE_PLAIN, job->language->file, buf_span(&code));
}

void execute_stage(struct sandbox *box, const struct job *job)
{
    send_code(box, job);
    for (const struct job_file *file = job->files; file < job->files + job->file_count; file++)
        send_file(box, file->executable ? FILE_EXECUTABLE : FILE_PLAIN, file->path, file->content);
    send_file(box, FILE_INPUT, "the input", job->input.data ? job->input : span_of("null"));
}

static bool follow(struct sandbox *box, const struct run_order *order,
                   struct transcript *transcript, struct error *err)
{
    int64_t deadline_ms = clock_ms() + order->timeout_ms + GRACE_MS;
    int cancel_fd = order->cancel_fd;
    while (!transcript->ended) {
        struct frame frame;
        enum reception reception = sandbox_receive(box, &frame, deadline_ms, cancel_fd, err);
        if (reception == INTERRUPTED) {
            sandbox_send(box, FRAME_KILL, (struct span){0}, (struct span){0});
            sandbox_flush(box);
            cancel_fd = -1;
        } else if (reception == PAST_DEADLINE || clock_ms() > deadline_ms) {
            return error_set(err, ERR_SYSTEM, "the container did not answer in time");
        } else if (reception == SANDBOX_FAILED || !transcript_add(transcript, &frame, err)) {
            return false;
        }
    }
    return true;
}

static bool run(struct sandbox *box, enum run_kind kind, struct span fields,
                const struct run_order *order, struct execution *execution, struct error *err)
{
    size_t limit = execution->streams[STREAM_STDOUT].limit;
    struct run_request request = {
        .kind = kind,
        .timeout_ms = order->timeout_ms,
        .forward_bytes = order->matcher ? UINT64_MAX : limit,
        .tail_bytes = capture_tail_bytes(limit),
        .file_bytes = order->file_bytes,
    };
    sandbox_send(box, FRAME_RUN, SPAN_OF_STRUCT(request), fields);
    sandbox_flush(box);

    execution->timeout_ms = order->timeout_ms;
    struct transcript transcript = {execution, order->matcher, .file_bytes = order->file_bytes};
    if (!follow(box, order, &transcript, err))
        return sandbox_give_up(box, err);
    if (transcript.flags & RUN_OUT_OF_MEMORY)
        sandbox_give_up(box, &(struct error){ERR_NO_MEMORY, "memory ran out"});
    if (kind != RUN_COMPILER || execution->status != STATUS_OK)
        sandbox_expect_reset(box);
    return true;
}

bool execute_compiler(struct sandbox *box, const struct job *job, const struct run_order *order,
                      struct execution *execution, struct error *err)
{
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD / 2};
    field_add_all(&fields, FIELD_ARGUMENT, job->language->compile);
    return run(box, RUN_COMPILER, buf_span(&fields), order, execution, err);
}

static enum run_kind choose_kind(const struct job *job)
{
    const struct launcher *launcher = job->language->launcher;
    for (size_t i = 0; launcher && i < job->env.count; i++) {
        char name[256];
        text_format(name, sizeof name, "%.*s", (int)strcspn(job->env.items[i], "="),
                    job->env.items[i]);
        if (glob_any_matches(launcher->cold_env, name))
            return RUN_COLD_LAUNCHER;
    }
    return launcher ? RUN_LAUNCHER : RUN_PLAIN;
}

static void add_command(struct buf *fields, const struct job *job)
{
    const struct language *language = job->language;
    char text[PATH_MAX];
    text_format(text, sizeof text, WORK_FOLDER "/%s", language->file);
    field_add_all(fields, FIELD_ARGUMENT,
                  language->launcher ? (struct strings){(const char *[]){text}, 1} : language->run);
    field_add_all(fields, FIELD_ARGUMENT, job->args);
    field_add_all(fields, FIELD_VARIABLE, job->env);
    if (language->compiled && text_format(text, sizeof text, "compiled=%s", language->compiled))
        field_add(fields, FIELD_OPTION, text);
    if (job->input.data)
        field_add(fields, FIELD_OPTION, "input");
}

bool execute_program(struct sandbox *box, const struct job *job, const struct run_order *order,
                     struct execution *execution, struct error *err)
{
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD - sizeof(struct run_request)};
    add_command(&fields, job);
    if (order->file_bytes && job->outputs.count) {
        field_add(&fields, FIELD_OPTION, "figures");
        field_add_all(&fields, FIELD_OUTPUT, job->outputs);
    }
    if (order->stdin_bytes.len)
        send_file(box, FILE_STDIN, "stdin", order->stdin_bytes);
    return run(box, choose_kind(job), buf_span(&fields), order, execution, err);
}

void execute_forget_build(struct sandbox *box)
{
    sandbox_send(box, FRAME_FORGET_BUILD, (struct span){0}, (struct span){0});
    sandbox_flush(box);
}
