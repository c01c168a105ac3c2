#include "batch/io.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "batch/job.h"
#include "batch/sender.h"
#include "broker/broker.h"
#include "common/thread.h"
#include "common/utf8.h"

enum { WRITES_A_TURN = 1024 };

struct pump {
    const struct batch_options *options;
    struct batch_tally *tally;
    struct progress progress;
    struct conveyor *conveyor;
    struct splitter *splitter;
    size_t max_job_bytes;
    bool hungry;     /* The splitter has used up what was read. */
    struct buf line; /* Being written. */
    size_t line_written;
    bool to_file, holds_old_output;
    int watcher;
};

static bool read_input(struct pump *pump, struct error *err)
{
    if (!pump->hungry || !fd_wait_readable(pump->options->input, 0))
        return true;
    char chunk[SPLITTER_CHUNK];
    ssize_t got = read(pump->options->input, chunk, sizeof chunk);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ||
               error_set(err, ERR_SYSTEM, "cannot read %s: %s", pump->options->input_name,
                         strerror(errno));
    splitter_feed(pump->splitter, (struct span){chunk, (size_t)got});
    pump->hungry = false;
    return true;
}

static bool add_entry(struct pump *pump, const struct batch_entry *entry, struct error *err)
{
    struct batch_place place = {pump->options->name, ++pump->tally->read, entry->line,
                                entry->column};
    struct span note = {(const char *)&place, sizeof place};
    pump->tally->bytes_read = splitter_bytes_used(pump->splitter);
    struct error fault = {0};
    AUTO_BUF struct buf job = {.max = pump->max_job_bytes};
    if (batch_job_build(entry, &place, &job, &fault))
        return conveyor_add_job(pump->conveyor, buf_span(&job), note, err);
    AUTO_BUF struct buf refusal = batch_job_refusal(&place, &fault);
    return conveyor_add_result(pump->conveyor, buf_span(&refusal), note, err);
}

static bool wants_entry(const struct pump *pump)
{
    return !pump->hungry && !pump->tally->read_all && conveyor_has_room(pump->conveyor);
}

static bool add_entries(struct pump *pump, struct error *err)
{
    while (wants_entry(pump)) {
        struct batch_entry entry;
        enum split split = splitter_next(pump->splitter, &entry, err);
        if (split == SPLIT_FAILED)
            return error_wrap(err, "cannot read %s", pump->options->input_name);
        if (split == SPLIT_ENTRY && !add_entry(pump, &entry, err))
            return false;
        pump->hungry = split == SPLIT_HUNGRY;
        pump->tally->read_all = split == SPLIT_END;
    }
    return true;
}

static bool has_output(const struct pump *pump)
{
    return pump->line_written < pump->line.len || conveyor_has_next(pump->conveyor);
}

static bool report_output(const struct pump *pump, struct error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot write to %s: %s", pump->options->output_name,
                     strerror(errno));
}

static bool drop_old_output(struct pump *pump, struct error *err)
{
    bool dropped = !pump->holds_old_output || ftruncate(pump->options->output, 0) == 0;
    pump->holds_old_output = false;
    return dropped || report_output(pump, err);
}

static bool take_line(struct pump *pump, struct error *err)
{
    struct parcel parcel;
    if (!drop_old_output(pump, err) || !conveyor_take(pump->conveyor, &parcel, err))
        return false;
    buf_free(&pump->line);
    AUTO_BUF struct buf json = batch_job_output((const void *)parcel.note.data, parcel.result);
    pump->line = (struct buf){.max = 3 * json.len};
    utf8_add_json_escaped(&pump->line, buf_span(&json));
    pump->line_written = 0;
    return true;
}

