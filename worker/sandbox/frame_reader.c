#include "sandbox/frame_reader.h"

#include "job/output_order.h"
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

static char *expect_content(struct frame_reader *reader, uint64_t size)
{
    reader->missing_bytes = size;
    reader->write_at = arena_alloc(&reader->execution->arena, size);
    return reader->write_at;
}

static bool expect_large_content(struct frame_reader *reader, struct output_file *file)
{
    struct execution *run = reader->execution;
    if (file->size == 0 || !reader->spool_limits.total_bytes)
        return false;
    if (!run->spool)
        run->spool =
            file_spool_create(&reader->spool_limits, reader->maskers[STREAM_STDOUT].secrets);
    reader->missing_bytes = file->size;
    reader->write_at = NULL;
    return file_spool_begin_file(run->spool, file);
}

/* NULL for a kind that no listing has. */
static const char *listed_type(uint64_t kind)
{
    static const char *const types[] = {"file", "folder", "link", "other"};
    return kind - FILE_LISTED_FILE < ARRAY_LEN(types) ? types[kind - FILE_LISTED_FILE] : NULL;
}

static void add_listed(struct output_file *file, const struct file_header *header,
                       struct span target, struct arena *arena)
{
    static const uint64_t end_of_9999_ms = 253402300799999;
    file->type = listed_type(header->kind);
    file->mode = header->mode & ALLPERMS;
    file->modified_ms = (int64_t)MIN(header->modified_ms, end_of_9999_ms);
    file->target = target.data ? arena_copy(arena, target) : NULL;
    file->target_type = listed_type(header->target_kind);
    file->is_incomplete = header->is_incomplete;
}

static bool begin_output(struct frame_reader *reader, const struct file_header *header,
                         struct span text)
{
    struct span target = {0};
    struct span path = frame_split_link(text, &target);
    struct execution *run = reader->execution;
    bool is_in_memory = !header->omitted && !header->large;
    uint64_t size = is_in_memory ? header->size : 0;
    if (reader->file_count++ >= MAX_OUTPUT_FILES || path.len > MAX_FILE_PATH ||
        target.len > PATH_MAX || header->size > INT64_MAX ||
        header->rest > INT64_MAX - header->size || size > reader->file_bytes - reader->output_bytes)
        return false;
    reader->output_bytes += size;
    struct output_file *file = arena_alloc(&run->arena, sizeof *file);
    file->path = arena_copy(&run->arena, path);
    file->size = header->size;
    file->rest = header->rest;
    file->deleted = header->kind == FILE_DELETED;
    if (listed_type(header->kind))
        add_listed(file, header, target, &run->arena);
    file->content = is_in_memory ? expect_content(reader, size) : NULL;
    if (reader->last_file)
        reader->last_file->next = file;
    else
        run->files = file;
    reader->last_file = file;
    return !header->large || (header->kind == FILE_PLAIN && expect_large_content(reader, file));
}

static bool begin_report(struct frame_reader *reader, const struct file_header *header,
                         struct span *report, uint64_t max_bytes)
{
    if (header->omitted)
        return true;
    if (report->data || header->size > max_bytes)
        return false;
    *report = (struct span){expect_content(reader, header->size), header->size};
    return true;
}

static bool begin_file(struct frame_reader *reader, struct frame *frame)
{
    struct execution *run = reader->execution;
    struct file_header header;
    if (!frame_take_struct(frame, &header, sizeof header))
        return false;
    switch (header.kind) {
    case FILE_PLAIN:
    case FILE_LISTED_FILE:
    case FILE_LISTED_FOLDER:
    case FILE_LISTED_LINK:
    case FILE_LISTED_OTHER:
    case FILE_DELETED:
        return begin_output(reader, &header, frame->payload);
    case FILE_RESULT:
        run->data_cut = header.omitted;
        return begin_report(reader, &header, &run->data, reader->file_bytes);
    case FILE_EXCEPTION:
        return begin_report(reader, &header, &run->exception, MAX_EXCEPTION_BYTES);
    case FILE_VALUE:
        return begin_report(reader, &header, &run->value, MAX_VALUE_BYTES);
    case FILE_DISPLAYS:
        run->displays_cut = header.omitted;
        return begin_report(reader, &header, &run->displays, MAX_DISPLAYS_BYTES);
    case FILE_TEST_REPORT:
        return begin_report(reader, &header, &run->test_report, MAX_TEST_REPORT_BYTES);
    case FILE_FACTS:
        return begin_report(reader, &header, &run->facts, MAX_FACTS_BYTES);
    default:
        return false;
    }
}

static bool add_data(struct frame_reader *reader, struct span bytes)
{
    if (bytes.len == 0 || bytes.len > reader->missing_bytes)
        return false;
    if (reader->write_at) {
        reader->write_at = mempcpy(reader->write_at, bytes.data, bytes.len);
    } else {
        file_spool_add(reader->execution->spool, bytes);
        reader->spooled_bytes += bytes.len;
    }
    reader->missing_bytes -= bytes.len;
    return true;
}

