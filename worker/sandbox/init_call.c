#include "sandbox/init_call.h"

#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "job/output_order.h"
#include "sandbox/proxy_tunnel.h"

/* init keeps the job's deadline. The worker's own is later by this much, for a container that is
 * short of CPU and has many processes to end and files to send. */
enum { GRACE_MS = 30000 };
/* Large files put it off further, as they come. */
enum { SLOWEST_BYTES_PER_MS = 4096 };
/* A run is starved once it has waited for a CPU for this many times its timeout, and a little. */
enum { MAX_WAIT_TIMEOUTS = 10, MAX_WAIT_EXTRA_MS = 3000 };
/* A run with a peer also waits for the engine to carry its bytes. */
enum { MAX_WAIT_PER_ROUND_TRIP_MS = 2 };

void init_call_begin_stdin_file(struct sandbox *box)
{
    struct file_header header = {.kind = FILE_CASE_STDIN, .size = FILE_SIZE_UNKNOWN};
    sandbox_send(box, FRAME_FILE, SPAN_OF_STRUCT(header), span_of("stdin"));
}

void init_call_add_to_file(struct sandbox *box, struct span bytes)
{
    if (bytes.len)
        sandbox_send(box, FRAME_DATA, (struct span){0}, bytes);
}

void init_call_end_file(struct sandbox *box)
{
    sandbox_send(box, FRAME_DATA, (struct span){0}, (struct span){0});
}

void init_call_send_file(struct sandbox *box, struct file_header header, const char *path,
                         struct content content)
{
    header.size = content_size(content);
    sandbox_send(box, FRAME_FILE, SPAN_OF_STRUCT(header), span_of(path));
    AUTO_CONTENT_READER struct content_reader reader = content_reader_create(content);
    while (reader.offset < header.size && !sandbox_has_failed(box)) {
        struct span piece = {0};
        struct error err = {0};
        if (content_read(&reader, &piece, &err))
            sandbox_send(box, FRAME_DATA, (struct span){0}, piece);
        else
            sandbox_mark_failed(box, &err);
    }
}

void init_call_send_files(struct sandbox *box, const struct job_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct job_file *file = &files[i];
        struct file_header header = {
            .kind = file->executable ? FILE_EXECUTABLE : FILE_PLAIN,
            .is_test = file->is_test,
        };
        init_call_send_file(box, header, file->path, file->content);
    }
}

void init_call_send_code(struct sandbox *box, const struct job *job, enum file_kind kind)
{
    init_call_send_file(box, (struct file_header){.kind = kind}, job->language->file,
                        content_of(job->code));
}

void init_call_send_input(struct sandbox *box, const struct job *job)
{
    init_call_send_file(box, (struct file_header){.kind = FILE_INPUT}, "the input",
                        content_of(job->input.data ? job->input : span_of("null")));
}

static bool take_progress(struct init_call *call, struct frame *frame, struct error *err)
{
    struct run_progress progress;
    if (!frame_take_struct(frame, &progress, sizeof progress))
        return error_set(err, ERR_SYSTEM, "the container sent a malformed frame");
    call->wait_ms = MIN(progress.wait_us / 1000, call->max_wait_ms);
    if (call->options.cpu)
        cpu_reservation_set_demand(call->options.cpu, (uint32_t)progress.demand);
    return true;
}

static bool take_frame(struct init_call *call, struct frame *frame, struct error *err)
{
    if (frame->type == FRAME_PROGRESS)
        return take_progress(call, frame, err);
    struct session_usage *usage = call->options.session_usage;
    if (frame->type == FRAME_USAGE && usage && frame_take_struct(frame, usage, sizeof *usage))
        return true;
    if (call->options.stdin_source == STDIN_STREAMED &&
        (frame->type == FRAME_ACK || frame->type == FRAME_IDLE))
        return true; /* They are for whoever streams it. */
    if (!frame_is_for_tunnel(frame))
        return frame_reader_add(&call->reader, frame, err);
    proxy_tunnel_take(sandbox_tunnel(call->box), call->options.proxy, frame);
    return true;
}

bool init_call_has_ended(const struct init_call *call)
{
    return call->reader.ended || call->failure.code != ERR_NONE;
}

void init_call_send(struct init_call *call, enum frame_type type, struct span payload)
{
    if (init_call_has_ended(call))
        return;
    sandbox_send(call->box, type, (struct span){0}, payload);
    sandbox_flush(call->box);
}

struct frame init_call_step(struct init_call *call, bool may_wait, int wake_fd)
{
    struct sandbox *box = call->box;
    struct run_options *options = &call->options;
    int64_t now_ms = clock_ms();
    int64_t until_ms = call->deadline_ms + (int64_t)call->wait_ms;
    if (now_ms > until_ms) {
        error_format(&call->failure, ERR_SYSTEM, "the container did not answer in time");
        return (struct frame){0};
    }
    int64_t flush_ms = options->live ? live_output_flush(options->live, now_ms) : INT64_MAX;
    until_ms = may_wait ? MIN(flush_ms, until_ms) : 0;
    enum { CANCEL, WAKE, TUNNEL };
    struct pollfd others[SANDBOX_MAX_OTHER_FDS] = {
        [CANCEL] = {.fd = options->cancel_fd, .events = POLLIN},
        [WAKE] = {.fd = wake_fd, .events = POLLIN},
    };
    if (options->proxy)
        tunnel_prepare_poll(sandbox_tunnel(box), others + TUNNEL);

