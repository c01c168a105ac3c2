#include "guest/init/kernel_table.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/background.h"
#include "guest/init/switch_user.h"

enum { STOP_TIMEOUT_MS = 2000 };

struct kernel *kernels_find(struct kernel_table *table, uint64_t id)
{
    struct kernel *vacant = NULL;
    for (struct kernel *kernel = table->places; kernel < table->places + MAX_KERNELS; kernel++) {
        if (kernel->is_used && kernel->id == id)
            return kernel;
        if (!kernel->is_used && !vacant)
            vacant = kernel;
    }
    if (vacant)
        *vacant = (struct kernel){.is_used = true,
                                  .can_save = true,
                                  .id = id,
                                  .process = NO_PROCESS,
                                  .dropped = {{.fd = -1}, {.fd = -1}}};
    return vacant;
}

bool kernels_have_pid(const struct kernel_table *table, pid_t pid)
{
    for (size_t place = 0; pid && place < MAX_KERNELS; place++)
        if (table->places[place].process.pid == pid)
            return true;
    return false;
}

void kernels_reap(struct kernel_table *table)
{
    int status = 0;
    for (;;) {
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid <= 0)
            return;
        background_note_exit(pid, status);
        for (struct kernel *each = table->places; each < table->places + MAX_KERNELS; each++) {
            if (each->process.pid == pid) {
                each->process.pid = 0;
                each->lost = true;
                each->wait_status = (uint64_t)status;
            }
        }
    }
}

static void drop_output(void *context)
{
    static char bytes[FRAME_CHUNK];
    const struct watch *watch = context;
    if (read(watch->fd, bytes, sizeof bytes) == 0)
        watch_remove(watch);
}

/* The watches only borrow the descriptors. */
static void set_dropping(struct kernel *kernel, bool drops)
{
    for (int stream = 0; stream < 2; stream++) {
        struct watch *watch = &kernel->dropped[stream];
        if (watch->fd >= 0)
            watch_remove(watch);
        *watch = (struct watch){.fd = drops ? kernel->process.fds[STDOUT_FILENO + stream] : -1,
                                .on_ready = drop_output,
                                .context = watch};
        if (watch->fd >= 0 && !watch_set(watch, EPOLLIN))
            watch->fd = -1;
    }
}

/* Linux kills the largest process, which need not be the one that asks for more. The score is added
 * to its size, in thousandths of the limit. A runtime may lack it. */
static bool set_oom_score(const struct kernel *kernel, const char *score)
{
    char path[48];
    if (!kernel->process.pid)
        return false;
    text_format(path, sizeof path, "/proc/%d/oom_score_adj", kernel->process.pid);
    switch_user_for_files(JOB_USER);
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    switch_user_for_files(0);
    return fd_write_all(fd, span_of(score));
}

void kernels_make_latest(struct kernel_table *table, struct kernel *kernel)
{
    if (kernel == table->latest)
        return;
    if (table->latest) {
        set_dropping(table->latest, true);
        set_oom_score(table->latest, "100");
    }
    set_dropping(kernel, false);
    set_oom_score(kernel, JOB_OOM_SCORE);
    table->latest = kernel;
}

void kernels_stop(struct kernel_table *table, struct kernel *kernel)
{
    int64_t deadline_ms = clock_ms() + STOP_TIMEOUT_MS;
    if (kernel->process.pid)
        process_signal(JOB_USER, -kernel->process.pid, SIGKILL);
    for (kernels_reap(table); kernel->process.pid && clock_ms() < deadline_ms; kernels_reap(table))
        clock_sleep_ms(1);
    set_dropping(kernel, false);
    process_close(&kernel->process);
    kernel->process.pid = 0;
    kernel->is_used = false;
    if (table->latest == kernel)
        table->latest = NULL;
}
