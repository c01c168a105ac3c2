#include "guest/init/background.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/lineage.h"
#include "guest/init/proc.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

enum { SET_UP_TIMEOUT_MS = 1000 };

static struct {
    const struct init *init;
    void (*on_news)(void);
    struct background places[PROCESS_PLACES];
    uint64_t last_serial, news;
    uint64_t oom_kills; /* Those that have been blamed on a process, or came before one. */
} table;

void background_set_up(const struct init *init, void (*on_news)(void))
{
    table.init = init;
    table.on_news = on_news;
}

uint64_t background_news(void)
{
    return table.news;
}

struct background *background_at(size_t place)
{
    return &table.places[place];
}

static void announce(struct background *process)
{
    process->has_news = true;
    table.news++;
    table.on_news();
}

static void note_output(void *context)
{
    struct background *process = context;
    process->wrote_ms = clock_ms();
    if (!process->has_news)
        announce(process);
}

static void forget(struct background *process)
{
    if (!process->serial)
        return;
    alarm_clear(&process->time_limit);
    background_input_close(&process->input);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++)
        background_output_free(&process->outputs[i]);
    terminal_close(&process->terminal);
}

struct child_setup {
    uint64_t serial;
    bool has_no_stdin;
    struct terminal terminal;
    int done[2]; /* A pipe, which the child closes. */
};

static void set_child_up(const void *context)
{
    const struct child_setup *setup = context;
    lineage_mark_self(setup->serial);
    if (setup->terminal.slave >= 0)
        terminal_attach_self(&setup->terminal);
    close(setup->done[1]);
}

/* It waits until the child has its mark, its group and its terminal, so that no later signal or
 * Ctrl-C misses it. Until then the child is root's, and the session's code cannot hold it up. */
static bool spawn(struct process *child, struct child_setup *setup, struct span fields,
                  struct error *err)
{
    if (pipe2(setup->done, O_CLOEXEC) != 0)
        return error_set(err, ERR_SYSTEM, "cannot make pipes: %m");
    struct process_options options = {
        .fields = fields,
        .user = JOB_USER,
        /* Given a pipe, even an empty one, a tool such as rg would read that and no file. */
        .stdin_file = setup->has_no_stdin ? "/dev/null" : NULL,
        .in_child = set_child_up,
        .context = setup,
    };
    bool started = process_start(child, &options, err);
    close(setup->done[1]);
    if (started)
        poll(&(struct pollfd){.fd = setup->done[0], .events = POLLIN}, 1, SET_UP_TIMEOUT_MS);
    close(setup->done[0]);
    if (!started && err->code == ERR_NOT_FOUND)
        return error_wrap(err, "the image cannot run a command");
    if (!started)
        error_suffix(err, "; end other processes, or open a session with a higher limits.pids");
    return started;
}

static void open_streams(struct background *process, struct process *child,
                         const struct process_request *request)
{
    int *fds = child->fds;
    bool has_terminal = process->terminal.master >= 0;
    if (has_terminal) {
        process_close_fds(fds);
        /* Each watch needs a descriptor of its own. */
        fds[STDIN_FILENO] = fcntl(process->terminal.master, F_DUPFD_CLOEXEC, 0);
        fds[STDOUT_FILENO] = fcntl(process->terminal.master, F_DUPFD_CLOEXEC, 0);
    }
    background_input_open(&process->input, fds[STDIN_FILENO], has_terminal);
    if (request->ends_stdin)
        background_input_end(&process->input);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        process->outputs[i] = (struct background_output){
            .ring.capacity = request->kept_bytes, .on_change = note_output, .context = process};
        background_output_open(&process->outputs[i], fds[STDOUT_FILENO + i]);
        background_output_hold(&process->outputs[i], request->reader, 0);
    }
}

/* Root can signal it only until it has become the job's user. */
static void send_signal(pid_t pid, int number)
{
    if (kill(pid, number) != 0)
        process_signal(JOB_USER, pid, number);
}

/* Readers stop at this end, so all that was written by then must be in the ring, or count as lost.
 */
static void on_time_limit(void *context)
{
    struct background *process = context;
    process->timed_out = process->running;
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        background_output_release(&process->outputs[i]);
        background_output_drain(&process->outputs[i]);
        process->timed_out |= process->outputs[i].watch.fd >= 0;
    }
    if (process->running) {
        process->was_killed = true;
        send_signal(process->pid, SIGKILL);
    } else if (process->timed_out) {
        announce(process);
    }
}

bool background_start(struct background *process, const struct process_request *request,
                      struct span fields, struct error *err)
{
    struct child_setup setup = {
        .serial = ++table.last_serial, .has_no_stdin = request->ends_stdin, .terminal = {-1, -1}};
    struct process child = NO_PROCESS;
    if (!process_check_folder(fields, err))
        return false;
    if ((request->terminal.rows && !terminal_open(&setup.terminal, request->terminal, err)) ||
        !spawn(&child, &setup, fields, err)) {
        terminal_close(&setup.terminal);
        return false;
    }
    forget(process);
    *process = (struct background){
        .serial = setup.serial, .pid = child.pid, .running = true, .terminal = setup.terminal};
    open_streams(process, &child, request);
    int64_t kill_at_ms = clock_ms() + (int64_t)request->kill_after_ms;
    if (request->kill_after_ms &&
        !alarm_set(&process->time_limit, kill_at_ms, on_time_limit, process))
        on_time_limit(process);
    table.oom_kills = cgroup_oom_kills(&table.init->cgroup);
    return true;
}

static bool is_blamed_on_memory(const struct background *process)
{
    int status = process->wait_status;
    /* The second is how a shell reports its command's death. */
    bool was_sigkill =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 128 + SIGKILL;
    uint64_t before = table.oom_kills;
    if (!was_sigkill || process->was_killed)
        return false;
    table.oom_kills = cgroup_oom_kills(&table.init->cgroup);
    return table.oom_kills > before;
}

void background_note_exit(pid_t pid, int wait_status)
{
    struct background *process = table.places;
    while (process < table.places + PROCESS_PLACES && !(process->running && process->pid == pid))
        process++;
    if (process == table.places + PROCESS_PLACES)
        return;
    process->running = false;
    process->wait_status = wait_status;
    process->out_of_memory = is_blamed_on_memory(process);
    background_input_close(&process->input);
    /* init kept the terminal open until now, or a program that closes its streams would lose it. */
    terminal_close(&process->terminal);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        if (process->timed_out)
            background_output_release(&process->outputs[i]);
        background_output_drain(&process->outputs[i]);
    }
    announce(process);
}

uint64_t background_serial_of(const struct proc_status *status)
{
    if (!table.last_serial)
        return 0;
    /* Only while it runs, since its number may then go to another. */
    for (const struct background *each = table.places; each < table.places + PROCESS_PLACES; each++)
        if (each->running && each->pid == status->session)
            return each->serial;
    return lineage_of(status->pid);
}

/* Its group gets the signal at one stroke, which no fork can outrun. */
unsigned background_signal(struct background *process, int number)
{
    unsigned alive = 0;
    if (number == SIGKILL && process->running)
        process->was_killed = true;
    if (process->running)
        send_signal(-process->pid, number);
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    for (struct proc_status status; proc_list_next(&processes);) {
        if (!proc_status_read(processes.id, &status) ||
            background_serial_of(&status) != process->serial)
            continue;
        alive += !status.is_dead;
        if (!process->running || status.group != process->pid)
            process_signal(JOB_USER, status.pid, number);
    }
    return alive;
}
