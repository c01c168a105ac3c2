/* PID 1 of every sandbox. It serves the worker's frames until the attach stream closes; its exit
 * then ends the container, which is also how it answers any doubt. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest/init/build_folder.h"
#include "guest/init/folders.h"
#include "guest/init/install_client.h"
#include "guest/init/install_port.h"
#include "guest/init/network_leftovers.h"
#include "guest/init/output_files.h"
#include "guest/init/package_variables.h"
#include "guest/init/program.h"
#include "guest/init/reset.h"
#include "guest/init/safe_open.h"
#include "guest/init/seccomp.h"
#include "guest/init/session.h"
#include "guest/init/volumes.h"
#include "guest/init/writable_folders.h"
#include "guest/install_protocol.h"
#include "guest/thread_variables.h"

static bool become_ready(struct init *init, struct error *err)
{
    if (init->input.has_tests)
        reset_tests();
    input_files_forget(&init->input);
    proxy_reset(&init->proxy);
    if (!reset_after_job(err) || !launcher_prepare(&init->launcher, err) ||
        !network_check_clean(err))
        return false;
    if (cgroup_oom_kills(&init->cgroup) > 0)
        return error_set(err, ERR_NO_MEMORY, "memory ran out");
    struct ready_report report = {.host_cpus = init->host_cpus,
                                  .held_bytes = cgroup_held_bytes(&init->cgroup)};
    frame_stream_send(&init->worker, FRAME_READY, SPAN_OF_STRUCT(report), (struct span){0});
    return true;
}

static unsigned count_host_cpus(void)
{
    cpu_set_t allowed;
    /* It fails only where there are more than the set can hold. */
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed)
                                                               : CPU_SETSIZE;
}

static void apply_limits(struct init *init, const struct setup_request *request)
{
    init->cpus = MIN(request->cpus, init->host_cpus);
    /* A stack's room to grow is fixed at exec, and a fork server outlasts a resize. So it gets all
     * that it can, and each job's process lowers its own limit. */
    process_allow_stack(request->mode == LAUNCH_FORK ? UINT64_MAX : request->stack_bytes);
}

static bool set_up(struct init *init, struct frame *frame, struct error *err)
{
    struct setup_request request;
    if (!frame_take_struct(frame, &request, sizeof request))
        return error_set(err, ERR_SYSTEM, "a malformed setup frame");
    init->host_cpus = count_host_cpus();
    apply_limits(init, &request);
    package_variables_prepare(&request);
    if (!writable_folders_prepare(frame->payload, err) || !volumes_prepare(frame->payload, err))
        return false;
    if (request.session)
        safe_open_prepare(frame->payload);
    if (request.proxied && !proxy_listen(&init->proxy, &init->worker, err))
        return false;
    if (!launcher_start(&init->launcher, (enum launch_mode)request.mode, frame->payload, err) ||
        !become_ready(init, err))
        return false;
    if (request.session)
        return install_port_listen(&init->worker, err) && session_serve(init, err);
    return true;
}

/* Returns whether that changed them. */
static bool set_thread_variables(double cpus)
{
    char count[16];
    unsigned whole = (unsigned)cpus;
    text_format(count, sizeof count, "%u", whole + (whole < cpus));
    bool changed = strcmp(getenv(thread_variables[0]) ?: "", count) != 0;
    for (size_t i = 0; changed && i < ARRAY_LEN(thread_variables); i++)
        setenv(thread_variables[i], count, true);
    return changed;
}

static bool resize(struct init *init, struct frame *frame, struct error *err)
{
    struct setup_request request;
    if (!frame_take_struct(frame, &request, sizeof request))
        return error_set(err, ERR_SYSTEM, "a malformed resize frame");
    apply_limits(init, &request);
    bool has_new_variables = set_thread_variables(request.cpus);
    /* A spare that came from exec has sized its stack and its heap for the old limits. */
    bool is_outdated =
        request.mode == LAUNCH_SPARE || (request.mode == LAUNCH_FORK && has_new_variables);
    if (is_outdated && !launcher_restart(&init->launcher, frame->payload, err))
        return false;
    return become_ready(init, err);
}

