/* One PostgreSQL connection, for one thread at a time. Every wait has a bound.
 *
 * ERR_INVALID means that the server refused these values. Every other failure, a full disk or a
 * missing table included, is ERR_UNAVAILABLE: no job caused it, so jobs should wait. */
#pragma once

#include "common/error.h"

struct db;

/* To the first of the URL's hosts that accepts writes, or else to one that is read-only. */
MUST_CHECK struct db *db_connect(const char *url, struct error *err);
/* Never to one that is read-only, since a standby does not show the workers' locks. */
MUST_CHECK struct db *db_connect_to_write(const char *url, struct error *err);
void db_close(struct db *db);
/* Fails if a pooler shares the connection's session with other clients. `url` is its own. */
MUST_CHECK bool db_check_own_session(struct db *db, const char *url, struct error *err);
/* Whether only a new connection can help: this one is lost, or was refused a write. */
bool db_is_broken(const struct db *db);
/* Whether the server cancelled the last statement, as it does at its statement_timeout. */
bool db_was_cut_short(const struct db *db);
/* For each statement; 30 seconds unless set. */
void db_set_timeout(struct db *db, int64_t timeout_ms);

/* A parameter. With no data it is NULL. */
struct db_value {
    struct span bytes;
    bool binary;
    char digits[24];
};
struct db_value db_text(const char *text);
struct db_value db_bytes(struct span bytes);
struct db_value db_int(int64_t value);

struct db_statement {
    const char *sql;
    const struct db_value *values;
    size_t count;
    bool prepared; /* Keeps its plan for the connection's life. `sql` must be a constant. */
};
#define DB_VALUES(...)                                                                             \
    .values = (const struct db_value[]){__VA_ARGS__},                                              \
    .count = sizeof((const struct db_value[]){__VA_ARGS__}) / sizeof(struct db_value)

/* Columns come as bytes, so select only text and bytea: cast others to text. */
struct db_rows;
size_t db_row_count(const struct db_rows *rows);
size_t db_rows_changed(const struct db_rows *rows);
/* Absent for NULL. A NUL follows it. */
struct span db_cell(const struct db_rows *rows, size_t row, int column);
int64_t db_cell_int(const struct db_rows *rows, size_t row, int column);
void db_rows_release(struct db_rows **rows);
#define AUTO_ROWS __attribute__((cleanup(db_rows_release)))

/* NULL on failure. */
MUST_CHECK struct db_rows *db_query(struct db *db, const struct db_statement *statement,
                                    struct error *err);
MUST_CHECK bool db_execute(struct db *db, const struct db_statement *statement, struct error *err);

/* One of several statements that share a round trip. */
struct db_call {
    const struct db_statement *statement;
    struct db_rows *rows; /* As db_query returns them. */
    struct error *err;
};
/* Whether the statement has been run as `prepared` on this connection. */
bool db_has_prepared(const struct db *db, const struct db_statement *statement);
/* Sends such statements at once. Each is a transaction of its own, and succeeds or fails alone. */
void db_query_together(struct db *db, struct db_call *const *calls, size_t count);

/* For SQL with no parameters that selects one integer, cast to text. NULL gives 0. */
MUST_CHECK bool db_query_number(struct db *db, const char *sql, int64_t *number, struct error *err);
/* Several statements, with no parameters. */
MUST_CHECK bool db_run_script(struct db *db, const char *sql, struct error *err);
