/* One thread reads, and answers all but tool calls, so that a ping or a cancellation is handled
 * while code runs. A second works through the tool calls in order. */
#include "mcp/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/line_reader.h"
#include "common/thread.h"
#include "mcp/tools.h"

#define MAX_WAITING_BYTES (128 * MIB)
#define MAX_RESPONSE_BYTES (128 * MIB)

enum { MAX_WAITING = 256, SIGN_OF_LIFE_MS = 15000 };

/* A line of input, from when it is read until its calls have their responses. */
struct pending_line {
    TAILQ_ENTRY(pending_line) link;
    struct arena arena;
    struct mcp_line line;
    size_t bytes;
    bool cancelled[MCP_MAX_BATCH];
};

struct mcp_server {
    struct mcp_offer offer;
    struct mcp_sessions *sessions;
    struct job_sender *sender;
    int cancel_wakeup, done_wakeup;
    pthread_mutex_t output_mutex;

    pthread_mutex_t mutex; /* Guards what follows, and each line's `cancelled`. */
    pthread_cond_t changed;
    TAILQ_HEAD(, pending_line) queue; /* The first stays here while it is worked on. */
    size_t queued_count, queued_bytes;
    const struct mcp_message *running;
    int64_t progress_count;
    bool input_ended;
};

static void pending_line_free(struct pending_line *pending)
{
    arena_free(&pending->arena);
    free(pending);
}

/* Sets which call a cancellation would interrupt. Returns whether this one is still wanted. */
static bool mark_running(struct mcp_server *server, const struct pending_line *pending,
                         size_t index, bool running)
{
    HOLD(&server->mutex);
    wakeup_clear(server->cancel_wakeup);
    server->running = running && !pending->cancelled[index] ? &pending->line.messages[index] : NULL;
    return !pending->cancelled[index];
}

/* A host that has left is noticed by the poll in read_input. */
static bool write_line(const struct buf *line)
{
    return fd_write_all(STDOUT_FILENO, buf_span(line)) &&
           fd_write_all(STDOUT_FILENO, span_of("\n"));
}

static void send_line(struct mcp_server *server, const struct buf *line)
{
    HOLD(&server->output_mutex);
    write_line(line);
}

static bool encode_progress(struct mcp_server *server, struct span text, struct buf *line)
{
    HOLD(&server->mutex);
    if (server->running && server->running->progress_token.data)
        mcp_write_progress(server->running, ++server->progress_count, text, line);
    return line->len && !line->overflowed;
}

/* Two threads report, and their lines must keep their order, and come before the response. */
static void report_progress(struct mcp_server *server, struct span text)
{
    HOLD(&server->output_mutex);
    AUTO_BUF struct buf line = {.max = MCP_PROGRESS_BYTES};
    if (encode_progress(server, text, &line))
        write_line(&line);
}

static void on_output(void *server, const struct output_piece *piece)
{
    report_progress(server, piece->text);
}

/* Returns whether the response has the sessions' notices. */
static bool run_tool(struct mcp_server *server, const struct mcp_message *request, struct buf *out)
{
    AUTO_MCP_CALL struct mcp_call call = {0};
    if (!mcp_tools_begin_call(&call, &server->offer, request, out))
        return false;
    const struct output_listener listener = {.on_piece = on_output, .context = server};
    while (call.on_result) {
        AUTO_RECEIVED_RESULT struct received_result result = {0};
        struct error err = {0};
        bool streams = call.step.op == OP_TURN && request->progress_token.data;
        if (mcp_sessions_send(server->sessions, &call.step, streams ? &listener : NULL, &result,
                              &err))
            mcp_call_take_result(&call, &result.view);
        else
            mcp_call_fail(&call, "%s", err.message);
    }
    mcp_sessions_add_notices(server->sessions, &call.content);
    mcp_call_respond(&call, request, NULL, out);
    return true;
}

