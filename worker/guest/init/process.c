#include "guest/init/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/package_variables.h"
#include "guest/init/proc.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

enum { END_ALL_TIMEOUT_MS = 5000 };

void process_close_fds(int fds[PROCESS_FDS])
{
    for (int i = 0; i < PROCESS_FDS; i++)
        fd_release(&fds[i]);
}

void process_release_writers(struct process *process)
{
    for (size_t i = 0; i < ARRAY_LEN(process->output_writers); i++)
        fd_release(&process->output_writers[i]);
}

void process_close(struct process *process)
{
    process_close_fds(process->fds);
    process_release_writers(process);
}

static bool open_pipe(int *ours, int *theirs, bool child_reads)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *ours = child_reads ? ends[1] : ends[0];
    *theirs = child_reads ? ends[0] : ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

bool process_open_pipes(struct process *process, const struct process_options *options,
                        int child_fds[PROCESS_FDS], struct error *err)
{
    *process = NO_PROCESS;
    /* A program can open /dev/stdout only if its user owns the pipe. */
    switch_user_for_files(options->user);
    bool ok = true;
    for (int fd = 0; ok && fd < CONTROL_FD; fd++)
        ok = open_pipe(&process->fds[fd], &child_fds[fd], fd == STDIN_FILENO);
    switch_user_for_files(0);
    for (int i = 0; ok && options->keeps_output_writers && i < 2; i++)
        process->output_writers[i] = fcntl(child_fds[STDOUT_FILENO + i], F_DUPFD_CLOEXEC, 0);

    int pair[2] = {-1, -1};
    if (ok && options->control_type)
        ok = socketpair(AF_UNIX, options->control_type | SOCK_CLOEXEC, 0, pair) == 0;
    process->fds[CONTROL_FD] = pair[0];
    child_fds[CONTROL_FD] = pair[1];
    if (!ok)
        return error_set(err, ERR_SYSTEM, "cannot make pipes: %m");
    return true;
}

/* Uses the image's PATH, not the job's, which is for the job's own commands. */
static bool find_program(const char *name, char path[PATH_MAX], struct error *err)
{
    if (strchr(name, '/'))
        return text_format(path, PATH_MAX, "%s", name);
    const char *search = getenv("PATH") ?: "";
    for (const char *folder = search; *folder; folder += strspn(folder, ":")) {
        int len = (int)strcspn(folder, ":");
        if (*folder == '/' && text_format(path, PATH_MAX, "%.*s/%s", len, folder, name) &&
            access(path, X_OK) == 0)
            return true;
        folder += len;
    }
    if (text_format(path, PATH_MAX, TOOLS_FOLDER "/%s", name) && access(path, X_OK) == 0)
        return true;
    return error_set(err, ERR_NOT_FOUND, "it has no `%s` on its PATH (%s)", name, search);
}

/* The root is read-only, so the last answer still holds, and on some engines a search is slow. */
static bool find_program_again(const char *name, char path[PATH_MAX], struct error *err)
{
    static char last_name[NAME_MAX];
    static char last_path[PATH_MAX];
    if (*last_path && strcmp(name, last_name) == 0)
        return text_format(path, PATH_MAX, "%s", last_path);
    if (!find_program(name, path, err))
        return false;
    if (starts_with(path, "/usr/") && text_format(last_name, sizeof last_name, "%s", name))
        text_format(last_path, sizeof last_path, "%s", path);
    else
        *last_path = '\0';
    return true;
}

bool process_find_program(struct span fields, struct error *err)
{
    char path[PATH_MAX];
    return find_program(frame_field_next(&fields, FIELD_ARGUMENT) ?: "", path, err);
}

void process_set_variables(struct span fields)
{
    for (const char *variable = frame_field_next(&fields, FIELD_VARIABLE); variable;
         variable = frame_field_next(&fields, FIELD_VARIABLE)) {
        AUTO_FREE char *name = must_strdup(variable);
        char *equals = strchrnul(name, '=');
        if (*equals) {
            *equals = '\0';
            setenv(name, equals + 1, true);
        }
    }
}

void process_allow_stack(uint64_t bytes)
{
    /* libc maps as much for each thread, and the kernel refuses to map more than its memory. */
    struct sysinfo host;
    struct rlimit limit;
    if (sysinfo(&host) != 0 || getrlimit(RLIMIT_STACK, &limit) != 0)
        return;
    bytes = MIN(bytes, host.totalram * host.mem_unit / 2);
    /* Ruby 3.3 fills a stack of any finite size as it starts. With no limit, though, libc gives
     * each thread only 2 MiB. */
    char path[PATH_MAX];
    if (find_program("ruby", path, &(struct error){0}))
        bytes = RLIM_INFINITY;
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    setrlimit(RLIMIT_STACK, &limit);
}

/* So that init keeps its deadlines under load, and is not the one killed for memory. */
static void yield_to_init(bool is_server)
{
    AUTO_FD int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (!fd_write_all(fd, span_of(is_server ? "500" : JOB_OOM_SCORE)) ||
        setpriority(PRIO_PROCESS, 0, 19) != 0)
        return; /* A runtime may lack either; the limits hold all the same. */
}

