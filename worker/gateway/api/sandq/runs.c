/* /v1/runs lists the tenant's runs a page at a time, and gives one in full. */
#include <inttypes.h>
#include <string.h>

#include "common/json_write.h"
#include "common/whole_number.h"
#include "db/run_page.h"
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/audit_query.h"
#include "gateway/api/sandq/handlers.h"

/* A page ends before the run that would take it past this, unless that is its first. */
#define PAGE_BYTES (4 * MIB)
#define MAX_CURSOR_US 9999999999999999

enum { DEFAULT_RUNS = 50, MAX_RUNS = 500, DEFAULT_WHOLE_RUNS = 20, MAX_WHOLE_RUNS = 100 };
enum { MICROSECONDS_AT = sizeof "2030-01-31T12:00:00.000" - 1 };

struct listing {
    struct audit_query query;
    bool oldest_first, with_content;
    int64_t limit;
    struct run_place after;
};

/* A cursor is a place, as microseconds since 1970, a dash and a run. It grants nothing. */
static void put_cursor(struct buf *out, const struct run_place *place)
{
    char text[64];
    int64_t wall_ms = 0;
    bool has_place = place->run && timestamp_parse(place->time, &wall_ms);
    text_format(text, sizeof text, "%" PRId64 "%.3s-%" PRId64, wall_ms,
                place->time + MICROSECONDS_AT, place->run);
    json_put_text(out, "next", has_place ? text : NULL);
}

static bool read_cursor(const char *text, struct run_place *place, struct error *err)
{
    AUTO_FREE char *time = must_strdup(text);
    char *run = time;
    strsep(&run, "-");
    int64_t wall_us = 0;
    if (!run || !whole_number_parse("", time, 0, MAX_CURSOR_US, &wall_us, err) ||
        !whole_number_parse("", run, 1, MAX_RUN, &place->run, err))
        return error_set(err, ERR_INVALID, "cursor: must be the `next` of the page before");
    timestamp_format(wall_us / 1000, place->time);
    text_format(place->time + MICROSECONDS_AT, sizeof place->time - MICROSECONDS_AT,
                "%03" PRId64 "Z", wall_us % 1000);
    return true;
}

static bool read_choice(const struct request *request, const char *name, const char *usual,
                        const char *other, bool *is_other, struct error *err)
{
    const char *text = request_query(request, name) ?: usual;
    *is_other = strcasecmp(text, other) == 0;
    return *is_other || strcasecmp(text, usual) == 0 ||
           error_set(err, ERR_INVALID, "%s: must be %s or %s", name, usual, other);
}

static bool read_listing(struct request *request, struct listing *listing, struct error *err)
{
    static const char *names[] = {"limit", "cursor", "order", "content"};
    const char *limit = request_query(request, "limit");
    const char *cursor = request_query(request, "cursor");
    if (!audit_query_read(request, (struct strings){names, ARRAY_LEN(names)}, &listing->query,
                          err) ||
        !read_choice(request, "order", "newest", "oldest", &listing->oldest_first, err) ||
        !read_choice(request, "content", "false", "true", &listing->with_content, err))
        return false;
    listing->limit = listing->with_content ? DEFAULT_WHOLE_RUNS : DEFAULT_RUNS;
    if (limit && !whole_number_parse("limit", limit, 1, MAX_RUNS, &listing->limit, err))
        return false;
    if (listing->with_content)
        listing->limit = MIN(listing->limit, MAX_WHOLE_RUNS);
    return !cursor || read_cursor(cursor, &listing->after, err);
}

static void put_record(struct buf *out, const struct record *record, bool with_content)
{
    out->max = out->len + record_encoded_bound(record);
    record_encode(record, with_content, out);
}

/* If they are too large for one answer, it ends the page early. */
static bool put_runs(struct audit_call *call, struct run_page *page, bool with_content,
                     struct error *err)
{
    AUTO_ROWS struct db_rows *rows = NULL;
    size_t start = call->out->len;
    for (size_t i = 0; i < page->count; i++) {
        struct record record = page->records[i];
        size_t before = call->out->len;
        if (with_content &&
            !record_read(call->db, record_int(&record, RECORD_RUN), &rows, &record, err))
            return false;
        if (record.fields[RECORD_RUN].data) /* Unless it has just been deleted. */
            put_record(call->out, &record, with_content);
        if (call->out->len > PAGE_BYTES && before > start) {
            buf_truncate(call->out, before);
            page->next = record_place(&page->records[i - 1]);
            break;
        }
    }
    return true;
}

static bool list_runs(struct audit_call *call, struct error *err)
{
    const struct listing *listing = call->context;
    AUTO_RUN_PAGE struct run_page page = {
        .filter = &listing->query.filter,
        .oldest_first = listing->oldest_first,
        .limit = (size_t)listing->limit,
        .after = listing->after,
    };
    if (!audit_call_check_filter(call, page.filter, err))
        return false;
    if (!listing->query.matches_nothing && !run_page_read(call->db, &page, err))
        return false;
    json_open_object(call->out, NULL);
    json_open_array(call->out, "runs");
    if (!put_runs(call, &page, listing->with_content, err))
        return false;
    json_close_array(call->out);
    put_cursor(call->out, &page.next);
    json_close_object(call->out);
    return true;
}

void serve_list_runs(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct listing listing = {0};
    struct error err = {0};
    if (!read_listing(request, &listing, &err)) {
        request_answer_error(request, http_error_of_bad_request(&err));
        return;
    }
    struct audit_call *call = audit_call_create(request, sizeof listing);
    listing.query = audit_query_copy(&listing.query, call->arena);
    *(struct listing *)call->context = listing;
    call->read = list_runs;
    audit_call_start(call);
}

static bool show_run(struct audit_call *call, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record;
    if (!audit_call_read_run(call, *(int64_t *)call->context, &rows, &record, err))
        return false;
    put_record(call->out, &record, true);
    return true;
}

void serve_get_run(struct request *request, const struct gateway_services *services)
{
    (void)services;
    audit_call_start_on_run(request, show_run);
}