    struct frame frame;
    enum receive_outcome outcome = sandbox_receive(
        box, &frame, until_ms, others, options->proxy ? ARRAY_LEN(others) : TUNNEL, &call->failure);
    if (outcome == RECEIVE_FRAME) {
        struct frame rest = frame;
        return take_frame(call, &rest, &call->failure) ? frame : (struct frame){0};
    }
    if (outcome != RECEIVE_INTERRUPTED)
        return (struct frame){
            0}; /* The next step flushes live output, or finds the deadline past. */
    if (others[CANCEL].revents) {
        init_call_send(call, FRAME_KILL, (struct span){0});
        options->cancel_fd = -1;
    }
    tunnel_serve(sandbox_tunnel(box), others + TUNNEL);
    sandbox_flush(box);
    return (struct frame){0};
}

static uint64_t within_deadline_ms(const struct run_options *options, int64_t wait_ms)
{
    if (options->deadline_ms)
        wait_ms = MIN(wait_ms, options->deadline_ms - clock_ms() - options->timeout_ms);
    return (uint64_t)MAX(wait_ms, 0);
}

static uint64_t max_wait_ms(const struct run_options *options)
{
    int64_t timeouts_ms = (int64_t)options->timeout_ms + options->peer.timeout_ms;
    int64_t max_ms = timeouts_ms * MAX_WAIT_TIMEOUTS + MAX_WAIT_EXTRA_MS +
                     (int64_t)options->peer.max_round_trips * MAX_WAIT_PER_ROUND_TRIP_MS;
    return within_deadline_ms(options, max_ms);
}

static struct run_request describe_run(enum run_kind kind, const struct run_options *options,
                                       const struct execution *execution)
{
    size_t limit = execution->streams[STREAM_STDOUT].limit;
    /* A cut that init made could fall inside a secret, and hide it from the mask. */
    uint64_t forward_bytes = options->secret_values.count ? UINT64_MAX : limit;
    bool sends_all_stdout = options->stdout_sink || options->peer.role;
    return (struct run_request){
        .kind = kind,
        .timeout_ms = options->timeout_ms,
        .cpu_ms = options->cpu_ms,
        .wall_ms = options->timeout_ms + max_wait_ms(options),
        .install_wait_ms = within_deadline_ms(options, options->install_wait_ms),
        .max_stdout_bytes = options->max_stdout_bytes,
        .forward_bytes = {[STREAM_STDOUT] = sends_all_stdout ? UINT64_MAX : forward_bytes,
                          [STREAM_STDERR] = forward_bytes},
        .tail_bytes = capture_tail_bytes(limit),
        .file_bytes = options->file_bytes,
        .large_file_bytes = options->spool.file_bytes,
        .large_bytes = options->spool.total_bytes,
        .offset = options->offset,
        .length = options->length,
        .depth = options->depth,
        .only_in_work = options->only_in_work,
        .streams_stdin = options->stdin_source == STDIN_STREAMED,
        .orders_writes = options->orders_writes,
        .peer = options->peer.role,
        .has_feedback = options->has_feedback,
        .kernel = options->kernel,
    };
}

void init_call_begin(struct init_call *call, struct sandbox *box, enum run_kind kind,
                     struct span fields, const struct run_options *options,
                     struct execution *execution)
{
    struct run_request request = describe_run(kind, options, execution);
    if (options->proxy)
        egress_proxy_mask_secrets(options->proxy, options->secret_values);
    sandbox_send(box, FRAME_RUN, SPAN_OF_STRUCT(request), fields);
    sandbox_flush(box);

    execution->timeout_ms = options->timeout_ms;
    execution->cpu_limit_ms = options->cpu_ms;
    if (options->orders_writes)
        execution->output_order = (struct buf){.max = OUTPUT_ORDER_MAX_LENGTHS * sizeof(uint64_t)};
    *call = (struct init_call){
        .box = box,
        .kind = kind,
        .options = *options,
        .reader = {.execution = execution,
                   .stdout_sink = options->stdout_sink,
                   .file_bytes = options->file_bytes,
                   .spool_limits = options->spool,
                   .live = options->live},
        .deadline_ms = clock_ms() + options->timeout_ms + GRACE_MS,
        .max_wait_ms = request.wall_ms - request.timeout_ms + request.install_wait_ms,
    };
    for (int i = 0; i < STREAM_COUNT; i++)
        call->reader.maskers[i] =
            masker_create(options->secret_values,
                          options->unfinished_secrets ? &options->unfinished_secrets[i] : NULL);
}

bool init_call_finish(struct init_call *call, struct error *err)
{
    while (!init_call_has_ended(call))
        init_call_step(call, true, -1);
    frame_reader_free(&call->reader);
    if (call->failure.code == ERR_NONE)
        return true;
    *err = call->failure;
    sandbox_mark_failed(call->box, err);
    return false;
}

bool init_call_run(struct sandbox *box, enum run_kind kind, struct span fields,
                   const struct run_options *options, struct execution *execution, uint64_t *flags,
                   struct error *err)
{
    struct init_call call;
    init_call_begin(&call, box, kind, fields, options, execution);
    bool ok = init_call_finish(&call, err);
    *flags = call.reader.flags;
    return ok;
}