static void add_masked(struct frame_reader *reader, int stream, struct span bytes)
{
    if (bytes.len == 0)
        return;
    capture_add(&reader->execution->streams[stream], bytes);
    output_order_add(&reader->execution->output_order, stream, bytes.len);
    if (reader->live)
        live_output_add(reader->live, stream, bytes);
}

static void add_output(struct frame_reader *reader, int stream, struct span bytes)
{
    struct masker *masker = &reader->maskers[stream];
    AUTO_BUF struct buf masked = {.max = masker_max_output(masker, bytes.len)};
    if (masker->secrets.count) {
        masker_add(masker, bytes, &masked);
        bytes = buf_span(&masked);
    }
    add_masked(reader, stream, bytes);
}

static void end_output(struct frame_reader *reader, int stream, bool was_killed)
{
    struct masker *masker = &reader->maskers[stream];
    AUTO_BUF struct buf masked = {.max = masker_max_output(masker, 0)};
    masker_end(masker, was_killed, &masked);
    add_masked(reader, stream, buf_span(&masked));
}

void frame_reader_free(struct frame_reader *reader)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        masker_free(&reader->maskers[i]);
}

static void set_status(struct execution *run, const struct run_report *report)
{
    int status = (int)(report->wait_status & 0xFFFF);
    run->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    run->exit_code = run->signal ? 128 + run->signal : WEXITSTATUS(status);
    /* A program that ended by itself, just as it was being stopped, keeps its own outcome. */
    bool killed = run->signal == SIGKILL;
    if (killed && (report->flags & RUN_KILLED)) {
        run->status = STATUS_CANCELLED;
    } else if (report->flags & RUN_OUT_OF_MEMORY) {
        run->status = STATUS_MEMORY_LIMIT;
    } else if (report->flags & RUN_OUT_OF_CPU_TIME) {
        execution_mark_stopped(run, STATUS_TIMEOUT, run->cpu_limit_ms);
        run->out_of_cpu_time = true;
    } else if (killed && (report->flags & RUN_TIMED_OUT)) {
        execution_mark_stopped(run, STATUS_TIMEOUT, run->timeout_ms);
        run->starved = report->flags & RUN_STARVED;
    } else if (report->flags & RUN_WROTE_TOO_MUCH) {
        execution_mark_stopped(run, STATUS_ERROR, run->timeout_ms);
        run->wrote_too_much = true;
    } else if (report->flags & RUN_NOT_COMPILED) {
        run->status = STATUS_COMPILE_ERROR;
    } else {
        run->status = run->exit_code == 0 ? STATUS_OK : STATUS_ERROR;
    }
}

static bool end_run(struct frame_reader *reader, struct frame *frame)
{
    struct execution *run = reader->execution;
    struct run_report report;
    if (!frame_take_struct(frame, &report, sizeof report))
        return false;
    set_status(run, &report);
    run->ran = true;
    run->usage = (struct usage){
        .wall_us = report.wall_us,
        .cpu_us = report.cpu_us,
        .memory_peak_kb = MIN(report.memory_peak_kb, INT32_MAX),
        .wait_us = MIN(report.wait_us, report.wall_us),
    };
    run->files_cut = report.flags & RUN_FILES_CUT;
    run->figures_cut = report.flags & RUN_FIGURES_CUT;
    run->state_lost = report.flags & RUN_STATE_LOST;
    struct strings secrets = reader->maskers[STREAM_STDOUT].secrets;
    bool was_killed =
        run->signal || (report.flags & (RUN_TIMED_OUT | RUN_KILLED | RUN_OUT_OF_MEMORY));
    for (int i = 0; i < STREAM_COUNT; i++) {
        end_output(reader, i, was_killed);
        /* With secrets, init has dropped nothing, and the mask has changed the count. */
        if (!secrets.count)
            run->streams[i].total = MAX(run->streams[i].total, report.stream_bytes[i]);
    }
    mask_reports(secrets, was_killed, run);
    if (run->spool)
        file_spool_end_run(run->spool, run->files, was_killed);
    reader->flags = report.flags;
    reader->ended = true;
    return true;
}

static bool add_frame(struct frame_reader *reader, struct frame *frame)
{
    if (frame->type == FRAME_DATA)
        return add_data(reader, frame->payload);
    if (reader->missing_bytes)
        return false;
    switch (frame->type) {
    case FRAME_STDOUT:
        if (reader->stdout_sink)
            reader->stdout_sink->add(reader->stdout_sink->context, frame->payload);
        add_output(reader, STREAM_STDOUT, frame->payload);
        return true;
    case FRAME_STDERR:
        add_output(reader, STREAM_STDERR, frame->payload);
        return true;
    case FRAME_FILE:
        return begin_file(reader, frame);
    case FRAME_EXIT:
        return end_run(reader, frame);
    default:
        return false;
    }
}

bool frame_reader_add(struct frame_reader *reader, struct frame *frame, struct error *err)
{
    if (!add_frame(reader, frame))
        return error_set(err, ERR_SYSTEM,
                         "the container sent a frame of type %d that makes no sense", frame->type);
    return true;
}
