#include "guest/init/process_requests.h"

#include "common/clock.h"
#include "guest/init/background.h"
#include "guest/init/proc.h"

enum { MOST_COUNTED_STEPS = 256 };

static struct {
    struct session_server *session;
    struct frame_stream *worker;
    struct buf stdin_bytes; /* For the write that follows. The worker bounds them. */
    uint32_t awaiting_call; /* MAIN_CALL if there is none. */
} server;

static void send_report(struct process_report report, struct span rest)
{
    report.news = background_news();
    frame_stream_send(server.worker, FRAME_PROCESS, SPAN_OF_STRUCT(report), rest);
    frame_stream_flush(server.worker);
}

static void end_wait(void)
{
    uint32_t current = server.worker->call_out;
    if (server.awaiting_call == MAIN_CALL)
        return;
    frame_stream_select(server.worker, server.awaiting_call);
    send_report((struct process_report){0}, (struct span){0});
    frame_stream_select(server.worker, current);
    server.awaiting_call = MAIN_CALL;
}

static void await_news(uint32_t call, uint64_t known_news)
{
    if (known_news != background_news()) {
        send_report((struct process_report){0}, (struct span){0});
        return;
    }
    end_wait();
    server.awaiting_call = call;
}

void process_requests_set_up(struct session_server *session)
{
    server.session = session;
    server.worker = &session->init->worker;
    server.stdin_bytes.max = SIZE_MAX / 2;
    background_set_up(session->init, end_wait);
}

void process_requests_add_stdin(struct span bytes)
{
    buf_add_span(&server.stdin_bytes, bytes);
}

static struct process_state state_of(const struct background *process)
{
    struct process_state state = {
        .pid = (uint64_t)process->pid,
        .running = process->running,
        .wait_status = (uint64_t)process->wait_status,
        .out_of_memory = process->out_of_memory,
        .timed_out = process->timed_out,
    };
    for (size_t i = 0; process->serial && i < ARRAY_LEN(process->outputs); i++) {
        state.written[i] = process->outputs[i].ring.written;
        state.is_open[i] = process->outputs[i].watch.fd >= 0;
    }
    return state;
}

static void send_list(void)
{
    struct process_state states[PROCESS_PLACES];
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        states[place] = state_of(background_at(place));
    send_report((struct process_report){0}, (struct span){(const char *)states, sizeof states});
}

static bool is_kernel(pid_t pid)
{
    return kernels_have_pid(&server.session->kernels, pid);
}

struct counted_steps {
    uint64_t serials[MOST_COUNTED_STEPS];
    size_t count;
};

static bool is_first_of_step(struct counted_steps *steps, uint64_t serial)
{
    for (size_t i = 0; i < steps->count; i++)
        if (steps->serials[i] == serial)
            return false;
    if (serial && steps->count < MOST_COUNTED_STEPS)
        steps->serials[steps->count++] = serial;
    return true;
}

/* As a user would count: a process stands for its children, and a step for all that it started. */
static uint64_t count_running(void)
{
    uint64_t count = 0;
    struct counted_steps steps = {0};
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    for (struct proc_status status; proc_list_next(&processes);) {
        if (!proc_status_read(processes.id, &status) || status.is_dead || is_kernel(status.pid))
            continue;
        bool is_top = status.parent == 1 || (status.parent && is_kernel(status.parent));
        count += is_top && is_first_of_step(&steps, background_serial_of(&status));
    }
    return count;
}

static void send_count(void)
{
    struct process_report report = {.count = count_running(),
                                    .is_saving = server.session->save.kernel != NULL};
    send_report(report, (struct span){0});
}

static enum process_refusal write_stdin(struct background *process,
                                        const struct process_request *request)
{
    struct span bytes = buf_span(&server.stdin_bytes);
    size_t unread = bytes.len;
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        unread += background_input_backlog(&background_at(place)->input);
    if (bytes.len && unread > request->max_stdin_bytes)
        return PROCESS_STDIN_FULL;
    if (bytes.len && !background_input_add(&process->input, bytes))
        return PROCESS_STDIN_CLOSED;
    if (request->ends_stdin)
        background_input_end(&process->input);
    return PROCESS_ACCEPTED;
}

static void hold_output(struct background *process, const struct process_request *request)
{
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++)
        background_output_hold(&process->outputs[i], request->reader, request->from[i]);
}

static void send_output(struct background *process, const struct process_request *request,
                        struct process_report *report)
{
    hold_output(process, request);
    process->has_news = false;
    report->quiet_ms = (uint64_t)(clock_ms() - process->wrote_ms);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        const struct output_ring *ring = &process->outputs[i].ring;
        uint64_t to = MIN(request->to[i], ring->written);
        report->from[i] = MIN(MAX(request->from[i], output_ring_start(ring)), to);
        for (uint64_t at = report->from[i]; at < to;) {
            struct span piece = output_ring_piece(ring, at, to);
            frame_stream_send_chunks(server.worker, i ? FRAME_STDERR : FRAME_STDOUT, piece);
            at += piece.len;
        }
    }
}

static void act_on(struct background *process, const struct process_request *request,
                   struct span fields)
{
    struct process_report report = {0};
    struct error err = {0};
    if (request->action == PROCESS_START && !background_start(process, request, fields, &err))
        report.refusal = PROCESS_CANNOT_START;
    else if (request->action == PROCESS_WRITE)
        report.refusal = write_stdin(process, request);
    else if (request->action == PROCESS_RESIZE)
        terminal_resize(&process->terminal, request->terminal);
    else if (request->action == PROCESS_READ)
        send_output(process, request, &report);
    else if (request->action == PROCESS_HOLD)
        hold_output(process, request);
    else if (request->action == PROCESS_SIGNAL)
        report.count = background_signal(process, (int)request->signal);
    buf_free(&server.stdin_bytes);
    report.state = state_of(process);
    send_report(report, span_of(err.message));
}

void process_requests_answer(uint32_t call, struct frame *frame)
{
    struct process_request request;
    if (!frame_take_struct(frame, &request, sizeof request) || request.place >= PROCESS_PLACES ||
        request.reader >= PROCESS_READERS)
        return;
    if (request.action == PROCESS_AWAIT)
        await_news(call, request.news);
    else if (request.action == PROCESS_LIST)
        send_list();
    else if (request.action == PROCESS_COUNT)
        send_count();
    else
        act_on(background_at(request.place), &request, frame->payload);
}
