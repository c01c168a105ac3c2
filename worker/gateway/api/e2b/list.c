/* Lists a tenant's sandboxes and snapshots, a page at a time. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/json_write.h"
#include "common/percent.h"
#include "common/timestamp.h"
#include "common/utf8.h"
#include "gateway/api/e2b/describe.h"
#include "gateway/api/e2b/handlers.h"
#include "gateway/api/e2b/snapshots.h"
#include "gateway/buffer_limit.h"
#include "gateway/database_call.h"

enum { PAGE_SIZE = 100, MOST_DIGITS = 14 };
#define NEXT_TOKEN_HEADER "X-Next-Token"
#define BAD_TOKEN "nextToken: must be the " NEXT_TOKEN_HEADER " of the page before"

/* Reads a request's query into the memory of its database call. */
struct query_reader {
    const struct request *request;
    struct arena *arena;
    struct error err;
};

static bool read_text(struct query_reader *in, const char *name, const char **out)
{
    const char *text = request_query(in->request, name);
    if (!is_set(text))
        return true;
    *out = arena_copy(in->arena, span_of(text));
    return utf8_is_text(span_of(text)) ||
           error_set(&in->err, ERR_INVALID, "%s: must be UTF-8", name);
}

static bool take_number(const char **text, int64_t *number)
{
    size_t digits = strspn(*text, "0123456789");
    *number = strtoll(*text, NULL, 10);
    *text += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

/* One more than the page, which shows whether another follows. */
static bool read_limit(struct query_reader *in, size_t *limit)
{
    const char *text = request_query(in->request, "limit");
    int64_t number = PAGE_SIZE;
    if (text && (!take_number(&text, &number) || *text || number == 0))
        return error_set(&in->err, ERR_INVALID, "limit: must be a whole number above 0");
    *limit = (size_t)MIN(number, PAGE_SIZE) + 1;
    return true;
}

static void answer_page(struct request *request, struct buf page, const char *next_token)
{
    json_close_array(&page);
    if (!buffer_limit_check_result(request, NULL, page.len)) {
        buf_free(&page);
        return;
    }
    request_answer_json(request, 200, page);
    if (next_token)
        request_add_header(request, NEXT_TOKEN_HEADER, next_token);
}

static struct database_call *begin_listing(struct request *request, struct arena *arena,
                                           size_t size)
{
    struct database_call *work = database_call_create(request, 0);
    arena_free(&work->arena);
    work->arena = *arena;
    *arena = (struct arena){0};
    work->context = arena_alloc(&work->arena, size);
    return work;
}

/* Sandboxes. */

struct sandbox_page {
    struct e2b_filter filter;
    struct e2b_row *rows;
    size_t count;
};

/* The SDK encodes each name and value twice, before the query is encoded as a whole. */
static const char *decode_twice(const char *text, struct arena *arena)
{
    return percent_decode(percent_decode(text, arena), arena);
}

static bool read_metadata(struct query_reader *in, const char **metadata)
{
    char *pairs = arena_copy(in->arena, span_of(request_query(in->request, "metadata") ?: ""));
    AUTO_BUF struct buf object = {.max = 16 * strlen(pairs) + KIB};
    json_open_object(&object, NULL);
    for (char *value; is_set(pairs) && (value = strsep(&pairs, "&"));) {
        const char *name = strsep(&value, "=");
        if (!value)
            return error_set(&in->err, ERR_INVALID, "metadata: must be as in user=ada&app=prod");
        AUTO_BUF struct buf quoted_name = {.max = object.max};
        AUTO_BUF struct buf quoted_value = {.max = object.max};
        json_put_text(&quoted_name, NULL, decode_twice(name, in->arena));
        json_put_text(&quoted_value, NULL, decode_twice(value, in->arena));
        json_put_member(&object, buf_span(&quoted_name), buf_span(&quoted_value));
    }
    json_close_object(&object);
    *metadata = arena_copy(in->arena, buf_span(&object));
    return true;
}

static bool read_states(struct query_reader *in, const char *usual, struct e2b_filter *filter)
{
    char *states = arena_copy(in->arena, span_of(request_query(in->request, "state") ?: usual));
    for (const char *state; (state = strsep(&states, ","));) {
        if (strcmp(state, "running") == 0)
            filter->running = true;
        else if (strcmp(state, "paused") == 0)
            filter->paused = true;
        else
            return error_set(&in->err, ERR_INVALID, "state: must be running, paused, or both");
    }
    return true;
}

static bool read_range(struct query_reader *in, struct e2b_filter *filter)
{
    const char *order = request_query(in->request, "order") ?: "desc";
    filter->oldest_first = strcmp(order, "asc") == 0;
    if (!filter->oldest_first && strcmp(order, "desc") != 0)
        return error_set(&in->err, ERR_INVALID, "order: must be asc or desc");
    const char *after = request_query(in->request, "startedAfter");
    if (after && !timestamp_parse(after, &filter->started_after_ms))
        return error_set(&in->err, ERR_INVALID,
                         "startedAfter: must be a time such as 2030-01-31T12:00:00Z");
    /* A token is a start in milliseconds, and then a row's name. */
    return read_text(in, "nextToken", &filter->after_name) &&
           (!filter->after_name || take_number(&filter->after_name, &filter->after_ms) ||
            error_set(&in->err, ERR_INVALID, BAD_TOKEN));
}

static bool find_sandboxes(struct database_call *work, struct error *err)
{
    struct sandbox_page *page = work->context;
    struct e2b_table table = {.db = work->db, .arena = &work->arena};
    return e2b_rows_list(table, &page->filter, &page->rows, &page->count, err);
}

/* A sandbox whose key has been removed is left out, since nothing here gives its id. */
static void answer_sandboxes(struct request *request, struct database_call *work)
{
    const struct sandbox_page *page = work->context;
    struct buf out = {.max = KIB};
    const char *next_token = NULL;
    json_open_array(&out, NULL);
    for (size_t i = 0; i < MIN(page->count, page->filter.limit - 1); i++) {
        const struct e2b_row *row = &page->rows[i];
        struct e2b_identity identity;
        const char *tenant = NULL;
        out.max += E2B_DESCRIPTION_BYTES + row->terms.metadata.len;
        if (e2b_row_unseal(request, row, &identity, &tenant))
            e2b_describe(&out, NULL, row, identity.id, NULL);
        if (page->count == page->filter.limit)
            next_token = arena_printf(&work->arena, "%" PRId64 "%s", row->started_ms, row->name);
    }
    answer_page(request, out, next_token);
}

static void list_sandboxes(struct request *request, const char *usual_states)
{
    AUTO_ARENA struct arena arena = {0};
    struct query_reader in = {.request = request, .arena = &arena};
    struct e2b_filter filter = {.tenant = request->tenant};
    if (!read_metadata(&in, &filter.metadata) || !read_states(&in, usual_states, &filter) ||
        !read_text(&in, "template", &filter.template) || !read_range(&in, &filter) ||
        !read_limit(&in, &filter.limit)) {
        request_answer_error(request, http_error_of_bad_request(&in.err));
        return;
    }
    struct database_call *work = begin_listing(request, &arena, sizeof(struct sandbox_page));
    ((struct sandbox_page *)work->context)->filter = filter;
    work->run = find_sandboxes;
    work->done = answer_sandboxes;
    database_call_start(work);
}

void e2b_serve_list(struct request *request, const struct gateway_services *services)
{
    (void)services;
    list_sandboxes(request, "running,paused");
}

void e2b_serve_list_running(struct request *request, const struct gateway_services *services)
{
    (void)services;
    list_sandboxes(request, "running");
}

/* Snapshots. A token is a name, in base64. */

struct snapshot_page {
    struct e2b_snapshot_filter filter;
    struct strings names;
};

static bool read_snapshot_filter(struct query_reader *in, struct e2b_snapshot_filter *filter)
{
    AUTO_BUF struct buf after = {.max = KIB};
    if (!base64_decode(&after, span_of(request_query(in->request, "nextToken") ?: "")) ||
        !utf8_is_text(buf_span(&after)))
        return error_set(&in->err, ERR_INVALID, BAD_TOKEN);
    filter->after = arena_copy(in->arena, buf_span(&after));
    const char *id = request_query(in->request, "sandboxID");
    if (id) {
        char *name = arena_alloc(in->arena, E2B_NAME_SIZE);
        e2b_name_of_id(id, name);
        filter->sandbox = name;
    }
    return read_text(in, "name", &filter->name) && read_limit(in, &filter->limit);
}

static bool find_snapshots(struct database_call *work, struct error *err)
{
    struct snapshot_page *page = work->context;
    struct e2b_table table = {.db = work->db, .arena = &work->arena};
    return e2b_snapshots_list(table, &page->filter, &page->names, err);
}

static void answer_snapshots(struct request *request, struct database_call *work)
{
    const struct snapshot_page *page = work->context;
    size_t count = MIN(page->names.count, page->filter.limit - 1);
    struct buf out = {.max = 4 * KIB * PAGE_SIZE};
    json_open_array(&out, NULL);
    for (size_t i = 0; i < count; i++)
        e2b_describe_snapshot(&out, page->names.items[i]);
    AUTO_BUF struct buf token = {.max = KIB};
    if (count < page->names.count)
        base64_add(&token, span_of(page->names.items[count - 1]));
    answer_page(request, out, token.data);
}

void e2b_serve_list_snapshots(struct request *request, const struct gateway_services *services)
{
    (void)services;
    AUTO_ARENA struct arena arena = {0};
    struct query_reader in = {.request = request, .arena = &arena};
    struct e2b_snapshot_filter filter = {.tenant = request->tenant};
    if (!read_snapshot_filter(&in, &filter)) {
        request_answer_error(request, http_error_of_bad_request(&in.err));
        return;
    }
    struct database_call *work = begin_listing(request, &arena, sizeof(struct snapshot_page));
    ((struct snapshot_page *)work->context)->filter = filter;
    work->run = find_snapshots;
    work->done = answer_snapshots;
    database_call_start(work);
}

/* Template.exists, by which a program decides whether to build one. A snapshot serves as one. */

static void answer_template(struct request *request, bool exists)
{
    if (!exists) {
        request_fail(request, NULL, 404, "template_not_found",
                     "no template or snapshot has that name");
        return;
    }
    struct buf out = {.max = 4 * KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "templateID", request->path_id);
    json_put_bool(&out, "public", false);
    json_close_object(&out);
    request_answer_json(request, 200, out);
}

static void answer_snapshot_as_template(struct request *request, struct database_call *work)
{
    const struct snapshot_page *page = work->context;
    answer_template(request, page->names.count > 0);
}

void e2b_serve_find_template(struct request *request, const struct gateway_services *services)
{
    (void)services;
    const char *name = request->path_id;
    bool is_configured = rows_find(&request->config->e2b.templates, name) != NULL;
    if (is_configured || !utf8_is_text(span_of(name))) {
        answer_template(request, is_configured);
        return;
    }
    struct database_call *work = database_call_create(request, sizeof(struct snapshot_page));
    ((struct snapshot_page *)work->context)->filter = (struct e2b_snapshot_filter){
        .tenant = request->tenant,
        .after = "",
        .name = arena_copy(&work->arena, span_of(name)),
        .limit = 1,
    };
    work->run = find_snapshots;
    work->done = answer_snapshot_as_template;
    database_call_start(work);
}
