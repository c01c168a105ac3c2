/* PID 1 of every sandbox. It serves the worker's frames until the attach stream closes; its exit
 * then ends the container, which is also how it answers any doubt. */
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "guest/init/collect.h"
#include "guest/init/reset.h"
#include "guest/init/run.h"
#include "guest/layout.h"

static bool become_ready(struct init *init, struct error *err)
{
    stage_forget(&init->stage);
    if (!reset_after_job(err) || !launcher_prepare(&init->launcher, err))
        return false;
    if (cgroup_oom_kills(&init->cgroup) > 0)
        return error_set(err, ERR_NO_MEMORY, "memory ran out");
    link_send(&init->link, FRAME_READY, (struct span){0}, (struct span){0});
    return true;
}

static bool set_up(struct init *init, struct frame *frame, struct error *err)
{
    struct setup_request request;
    if (!frame_take_struct(frame, &request, sizeof request))
        return error_set(err, ERR_SYSTEM, "a malformed setup frame");
    return launcher_start(&init->launcher, (enum launch_mode)request.mode, frame->payload, err) &&
           become_ready(init, err);
}

static bool run(struct init *init, struct frame *frame, struct error *err)
{
    struct run_request request;
    if (!frame_take_struct(frame, &request, sizeof request))
        return error_set(err, ERR_SYSTEM, "a malformed run frame");
    /* A copy, since the link reads on during the run. */
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD};
    buf_add_span(&fields, frame->payload);

    struct run_report report = {0};
    if (!run_program(init, &request, buf_span(&fields), &report, err))
        return false;
    bool compiled = request.kind == RUN_COMPILER;
    if (compiled)
        reset_after_compiler();
    else if (!collect_outputs(&init->link, &init->stage, &request, buf_span(&fields)))
        report.flags |= RUN_FILES_CUT;
    link_send(&init->link, FRAME_EXIT, SPAN_OF_STRUCT(report), (struct span){0});
    link_flush(&init->link);

    if (report.flags & RUN_OUT_OF_MEMORY)
        return error_set(err, ERR_NO_MEMORY, "memory ran out");
    return (compiled && report.wait_status == 0) || become_ready(init, err);
}

static bool obey(struct init *init, struct frame *frame, struct error *err)
{
    switch (frame->type) {
    case FRAME_SETUP:
        return set_up(init, frame, err);
    case FRAME_FILE:
        return stage_begin_file(&init->stage, frame, err);
    case FRAME_DATA:
        return stage_add_data(&init->stage, frame->payload, err);
    case FRAME_RUN:
        return run(init, frame, err);
    case FRAME_FORGET_BUILD:
        return reset_build(err);
    case FRAME_KILL:
        return true;
    default:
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
    /* Not the container's WorkingDir, which would cost the folder its mode. */
    if (init->child_exits < 0 || chdir(WORK_FOLDER) != 0)
        return error_set(err, ERR_SYSTEM, "cannot start: %m");

    for (struct frame frame; link_await(&init->link, &frame);)
        if (!obey(init, &frame, err))
            return false;
    return true;
}

int main(void)
{
    struct init init = {
        .link = link_create(),
        .stage = stage_create(),
        .cgroup = cgroup_open("/sys/fs/cgroup"),
    };
    struct error err = {0};
    if (serve(&init, &err))
        return 0;
    uint32_t code = cgroup_oom_kills(&init.cgroup) > 0 ? ERR_NO_MEMORY : err.code;
    link_send(&init.link, FRAME_FAILED, SPAN_OF_STRUCT(code), span_of(err.message));
    link_flush(&init.link);
    return 1;
}
