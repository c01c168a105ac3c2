#include "db/db.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/crypto.h"

enum { MAX_VALUES = 24, MAX_PREPARED = 16, DEFAULT_TIMEOUT_MS = 30000, POOLER_PROBES = 8 };

struct db {
    PGconn *connection;
    int64_t timeout_ms;
    bool timed_out, stuck_in_pipeline;
    bool was_cut_short;
    bool wrong_session; /* See is_session_fault. */
    const char *prepared[MAX_PREPARED];
};

static bool fail(struct error *err, enum error_code code, const char *what, const char *message)
{
    return error_set(err, code, "%s: %.*s", what, (int)strcspn(message, "\n"), message);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* libpq's own complaint would quote the URL, password and all. */
static bool check_url(const char *url, struct error *err)
{
    PQconninfoOption *options = *url ? PQconninfoParse(url, NULL) : NULL;
    bool parsed = options != NULL;
    PQconninfoFree(options);
    if (!parsed)
        return error_set(err, ERR_INVALID,
                         "%s: set SANDQ_DATABASE_URL or database.url to "
                         "postgresql://user:password@host/name (for a private one: "
                         "`scripts/dev up`, then `eval \"$(scripts/dev env)\"`; otherwise "
                         "see docs/install.md)",
                         *url ? "the database's address is malformed" : "no database is set");
    return true;
}

static PGconn *open_connection(const char *url, const char *kind_of_session)
{
    /* What the URL says wins over those before it. */
    const char *const keys[] = {"connect_timeout", "application_name", "target_session_attrs",
                                "dbname",          "client_encoding",  NULL};
    const char *const values[] = {"5", "sandq", kind_of_session, url, "UTF8", NULL};
    return PQconnectdbParams(keys, values, true);
}

static bool found_read_only(const PGconn *connection)
{
    return PQstatus(connection) != CONNECTION_OK && strstr(PQerrorMessage(connection), "read-only");
}

/* Takes the connection, and closes it if it has failed. */
static struct db *wrap_connection(PGconn *connection, struct error *err)
{
    if (PQstatus(connection) == CONNECTION_OK && PQsetnonblocking(connection, true) == 0) {
        PQsetNoticeProcessor(connection, ignore_notice, NULL);
        struct db *db = must_alloc(sizeof *db);
        *db = (struct db){.connection = connection, .timeout_ms = DEFAULT_TIMEOUT_MS};
        return db;
    }
    fail(err, ERR_UNAVAILABLE, "cannot reach the database", PQerrorMessage(connection));
    if (found_read_only(connection))
        error_suffix(err, ". SANDQ_DATABASE_URL must name a server that accepts writes");
    else
        error_suffix(err, ". Start PostgreSQL, or correct SANDQ_DATABASE_URL");
    PQfinish(connection);
    return NULL;
}

struct db *db_connect_to_write(const char *url, struct error *err)
{
    if (!check_url(url, err))
        return NULL;
    return wrap_connection(open_connection(url, "read-write"), err);
}

struct db *db_connect(const char *url, struct error *err)
{
    if (!check_url(url, err))
        return NULL;
    PGconn *connection = open_connection(url, "read-write");
    if (found_read_only(connection)) {
        PQfinish(connection);
        connection = open_connection(url, "any");
    }
    return wrap_connection(connection, err);
}

void db_close(struct db *db)
{
    if (db)
        PQfinish(db->connection);
    free(db);
}

bool db_is_broken(const struct db *db)
{
    return db->timed_out || db->stuck_in_pipeline || db->wrong_session ||
           PQstatus(db->connection) != CONNECTION_OK;
}

bool db_was_cut_short(const struct db *db)
{
    return db->was_cut_short;
}

void db_set_timeout(struct db *db, int64_t timeout_ms)
{
    db->timeout_ms = timeout_ms;
}

struct db_value db_text(const char *text)
{
    return (struct db_value){.bytes = {.data = text}};
}

struct db_value db_bytes(struct span bytes)
{
    return (struct db_value){.bytes = bytes, .binary = true};
}

struct db_value db_int(int64_t value)
{
    struct db_value number = {0};
    text_format(number.digits, sizeof number.digits, "%" PRId64, value);
    return number;
}

static void report_lost(const struct db *db, struct error *err)
{
    fail(err, ERR_UNAVAILABLE, "lost the database",
         db->timed_out ? "it did not answer in time" : PQerrorMessage(db->connection));
}

static bool await_result(struct db *db, int64_t deadline_ms)
{
    for (;;) {
        int unsent = PQflush(db->connection);
        if (unsent < 0)
            return false;
        if (!unsent && !PQisBusy(db->connection))
            return true;
        struct pollfd watched = {.fd = PQsocket(db->connection),
                                 .events = unsent ? POLLIN | POLLOUT : POLLIN};
        db->timed_out = poll(&watched, 1, clock_left_ms(deadline_ms)) == 0;
        if (db->timed_out || !PQconsumeInput(db->connection))
            return false;
    }
}

/* Whether only a new session can cure this SQLSTATE. A session stays read-only after its database
 * accepts writes again, and a standby stays one. And if a pooler has changed the session, a
 * prepared statement is missing, there already, or another. */
static bool is_session_fault(const char *state)
{
    static const char *states[] = {"25006", "26000", "42P05", "08P01"};
    return strings_have((struct strings){.items = states, .count = ARRAY_LEN(states)}, state);
}

static bool check_result(struct db *db, const PGresult *result, struct error *err)
{
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return true;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";
    const char *message =
        PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQresultErrorMessage(result);
    /* Bad data, a constraint, a size limit, or a trigger's own exception. */
    if (starts_with(state, "22") || starts_with(state, "23") || starts_with(state, "54") ||
        starts_with(state, "P0"))
        return fail(err, ERR_INVALID, "the database refused", message);
    fail(err, ERR_UNAVAILABLE, "the database failed", message);
    db->was_cut_short = strcmp(state, "57014") == 0;
    if (is_session_fault(state))
        db->wrong_session = true;
    if (strcmp(state, "42P01") == 0)
        error_suffix(err, ". Run `sandq migrate`");
    return false;
}

/* Reads all the results of what was sent, and returns the last. */
static PGresult *collect_results(struct db *db, bool sent, struct error *err)
{
    int64_t deadline_ms = clock_ms() + db->timeout_ms;
    db->was_cut_short = false;
    PGresult *last = NULL;
    bool complete = false;
    while (sent && !complete && await_result(db, deadline_ms)) {
        PGresult *next = PQgetResult(db->connection);
        complete = !next;
        if (next) {
            PQclear(last);
            last = next;
        }
    }
    if (!complete)
        report_lost(db, err);
    else if (check_result(db, last, err))
        return last;
    PQclear(last);
    return NULL;
}

static bool succeeded(PGresult *result)
{
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

/* If it is not prepared, the first free place, or MAX_PREPARED if there is none. */
static int find_prepared(const struct db *db, const char *sql, char name[8])
{
    int index = 0;
    while (index < MAX_PREPARED && db->prepared[index] && db->prepared[index] != sql)
        index++;
    text_format(name, 8, "s%d", index);
    return index;
}

bool db_has_prepared(const struct db *db, const struct db_statement *statement)
{
    char name[8];
    int index = find_prepared(db, statement->sql, name);
    return statement->prepared && index < MAX_PREPARED && db->prepared[index];
}

static bool prepare(struct db *db, const char *sql, struct error *err)
{
    char name[8];
    int index = find_prepared(db, sql, name);
    if (index == MAX_PREPARED)
        return error_set(err, ERR_SYSTEM, "too many prepared statements");
    if (db->prepared[index])
        return true;
    if (!succeeded(collect_results(db, PQsendPrepare(db->connection, name, sql, 0, NULL), err)))
        return false;
    db->prepared[index] = sql;
    return true;
}

static bool send_statement(struct db *db, const struct db_statement *statement)
{
    const char *values[MAX_VALUES];
    int lengths[MAX_VALUES];
    int formats[MAX_VALUES];
    int count = (int)MIN(statement->count, MAX_VALUES);
    for (int i = 0; i < count; i++) {
        const struct db_value *value = &statement->values[i];
        values[i] = value->digits[0] ? value->digits : value->bytes.data;
        lengths[i] = (int)value->bytes.len;
        formats[i] = value->binary;
    }
    if (!statement->prepared)
        return PQsendQueryParams(db->connection, statement->sql, count, NULL, values, lengths,
                                 formats, 1);
    char name[8];
    find_prepared(db, statement->sql, name);
    return PQsendQueryPrepared(db->connection, name, count, values, lengths, formats, 1);
}

struct db_rows *db_query(struct db *db, const struct db_statement *statement, struct error *err)
{
    if (statement->prepared && !prepare(db, statement->sql, err))
        return NULL;
    return (struct db_rows *)collect_results(db, send_statement(db, statement), err);
}

/* The last result before the pipeline's next sync, or NULL if that does not come. The sync is what
 * commits, so an error may still follow the statement's own result. */
static PGresult *read_to_sync(struct db *db, int64_t deadline_ms)
{
    PGresult *last = NULL;
    /* One NULL ends each result, so a second means that nothing more is expected. */
    for (int nulls = 0; nulls < 2 && await_result(db, deadline_ms);) {
        PGresult *next = PQgetResult(db->connection);
        nulls = next ? 0 : nulls + 1;
        if (!next)
            continue;
        if (PQresultStatus(next) == PGRES_PIPELINE_SYNC) {
            PQclear(next);
            return last;
        }
        PQclear(last);
        last = next;
    }
    PQclear(last);
    return NULL;
}

void db_query_together(struct db *db, struct db_call *const *calls, size_t count)
{
    int64_t deadline_ms = clock_ms() + db->timeout_ms;
    bool in_step = PQenterPipelineMode(db->connection);
    for (size_t i = 0; i < count && in_step; i++)
        in_step = send_statement(db, calls[i]->statement) && PQpipelineSync(db->connection);
    for (size_t i = 0; i < count; i++) {
        PGresult *result = in_step ? read_to_sync(db, deadline_ms) : NULL;
        in_step = result != NULL;
        calls[i]->rows = NULL;
        if (!result)
            report_lost(db, calls[i]->err);
        else if (check_result(db, result, calls[i]->err))
            calls[i]->rows = (struct db_rows *)result;
        else
            PQclear(result);
    }
    db->stuck_in_pipeline = !in_step || !PQexitPipelineMode(db->connection);
}

bool db_execute(struct db *db, const struct db_statement *statement, struct error *err)
{
    return succeeded((PGresult *)db_query(db, statement, err));
}

bool db_run_script(struct db *db, const char *sql, struct error *err)
{
    return succeeded(collect_results(db, PQsendQuery(db->connection, sql), err));
}

bool db_query_number(struct db *db, const char *sql, int64_t *number, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_query(db, &(struct db_statement){.sql = sql}, err);
    *number = rows ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

/* Sets a variable in the session. A pooler that lends its latest session first then shows it to
 * the second client, and one that lends them in turn hides it from the first. */
static bool check_isolation(struct db *db, struct db *second, struct error *err)
{
    static const char question[] =
        "SELECT coalesce(nullif(current_setting('sandq.probe', true), ''), '0')";
    int64_t token = (int64_t)(random_u64() >> 2) + 1;
    int64_t first_sees = 0;
    int64_t second_sees = 0;
    char sql[64];
    text_format(sql, sizeof sql, "SET sandq.probe = '%" PRId64 "'", token);
    if (!db_run_script(db, sql, err) || !db_query_number(db, question, &first_sees, err) ||
        !db_query_number(second, question, &second_sees, err))
        return false;
    if (first_sees != token || second_sees == token)
        return error_set(err, ERR_UNAVAILABLE,
                         "the database is behind a pooler in transaction mode, which cannot keep a "
                         "worker's lock. Connect to PostgreSQL directly, or give the pooler "
                         "pool_mode = session");
    return true;
}

bool db_check_own_session(struct db *db, const char *url, struct error *err)
{
    int64_t pid = 0;
    if (!db_query_number(db, "SELECT pg_backend_pid()::text", &pid, err))
        return false;
    if (pid == PQbackendPID(db->connection))
        return true; /* A pooler would have announced a number of its own. */
    struct db *second = db_connect(url, err);
    bool own = second != NULL;
    /* More than once, since a session that the pooler opens meanwhile upsets its order. */
    for (int round = 0; own && round < POOLER_PROBES; round++)
        own = check_isolation(db, second, err);
    db_close(second);
    return own;
}

size_t db_row_count(const struct db_rows *rows)
{
    return (size_t)PQntuples((const PGresult *)rows);
}

size_t db_rows_changed(const struct db_rows *rows)
{
    return strtoul(PQcmdTuples((PGresult *)rows), NULL, 10);
}

struct span db_cell(const struct db_rows *rows, size_t row, int column)
{
    const PGresult *result = (const PGresult *)rows;
    if (PQgetisnull(result, (int)row, column))
        return (struct span){0};
    return (struct span){PQgetvalue(result, (int)row, column),
                         (size_t)PQgetlength(result, (int)row, column)};
}

int64_t db_cell_int(const struct db_rows *rows, size_t row, int column)
{
    return strtoll(db_cell(rows, row, column).data ?: "0", NULL, 10);
}

void db_rows_release(struct db_rows **rows)
{
    PQclear((PGresult *)*rows);
    *rows = NULL;
}