/* The spare may have read the job's source, so it goes too. */
static bool abandon_job(struct init *init, struct error *err)
{
    return launcher_discard_spare(&init->launcher, err) && become_ready(init, err);
}

static bool execute(struct init *init, struct run *run, struct error *err)
{
    if (run->request.kind == RUN_INSPECTOR) {
        program_inspect(init, run);
        return true;
    }
    if (run->request.kind == RUN_INSTALLER)
        network_stop_checking();
    if (run->request.has_feedback && !output_files_make_feedback_folder(err))
        return false;
    if (!program_run(init, run, err))
        return false;
    if (run->request.kind == RUN_COMPILER)
        reset_after_compiler();
    else
        output_files_send_all(init, run, NULL);
    if (run->report.wait_status == 0)
        return volumes_mark_filled(run->fields, err);
    return true;
}

static bool handle_run(struct init *init, struct frame *frame, struct error *err)
{
    AUTO_BUF struct buf fields = {0};
    struct run run;
    if (!run_from_frame(&run, frame, &fields, err) || !execute(init, &run, err))
        return false;
    run_send_report(&run, &init->worker);
    if (run.report.flags & RUN_OUT_OF_MEMORY)
        return error_set(err, ERR_NO_MEMORY, "memory ran out");
    if (run_keeps_files(run.request.kind) && run.report.wait_status == 0)
        return true;
    if (run.request.kind == RUN_INSPECTOR)
        return abandon_job(init, err);
    return become_ready(init, err);
}

static bool handle_frame(struct init *init, struct frame *frame, struct error *err)
{
    switch (frame->type) {
    case FRAME_SETUP:
        return set_up(init, frame, err);
    case FRAME_RESIZE:
        return resize(init, frame, err);
    case FRAME_FILE:
        return input_files_begin(&init->input, frame, err);
    case FRAME_DATA:
        return input_files_add_data(&init->input, frame->payload, err);
    case FRAME_RUN:
        return handle_run(init, frame, err);
    case FRAME_FETCH_BUILD:
        return build_folder_send(&init->worker, frame, err);
    case FRAME_BUILD_PIECE:
        return build_folder_add_piece(frame, err);
    case FRAME_FORGET_BUILD:
        return reset_build(err);
    case FRAME_ABANDON:
        return abandon_job(init, err);
    default:
        /* These can cross the end of the run that they were meant for. */
        if (frame->type == FRAME_KILL || frame->type == FRAME_STDIN || frame->type == FRAME_ACK ||
            frame->type == FRAME_IDLE || frame->type == FRAME_SIGNAL || frame_is_for_tunnel(frame))
            return true;
        return error_set(err, ERR_SYSTEM, "an unexpected frame");
    }
}

static bool serve(struct init *init, struct error *err)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    init->child_exits = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    folder_find_work();
    if (init->child_exits < 0 || chdir(folder_path(FOLDER_WORK)) != 0)
        return error_set(err, ERR_SYSTEM, "cannot start: %m");
    if (!seccomp_install(err))
        return false;

    for (struct frame frame; frame_stream_await(&init->worker, &frame);)
        if (!handle_frame(init, &frame, err))
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], INSTALL_OPTION) == 0)
        return install_client_run(
            (struct strings){.items = (const char **)argv + 2, .count = (size_t)argc - 2});
    struct init init = {
        .worker = frame_stream_create(),
        .input = input_files_create(),
        .proxy.listener = -1,
        .cgroup = cgroup_open(CGROUP_ROOT),
    };
    struct error err = {0};
    if (serve(&init, &err))
        return 0;
    uint32_t code = cgroup_oom_kills(&init.cgroup) > 0 ? ERR_NO_MEMORY : err.code;
    frame_stream_send(&init.worker, FRAME_FAILED, SPAN_OF_STRUCT(code), span_of(err.message));
    frame_stream_flush(&init.worker);
    return 1;
}
