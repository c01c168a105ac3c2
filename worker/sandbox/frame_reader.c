#include "sandbox/frame_reader.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static char *expect_content(struct transcript *transcript, uint64_t size)
{
    transcript->missing_bytes = size;
    transcript->filling = arena_alloc(&transcript->execution->arena, size);
    return transcript->filling;
}

static bool begin_output(struct transcript *transcript, const struct file_header *header,
                         struct span path)
{
    static const char *const types[] = {"file", "folder", "link", "other"};
    struct execution *run = transcript->execution;
    uint64_t size = header->omitted ? 0 : header->size;
    if (transcript->file_count++ >= MAX_OUTPUT_FILES || path.len > MAX_FILE_PATH ||
        header->size > INT64_MAX || header->rest > INT64_MAX - header->size ||
        size > transcript->file_bytes - transcript->output_bytes)
        return false;
    transcript->output_bytes += size;
    struct output_file *file = arena_alloc(&run->arena, sizeof *file);
    file->path = arena_copy(&run->arena, path);
    file->size = header->size;
    file->rest = header->rest;
    file->deleted = header->kind == FILE_DELETED;
    if (header->kind != FILE_PLAIN && !file->deleted)
        file->type = types[header->kind - FILE_LISTED_FILE];
    file->content = header->omitted ? NULL : expect_content(transcript, size);
    *(transcript->last_file ? &transcript->last_file->next : &run->files) = file;
    transcript->last_file = file;
    return true;
}

static bool begin_report(struct transcript *transcript, const struct file_header *header,
                         struct span *report, uint64_t max_bytes)
{
    if (header->omitted)
        return true;
    if (report->data || header->size > max_bytes)
        return false;
    *report = (struct span){expect_content(transcript, header->size), header->size};
    return true;
}

static bool begin_file(struct transcript *transcript, struct frame *frame)
{
    struct execution *run = transcript->execution;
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
        return begin_output(transcript, &header, frame->payload);
    case FILE_RESULT:
        run->data_cut = header.omitted;
        return begin_report(transcript, &header, &run->data, transcript->file_bytes);
    case FILE_EXCEPTION:
        return begin_report(transcript, &header, &run->exception, MAX_EXCEPTION_BYTES);
    case FILE_VALUE:
        return begin_report(transcript, &header, &run->value, MAX_VALUE_BYTES);
    case FILE_FACTS:
        return begin_report(transcript, &header, &run->facts, MAX_FACTS_BYTES);
    default:
        return false;
    }
}

static bool add_data(struct transcript *transcript, struct span bytes)
{
    if (bytes.len == 0 || bytes.len > transcript->missing_bytes)
        return false;
    memcpy(transcript->filling, bytes.data, bytes.len);
    transcript->filling += bytes.len;
    transcript->missing_bytes -= bytes.len;
    return true;
}

static void add_masked(struct transcript *transcript, int stream, struct span bytes)
{
    if (bytes.len == 0)
        return;
    capture_add(&transcript->execution->streams[stream], bytes);
    if (transcript->live)
        live_add(transcript->live, stream, bytes);
}

static void add_output(struct transcript *transcript, int stream, struct span bytes)
{
    struct masker *masker = &transcript->maskers[stream];
    AUTO_BUF struct buf masked = {.max = mask_room(masker, bytes.len)};
    if (masker->secrets.count) {
        masker_add(masker, bytes, &masked);
        bytes = buf_span(&masked);
    }
    add_masked(transcript, stream, bytes);
}

static void end_output(struct transcript *transcript, int stream, bool was_killed)
{
    struct masker *masker = &transcript->maskers[stream];
    AUTO_BUF struct buf masked = {.max = mask_room(masker, 0)};
    masker_end(masker, was_killed, &masked);
    add_masked(transcript, stream, buf_span(&masked));
}

void transcript_free(struct transcript *transcript)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        masker_free(&transcript->maskers[i]);
}

static void judge(struct execution *run, const struct run_report *report)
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
    } else if (killed && (report->flags & RUN_TIMED_OUT)) {
        execution_mark_stopped(run, STATUS_TIMEOUT, run->timeout_ms);
        run->starved = report->flags & RUN_STARVED;
    } else if (report->flags & RUN_NOT_COMPILED) {
        run->status = STATUS_COMPILE_ERROR;
    } else {
        run->status = run->exit_code == 0 ? STATUS_OK : STATUS_ERROR;
    }
}

static bool end(struct transcript *transcript, struct frame *frame)
{
    struct execution *run = transcript->execution;
    struct run_report report;
    if (!frame_take_struct(frame, &report, sizeof report))
        return false;
    judge(run, &report);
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
    struct strings secrets = transcript->maskers[STREAM_STDOUT].secrets;
    bool was_killed =
        run->signal || (report.flags & (RUN_TIMED_OUT | RUN_KILLED | RUN_OUT_OF_MEMORY));
    for (int i = 0; i < STREAM_COUNT; i++) {
        end_output(transcript, i, was_killed);
        /* With secrets, init has dropped nothing, and the mask has changed the count. */
        if (!secrets.count)
            run->streams[i].total = MAX(run->streams[i].total, report.stream_bytes[i]);
    }
    mask_reports(secrets, was_killed, run);
    transcript->flags = report.flags;
    transcript->ended = true;
    return true;
}

static bool add(struct transcript *transcript, struct frame *frame)
{
    if (frame->type == FRAME_DATA)
        return add_data(transcript, frame->payload);
    if (transcript->missing_bytes)
        return false;
    switch (frame->type) {
    case FRAME_STDOUT:
        if (transcript->matcher)
            matcher_add(transcript->matcher, frame->payload);
        add_output(transcript, STREAM_STDOUT, frame->payload);
        return true;
    case FRAME_STDERR:
        add_output(transcript, STREAM_STDERR, frame->payload);
        return true;
    case FRAME_FILE:
        return begin_file(transcript, frame);
    case FRAME_EXIT:
        return end(transcript, frame);
    default:
        return false;
    }
}

bool transcript_add(struct transcript *transcript, struct frame *frame, struct error *err)
{
    return add(transcript, frame) ||
           error_set(err, ERR_SYSTEM, "the container sent a frame of type %d that makes no sense",
                     frame->type);
}
