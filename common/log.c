#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "common/timestamp.h"
#include "common/utf8.h"

static enum log_level lowest_level = LOG_INFO;
static enum log_format line_format = LOG_TEXT;
static _Thread_local const char *current_id;

void log_configure(enum log_level level, enum log_format format)
{
    lowest_level = level;
    line_format = format;
}

void log_set_id(const char *id)
{
    current_id = id;
}

static void add_json(struct buf *line, const char *time, const char *level, const char *message)
{
    AUTO_BUF struct buf json = {.max = line->max};
    json_open_object(&json, NULL);
    json_put_text(&json, "time", time);
    json_put_text(&json, "level", level);
    if (current_id)
        json_put_text(&json, "id", current_id);
    json_put_text(&json, "message", message);
    json_close_object(&json);
    utf8_add_json_escaped(line, buf_span(&json));
}

static void add_text(struct buf *line, const char *time, const char *level, const char *message)
{
    buf_printf(line, "%s %-5s ", time, level);
    if (current_id) {
        buf_add_text(line, "[");
        utf8_add_escaped(line, span_of(current_id));
        buf_add_text(line, "] ");
    }
    utf8_add_escaped(line, span_of(message));
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};
    if (level < lowest_level)
        return;

    char message[1536];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    char time[TIMESTAMP_SIZE];
    timestamp_format(clock_wall_ms(), time);
    AUTO_BUF struct buf line = {.max = 16 * KIB};
    if (line_format == LOG_JSON)
        add_json(&line, time, names[level], message);
    else
        add_text(&line, time, names[level], message);
    buf_add_text(&line, "\n");
    fputs(buf_text(&line), stderr);
}