/* Where there is no limit, process_allow_stack had its reason. */
static void lower_stack_limit(uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return;
    limit.rlim_cur = MIN(bytes, limit.rlim_cur);
    setrlimit(RLIMIT_STACK, &limit);
}

bool process_check_folder(struct span fields, struct error *err)
{
    const char *path = frame_field_next(&fields, FIELD_FOLDER);
    if (!path)
        return true;
    char inside[PATH_MAX];
    struct stat status;
    text_format(inside, sizeof inside, "%s/.", path);
    switch_user_for_files(JOB_USER);
    bool ok = stat(inside, &status) == 0 ||
              error_set(err, ERR_INVALID, "cwd: cannot enter %.300s: %m", path);
    switch_user_for_files(0);
    return ok;
}

static void enter_folder(struct span fields)
{
    const char *path = frame_field_next(&fields, FIELD_FOLDER);
    if (!path || chdir(path) == 0)
        return;
    dprintf(STDERR_FILENO, "sandq: cannot enter %s: %m\n", path);
    _exit(126);
}

/* Those of a run's options that a launcher would otherwise apply. */
static void apply_options(struct span fields)
{
    static const char stack[] = "stack=";
    for (const char *option = frame_field_next(&fields, FIELD_OPTION); option;
         option = frame_field_next(&fields, FIELD_OPTION)) {
        if (strcmp(option, "merged") == 0)
            dup2(STDOUT_FILENO, STDERR_FILENO);
        else if (starts_with(option, stack))
            lower_stack_limit(strtoull(option + strlen(stack), NULL, 10));
    }
}

static _Noreturn void exec_child(const char *path, const struct process_options *options,
                                 const int *fds)
{
    /* init's long-lived descriptors take the low numbers, so none of `fds` is overwritten. */
    for (int fd = 0; fd < PROCESS_FDS; fd++)
        if (fds[fd] >= 0 && dup2(fds[fd], fd) < 0)
            _exit(126);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    if (options->in_child)
        options->in_child(options->context);
    yield_to_init(options->user == 0);
    if (options->user != 0)
        switch_user_permanently(options->user);
    if (options->stdin_file && !freopen(options->stdin_file, "r", stdin))
        _exit(126);
    if (options->user != BUILD_USER)
        package_variables_set(options->control_type != 0);
    process_set_variables(options->fields);
    process_set_variables(options->more_fields);
    apply_options(options->fields);
    enter_folder(options->fields);

    struct span fields = options->fields;
    const char **argv = must_alloc((fields.len / 2 + 1) * sizeof *argv);
    size_t count = 0;
    for (const char *argument = frame_field_next(&fields, FIELD_ARGUMENT); argument;
         argument = frame_field_next(&fields, FIELD_ARGUMENT))
        argv[count++] = argument;
    execv(path, (char *const *)argv);
    dprintf(STDERR_FILENO, "sandq: cannot run %s: %m\n", path);
    _exit(126);
}

bool process_start(struct process *process, const struct process_options *options,
                   struct error *err)
{
    struct span fields = options->fields;
    char path[PATH_MAX];
    int child_fds[PROCESS_FDS] = {-1, -1, -1, -1};
    if (!find_program_again(frame_field_next(&fields, FIELD_ARGUMENT) ?: "", path, err) ||
        !process_open_pipes(process, options, child_fds, err))
        return false;
    if (options->before_start)
        options->before_start(process);
    process->pid = fork();
    if (process->pid == 0)
        exec_child(path, options, child_fds);
    bool started = process->pid > 0;
    if (!started)
        error_format(err, ERR_SYSTEM, "cannot start %s: %m", path);
    process_close_fds(child_fds);
    if (!started) {
        /* A pid of -1 would pass for a process, and to kill() it means all of them. */
        process_close(process);
        *process = NO_PROCESS;
    }
    return started;
}

void process_signal(uid_t user, pid_t pid, int number)
{
    /* As root, this would reach nobody. */
    switch_user_temporarily(user);
    kill(pid, number);
    switch_user_temporarily(0);
}

void process_signal_all(uid_t user, int number)
{
    process_signal(user, -1, number);
}

void process_kill_all(uid_t user)
{
    process_signal_all(user, SIGKILL);
}

/* kill() cannot tell, since it counts processes that it may not signal. */
bool process_others_remain(pid_t except_pid)
{
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    if (!processes.folder)
        return true;
    while (proc_list_next(&processes))
        if (processes.id != except_pid)
            return true;
    return false;
}

bool process_end_all(uid_t user, pid_t except_pid)
{
    int64_t deadline_ms = clock_ms() + END_ALL_TIMEOUT_MS;
    do {
        process_kill_all(user);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            ;
        if (!process_others_remain(except_pid))
            return true;
        clock_sleep_ms(1);
    } while (clock_ms() < deadline_ms);
    return false;
}