/* A cancelled request gets no response. */
static void call_tool(struct mcp_server *server, const struct pending_line *pending, size_t index,
                      struct buf *out)
{
    size_t before = out->len;
    bool has_notices = false;
    if (mark_running(server, pending, index, true))
        has_notices = run_tool(server, &pending->line.messages[index], out);
    if (!mark_running(server, pending, index, false))
        buf_truncate(out, before);
    else if (has_notices)
        mcp_sessions_forget_notices(server->sessions);
}

static void respond_to_line(struct mcp_server *server, const struct pending_line *pending)
{
    AUTO_BUF struct buf out = {.max = MAX_RESPONSE_BYTES};
    if (pending->line.is_batch)
        json_open_array(&out, NULL);
    size_t empty = out.len;
    for (size_t i = 0; i < pending->line.count; i++) {
        size_t before = out.len;
        if (pending->line.messages[i].kind == MCP_CALL_TOOL)
            call_tool(server, pending, i, &out);
        else
            mcp_tools_respond(&server->offer, &pending->line.messages[i], &out);
        mcp_bound_response(&pending->line.messages[i], before, &out);
    }
    if (out.len == empty)
        return;
    if (pending->line.is_batch)
        json_close_array(&out);
    send_line(server, &out);
}

/* Returns false once there will be no more. `pending` is NULL if none came in time. */
static bool await_line(struct mcp_server *server, struct pending_line **pending)
{
    HOLD(&server->mutex);
    if (TAILQ_EMPTY(&server->queue) && !server->input_ended)
        condition_wait_until(&server->changed, &server->mutex,
                             clock_ms() + JOB_SENDER_KEEP_ALIVE_MS);
    *pending = TAILQ_FIRST(&server->queue);
    return *pending || !server->input_ended;
}

static void dequeue(struct mcp_server *server, struct pending_line *pending)
{
    HOLD(&server->mutex);
    TAILQ_REMOVE(&server->queue, pending, link);
    server->queued_count--;
    server->queued_bytes -= pending->bytes;
    pending_line_free(pending);
}

static void *run_tool_calls(void *argument)
{
    struct mcp_server *server = argument;
    for (struct pending_line *pending = NULL; await_line(server, &pending);) {
        if (pending) {
            respond_to_line(server, pending);
            dequeue(server, pending);
        } else {
            job_sender_keep_alive(server->sender);
        }
    }
    wakeup_signal(server->done_wakeup);
    return NULL;
}

/* An absent id cancels every call. */
static void cancel(struct mcp_server *server, struct span id)
{
    HOLD(&server->mutex);
    struct pending_line *pending = NULL;
    TAILQ_FOREACH (pending, &server->queue, link) {
        for (size_t i = 0; i < pending->line.count; i++) {
            if (id.data && !mcp_same_id(pending->line.messages[i].id, id))
                continue;
            pending->cancelled[i] = true;
            if (server->running == &pending->line.messages[i])
                wakeup_signal(server->cancel_wakeup);
        }
    }
}

static bool enqueue(struct mcp_server *server, struct pending_line *pending)
{
    HOLD(&server->mutex);
    if (server->queued_count == MAX_WAITING || server->queued_bytes > MAX_WAITING_BYTES)
        return false;
    TAILQ_INSERT_TAIL(&server->queue, pending, link);
    server->queued_count++;
    server->queued_bytes += pending->bytes;
    pthread_cond_signal(&server->changed);
    return true;
}

static void refuse_calls(struct mcp_line *line)
{
    for (struct mcp_message *it = line->messages; it < line->messages + line->count; it++)
        if (it->kind == MCP_CALL_TOOL)
            *it = (struct mcp_message){
                .kind = MCP_REFUSE,
                .id = it->id,
                .code = MCP_INTERNAL_ERROR,
                .reason = "too many calls are waiting; try again later",
            };
}