static bool write_piece(struct pump *pump, struct error *err)
{
    if (pump->line_written == pump->line.len && !take_line(pump, err))
        return false;
    progress_make_way(&pump->progress);
    /* A pipe that poll calls writable takes PIPE_BUF without blocking, and maybe no more. */
    size_t left = pump->line.len - pump->line_written;
    ssize_t done = write(pump->options->output, pump->line.data + pump->line_written,
                         pump->to_file ? left : MIN(left, PIPE_BUF));
    if (done < 0)
        return errno == EAGAIN || errno == EINTR || report_output(pump, err);
    pump->line_written += (size_t)done;
    pump->tally->mid_line = pump->line_written < pump->line.len;
    if (!pump->tally->mid_line)
        batch_tally_add(pump->tally, (struct span){pump->line.data, pump->line.len - 1});
    return true;
}

static bool write_output(struct pump *pump, struct error *err)
{
    struct pollfd output = {.fd = pump->options->output, .events = POLLOUT};
    for (int i = 0; i < WRITES_A_TURN && has_output(pump) && poll(&output, 1, 0) > 0; i++)
        if (!write_piece(pump, err))
            return false;
    return true;
}

/* Returns false for a descriptor that epoll refuses, such as a file's: it is always ready. */
static bool watch(const struct pump *pump, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events};
    return epoll_ctl(pump->watcher, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* Returns on an answer, an interrupt, or once a stream that holds the batch up is ready. */
static bool await_anything(struct pump *pump, struct error *err)
{
    const struct batch_options *options = pump->options;
    bool writing = has_output(pump);
    bool ready = pump->hungry && !watch(pump, options->input, EPOLLIN);
    ready |= writing && !watch(pump, options->output, EPOLLOUT);
    bool ok = conveyor_await(pump->conveyor, ready ? 0 : BROKER_POLL_MS, pump->watcher, err);
    if (pump->hungry)
        epoll_ctl(pump->watcher, EPOLL_CTL_DEL, options->input, NULL);
    if (writing)
        epoll_ctl(pump->watcher, EPOLL_CTL_DEL, options->output, NULL);
    return ok;
}

static bool run(struct pump *pump, struct error *err)
{
    struct batch_tally *tally = pump->tally;
    if (pump->watcher < 0 || !watch(pump, pump->options->interrupts, EPOLLIN))
        return error_set(err, ERR_SYSTEM, "cannot watch for signals: %s", strerror(errno));
    /* Ctrl-C ends a pipe's writer too, so look before taking its end for the input's. */
    while (!fd_wait_readable(pump->options->interrupts, 0)) {
        if (!write_output(pump, err) || !read_input(pump, err) || !add_entries(pump, err))
            return false;
        tally->answered = conveyor_count_answered(pump->conveyor);
        progress_update(&pump->progress, tally);
        if (tally->read_all && tally->written == tally->read)
            return drop_old_output(pump, err);
        if (!await_anything(pump, err))
            return false;
    }
    return error_set(err, ERR_CONFLICT, "interrupted");
}

bool batch_pump(const struct config *config, const struct batch_options *options,
                struct batch_tally *tally, struct error *err)
{
    struct conveyor *conveyor = conveyor_open(config, options->in_flight, err);
    if (!conveyor)
        return false;
    struct stat output;
    bool to_file = fstat(options->output, &output) == 0 && S_ISREG(output.st_mode);
    struct pump pump = {
        .options = options,
        .tally = tally,
        .progress = progress_begin(options->input, options->output),
        .conveyor = conveyor,
        .splitter = splitter_create(config_max_message(config)),
        .max_job_bytes = config_max_message(config),
        .hungry = true,
        .to_file = to_file,
        .holds_old_output = to_file && options->replaces_output,
        .watcher = epoll_create1(EPOLL_CLOEXEC),
    };
    bool finished = run(&pump, err);
    if (finished || tally->read)
        progress_end(&pump.progress, tally);
    conveyor_close(conveyor);
    splitter_free(pump.splitter);
    buf_free(&pump.line);
    fd_release(&pump.watcher);
    return finished;
}
