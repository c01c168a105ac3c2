#include "guest/init/session.h"

#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/output_files.h"
#include "guest/init/reset.h"
#include "guest/init/session_resize.h"
#include "guest/init/side_calls.h"
#include "guest/init/watches.h"

enum { LONGEST_TICK_MS = 20 };

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct timespec now_by(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now;
}

/* Files are dated by a clock that ticks every few milliseconds. A turn starts in a tick of its
 * own, or it would seem to have made the files of the step before. */
static struct timespec await_next_tick(const struct session_server *session)
{
    for (int waited_ms = 0; waited_ms < LONGEST_TICK_MS; waited_ms++) {
        if (nanoseconds(now_by(CLOCK_REALTIME_COARSE)) > session->last_change_ns)
            break;
        clock_sleep_ms(1);
    }
    return now_by(CLOCK_REALTIME_COARSE);
}

static void note_change(struct session_server *session)
{
    session->last_change_ns = nanoseconds(now_by(CLOCK_REALTIME));
}

static bool run_turn(struct session_server *session, struct run *run, struct error *err)
{
    struct init *init = session->init;
    idle_watch_allow(&session->idle, UINT64_MAX);
    reset_reports(); /* First, since they may be what left no space for this turn's code. */
    if (!session_files_end_upload(&session->upload, init, run))
        return true;
    struct timespec since = await_next_tick(session);
    session->turn_runs = true;
    bool has_run = kernel_run_turn(&session->kernels, init, run, err);
    session->turn_runs = false;
    unlink(VARIABLES_FILE);
    if (has_run) {
        session->has_run_turn = true;
        if (output_files_send_all(init, run, &since) && run->request.file_bytes)
            note_change(session);
        return true;
    }
    /* Once the session is open, its files are worth keeping even without an interpreter. */
    session_files_refuse(init, run, err);
    if (err->code == ERR_NOT_FOUND || err->code == ERR_INVALID)
        run->report.wait_status =
            (uint64_t)W_EXITCODE(err->code == ERR_INVALID ? EXIT_NO_FOLDER : EXIT_NO_PROGRAM, 0);
    return session->has_run_turn;
}

/* It leaves the allowance of memory alone, since the session is not charged its limit for this. */
static void stop_kernel(struct session_server *session, const struct run *run)
{
    struct kernel *kernel = kernels_find(&session->kernels, run->request.kernel.id);
    if (kernel)
        kernels_stop(&session->kernels, kernel);
    idle_watch_report(&session->idle);
    run_send_report(run, &session->init->worker);
}

static bool handle_run(struct session_server *session, struct frame *frame, struct error *err)
{
    struct init *init = session->init;
    AUTO_BUF struct buf fields = {0};
    struct run run;
    if (!run_from_frame(&run, frame, &fields, err))
        return false;
    if (run.request.kind == RUN_STOP_KERNEL) {
        stop_kernel(session, &run);
        return true;
    }
    if (run.request.kind == RUN_WRITES) {
        session_files_end_upload(&session->upload, init, &run);
        note_change(session);
    } else if (!run_turn(session, &run, err)) {
        return false;
    }
    idle_watch_restart(&session->idle);
    run_send_report(&run, &init->worker);
    return true;
}

static void allow_memory(struct session_server *session, struct frame *frame)
{
    uint64_t mb = 0;
    if (frame_take_struct(frame, &mb, sizeof mb))
        idle_watch_allow(&session->idle, mb);
}

static void send_usage(struct session_server *session)
{
    idle_watch_report(&session->idle);
    frame_stream_flush(&session->init->worker);
}

static bool handle_frame(struct session_server *session, struct frame *frame, struct error *err)
{
    if (frame->type == FRAME_FILE || frame->type == FRAME_RUN)
        state_save_overtake(&session->save);
    if (frame->type == FRAME_FILE)
        session_files_begin_file(&session->upload, frame);
    else if (frame->type == FRAME_DATA)
        session_files_add_data(&session->upload, frame->payload);
    else if (frame_is_for_tunnel(frame))
        tunnel_take(&session->init->proxy.tunnel, frame);
    else if (frame->type == FRAME_ALLOW_MEMORY)
        allow_memory(session, frame);
    else if (frame->type == FRAME_USAGE)
        send_usage(session);
    else if (frame->type == FRAME_KERNELS)
        state_save_resume(&session->save, frame);
    else if (frame->type == FRAME_RESIZE)
        return session_resize(session->init, frame, err);
    else if (frame->type == FRAME_RUN)
        return handle_run(session, frame, err);
    return true;
}

/* Between turns, output is dropped, so that a background process does not block on it. */
static void wait_for_worker(struct session_server *session)
{
    static char dropped[FRAME_CHUNK];
    struct init *init = session->init;
    struct process none = NO_PROCESS;
    struct process *latest = session->kernels.latest ? &session->kernels.latest->process : &none;
    enum { WORKER, WATCHES, CHILDREN, OUT, ERR, PROXY };
    int *fds[PROXY] = {[WORKER] = &(int){STDIN_FILENO},
                       [WATCHES] = &(int){watches_fd()},
                       [CHILDREN] = &init->child_exits,
                       [OUT] = &latest->fds[STDOUT_FILENO],
                       [ERR] = &latest->fds[STDERR_FILENO]};
    struct pollfd watched[PROXY + PROXY_WATCHED];
    for (int i = 0; i < PROXY; i++)
        watched[i] = (struct pollfd){.fd = *fds[i], .events = POLLIN};
    size_t count = PROXY + proxy_watch(&init->proxy, watched + PROXY);
    poll(watched, count, idle_watch_sample(&session->idle));
    for (int i = CHILDREN; i < PROXY; i++)
        if (watched[i].revents && read(*fds[i], dropped, sizeof dropped) == 0)
            fd_release(fds[i]);
    if (watched[CHILDREN].revents)
        kernels_reap(&session->kernels);
    if (watched[WATCHES].revents)
        watches_serve();
    proxy_serve(&init->proxy, watched + PROXY);
    if (watched[WORKER].revents)
        frame_stream_read(&init->worker);
}

bool session_serve(struct init *init, struct error *err)
{
    struct session_server session = {
        .init = init,
        .upload = {.fd = -1, .files = &init->input.files},
        .idle = idle_watch_start(init),
    };
    session.save = state_save_create(init, &session.kernels, &session.idle, &session.turn_runs);
    side_calls_listen(&session);
    frame_stream_flush(&init->worker);
    while (!init->worker.closed) {
        struct frame frame;
        if (!frame_stream_take(&init->worker, &frame))
            wait_for_worker(&session);
        else if (!handle_frame(&session, &frame, err))
            return false;
    }
    return true;
}