static void take_line(struct mcp_server *server, struct span text)
{
    struct pending_line *pending = must_alloc(sizeof *pending);
    pending->bytes = text.len;
    pending->line =
        mcp_parse((struct span){arena_copy(&pending->arena, text), text.len}, &pending->arena);
    bool has_call = false;
    for (size_t i = 0; i < pending->line.count; i++) {
        if (pending->line.messages[i].kind == MCP_CALL_TOOL)
            has_call = true;
        if (pending->line.messages[i].kind == MCP_CANCEL)
            cancel(server, pending->line.messages[i].id);
    }
    if (has_call && enqueue(server, pending))
        return;
    if (has_call)
        refuse_calls(&pending->line);
    respond_to_line(server, pending);
    pending_line_free(pending);
}

static void refuse_long_line(struct mcp_server *server)
{
    AUTO_BUF struct buf out = {.max = KIB};
    mcp_write_error(&(struct mcp_message){0}, MCP_INVALID_REQUEST, "the message is too large",
                    &out);
    send_line(server, &out);
}

static void end_input(struct mcp_server *server)
{
    HOLD(&server->mutex);
    server->input_ended = true;
    pthread_cond_signal(&server->changed);
}

static void read_input(struct mcp_server *server, int stop_fd)
{
    enum { INPUT, OUTPUT, STOP, DONE };
    /* Well above what a job may be, so that a call that is too large gets an answer by its id. */
    AUTO_LINE_READER struct line_reader input = {
        .fd = STDIN_FILENO, .max_line = 4 * config_max_message(server->offer.config)};
    for (int64_t report_at_ms = clock_ms() + SIGN_OF_LIFE_MS;;) {
        struct pollfd fds[] = {
            [INPUT] = {.fd = input.ended ? -1 : STDIN_FILENO, .events = POLLIN},
            [OUTPUT] = {.fd = STDOUT_FILENO},
            [STOP] = {.fd = stop_fd, .events = POLLIN},
            [DONE] = {.fd = server->done_wakeup, .events = POLLIN},
        };
        int ready = poll(fds, ARRAY_LEN(fds), clock_left_ms(report_at_ms));
        if (ready == 0) {
            report_progress(server, (struct span){0});
            report_at_ms = clock_ms() + SIGN_OF_LIFE_MS;
        }
        if (ready == 0 || (ready < 0 && errno == EINTR))
            continue;
        if (!fds[INPUT].revents || fds[OUTPUT].revents || fds[STOP].revents)
            return;
        line_reader_fill(&input);
        for (struct span line; line_reader_next(&input, &line);) {
            if (line.data)
                take_line(server, line);
            else
                refuse_long_line(server);
        }
        if (input.ended)
            end_input(server);
    }
}

void mcp_serve(const struct config *config, struct job_sender_options sending,
               const struct mcp_sessions_options *options, int stop_fd)
{
    AUTO_FD int cancel_wakeup = wakeup_create();
    AUTO_FD int done_wakeup = wakeup_create();
    sending.cancel_fd = cancel_wakeup;
    AUTO_JOB_SENDER struct job_sender *sender = job_sender_create(config, &sending);
    struct mcp_server server = {
        .offer.config = config,
        .offer.language = options->language,
        .offer.toolchain_reports = options->toolchain_reports,
        .offer.about_languages = "Files stay between calls, and so do the variables of Python, "
                                 "JavaScript, TypeScript and Bash.",
        .offer.has_network = json_get(options->job_settings, "network").data,
        .sessions = mcp_sessions_create(config, sender, options),
        .sender = sender,
        .cancel_wakeup = cancel_wakeup,
        .done_wakeup = done_wakeup,
        .output_mutex = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&server.queue);
    pthread_t thread = thread_start("tools", run_tool_calls, &server);
    read_input(&server, stop_fd);
    cancel(&server, (struct span){0});
    end_input(&server);
    pthread_join(thread, NULL);
    mcp_sessions_close(server.sessions);
}
