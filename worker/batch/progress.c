#include "batch/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"

enum { REDRAW_MS = 200, DECAY_S = 15, BAR_WIDTH = 24, DEFAULT_COLUMNS = 80 };

void batch_tally_add(struct batch_tally *tally, const struct result_view *result)
{
    tally->written++;
    tally->statuses[result->status]++;
    if (result->duplicate)
        tally->stored++;
    if (result->graded)
        tally->graded++;
    if (result->passed)
        tally->passed++;
}

struct progress progress_begin(int input, int output)
{
    struct stat file;
    bool sized = fstat(input, &file) == 0 && S_ISREG(file.st_mode);
    return (struct progress){
        .on_terminal = isatty(STDERR_FILENO),
        .shares_terminal = isatty(output),
        .input_bytes = sized ? (uint64_t)file.st_size : 0,
        .began_ms = clock_ms(),
        .drawn_ms = clock_ms(),
    };
}

/* Estimated from the part of the file that has been read. 0 if there is no telling. */
static double estimate_total(const struct progress *progress, const struct batch_tally *tally)
{
    if (tally->read_all)
        return (double)tally->read;
    if (tally->bytes_read == 0 || progress->input_bytes < tally->bytes_read)
        return 0;
    return round((double)tally->read * (double)progress->input_bytes / (double)tally->bytes_read);
}

static void describe(struct buf *text, const struct progress *progress,
                     const struct batch_tally *tally)
{
    double done = (double)tally->answered;
    double total = estimate_total(progress, tally);
    double rate = progress->recent_jobs / progress->recent_s;
    if (total > 0) {
        buf_add_text(text, "[");
        for (int i = 1; i <= BAR_WIDTH; i++)
            buf_add_text(text, i <= BAR_WIDTH * done / total ? "#" : "-");
        buf_printf(text, "] %3.0f%%  %.0f/%s%.0f", floor(100 * done / total), done,
                   tally->read_all ? "" : "~", total);
    } else {
        buf_printf(text, "%.0f done", done);
    }
    buf_printf(text, "  %.1f jobs/s", rate);
    if (total > 0 && rate >= 0.001) {
        int64_t left_s = (int64_t)ceil((total - done) / rate);
        buf_printf(text, "  %" PRId64 ":%02d:%02d left", left_s / 3600, (int)(left_s / 60 % 60),
                   (int)(left_s % 60));
    }
}

void progress_update(struct progress *progress, const struct batch_tally *tally)
{
    int64_t now_ms = clock_ms();
    if (!progress->on_terminal || now_ms - progress->drawn_ms < REDRAW_MS)
        return;
    double passed_s = (double)(now_ms - progress->drawn_ms) / 1000;
    double kept = exp(-passed_s / DECAY_S);
    progress->recent_s = progress->recent_s * kept + passed_s;
    progress->recent_jobs =
        progress->recent_jobs * kept + (double)(tally->answered - progress->drawn_answered);
    progress->drawn_ms = now_ms;
    progress->drawn_answered = tally->answered;
    if (progress->shares_terminal && tally->mid_line)
        return;

    AUTO_BUF struct buf text = {.max = KIB};
    describe(&text, progress, tally);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    /* The cursor goes back, so that a warning overwrites the bar rather than follows it. */
    fprintf(stderr, "%.*s\033[K\r", (window.ws_col ?: DEFAULT_COLUMNS) - 1, buf_text(&text));
    progress->drawn = true;
}

static void erase(struct progress *progress)
{
    if (progress->drawn)
        fputs("\033[K", stderr);
    progress->drawn = false;
}

void progress_before_output(struct progress *progress)
{
    if (progress->shares_terminal)
        erase(progress);
}

void progress_end(struct progress *progress, const struct batch_tally *tally)
{
    erase(progress);
    double passed_s = (double)MAX(clock_ms() - progress->began_ms, 1) / 1000;
    fprintf(stderr, "%" PRIu64 " job%s in %.1f s (%.1f a second)", tally->written,
            tally->written == 1 ? "" : "s", passed_s, (double)tally->written / passed_s);
    const char *separator = ": ";
    for (enum status status = STATUS_OK; status < STATUS_COUNT; status++) {
        if (tally->statuses[status] == 0)
            continue;
        fprintf(stderr, "%s%" PRIu64 " %s", separator, tally->statuses[status],
                status_name(status));
        separator = ", ";
    }
    if (tally->graded)
        fprintf(stderr, "; %" PRIu64 " of %" PRIu64 " passed", tally->passed, tally->graded);
    if (tally->stored)
        fprintf(stderr, "; %" PRIu64 " had run before", tally->stored);
    fputc('\n', stderr);
}
