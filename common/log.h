/* Writes log messages to standard error, one a line, as text or JSON. Safe from any thread. */
#pragma once

#include "common/base.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR };
enum log_format { LOG_TEXT, LOG_JSON };

/* Call before starting threads. */
void log_configure(enum log_level level, enum log_format format);

/* Tags this thread's lines with an id, which it borrows until the next call. NULL for none. */
void log_set_id(const char *id);

/* The message is escaped, so it may hold users' text. */
void log_write(enum log_level level, const char *format, ...) PRINTF(2, 3);
#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
