#include "guest/init/session_resize.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "guest/init/proc.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

static bool set_stack_limits(const struct rlimit *limit)
{
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    while (proc_list_next(&processes))
        if (prlimit(processes.id, RLIMIT_STACK, limit, NULL) != 0 && errno != ESRCH)
            return false;
    return true;
}

/* Without a capability, only a process of the same user and group may set another's limits. */
static bool pass_stack_limit_on(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || setresgid(JOB_USER, 0, 0) != 0)
        return false;
    switch_user_temporarily(JOB_USER);
    bool ok = set_stack_limits(&limit);
    switch_user_temporarily(0);
    return setresgid(0, 0, 0) == 0 && ok;
}

bool session_resize(struct init *init, struct frame *frame, struct error *err)
{
    struct setup_request request;
    if (!frame_take_struct(frame, &request, sizeof request))
        return error_set(err, ERR_SYSTEM, "a malformed resize frame");
    init->cpus = MIN(request.cpus, init->host_cpus);
    process_allow_stack(request.stack_bytes);
    if (!pass_stack_limit_on())
        return error_set(err, ERR_SYSTEM, "cannot set the interpreter's stack limit");
    struct ready_report report = {.host_cpus = init->host_cpus};
    frame_stream_send(&init->worker, FRAME_READY, SPAN_OF_STRUCT(report), (struct span){0});
    frame_stream_flush(&init->worker);
    return true;
}
