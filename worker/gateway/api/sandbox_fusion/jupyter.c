#include "gateway/api/sandbox_fusion/jupyter.h"

#include <math.h>
#include <string.h>

#include "common/json_write.h"
#include "gateway/api/cells.h"
#include "gateway/api/sandbox_fusion/from_result.h"
#include "gateway/api/sandbox_fusion/jupyter_cell.h"
#include "gateway/api/sandbox_fusion/to_job.h"
#include "gateway/api/steps.h"
#include "gateway/api/translate.h"
#include "gateway/services.h"
#include "job/field_reader.h"
#include "job/path.h"

enum { DEFAULT_TIMEOUT_MS = 45000, MAX_CELLS = 1000 };
/* Ends a session whose gateway has died. Its steps may each wait this long in the queue. */
enum { IDLE_TIMEOUT_S = 600 };

/* The request's route_state: this, then the cells and the names to fetch as JSON strings with a NUL
 * after each, and then the answer so far. */
struct notebook {
    char session[MAX_ID_BYTES + 1];
    size_t cell_count, item_count; /* The items are the cells, and then the names. */
    size_t items_sent, item_at, next_item_at, answer_at;
    double timeout_ms, used_ms;
    bool was_cut;
};

static void on_result(struct request *request, const struct result_view *result, struct buf *json);
static const struct job_handlers handlers = {.on_result = on_result, .owns_session = true};

/* Valid until the route_state grows. */
static struct notebook *notebook_of(const struct request *request)
{
    return (void *)request->route_state.data;
}

static struct span current_item(const struct request *request)
{
    return span_of(request->route_state.data + notebook_of(request)->item_at);
}

static void send_cell(struct request *request)
{
    const struct notebook *notebook = notebook_of(request);
    struct buf step = route_step_begin(request, OP_TURN, notebook->session);
    json_put_raw(&step, "code", current_item(request));
    json_open_array(&step, "outputs");
    json_close_array(&step);
    json_open_object(&step, "limits");
    json_put_int(&step, "timeout_ms", MAX(llround(notebook->timeout_ms - notebook->used_ms), 1));
    json_close_object(&step);
    route_step_submit(request, &step, &handlers);
}

/* One at a time, since a missing file fails its whole step. */
static void send_read(struct request *request)
{
    struct buf step = route_step_begin(request, OP_READ, notebook_of(request)->session);
    json_open_array(&step, "paths");
    json_put_raw(&step, NULL, current_item(request));
    json_close_array(&step);
    route_step_submit(request, &step, &handlers);
}

static void answer(struct request *request, const struct result_view *last, bool has_failed)
{
    const struct result_view *failure = has_failed ? last : NULL;
    const struct notebook *notebook = notebook_of(request);
    struct span so_far = buf_span(&request->route_state);
    span_take(&so_far, notebook->answer_at);
    const char *message = notebook->was_cut ? FUSION_CUT_MESSAGE : "";
    bool timed_out = failure && failure->status == STATUS_TIMEOUT;
    struct buf out = {.max = so_far.len + 16 * KIB};
    if (failure) {
        message = failure->error_message ?: "the interpreter ended";
        buf_add_text(&out, "{\"cells\":[],\"files\":{");
    } else {
        buf_add_span(&out, so_far);
    }
    json_close_object(&out);
    json_put_text(&out, "status", failure ? "Failed" : "Success");
    json_put_text(&out, "message",
                  timed_out ? "the cells took longer than total_timeout" : message);
    json_put_text(&out, "executor_pod_name", last->worker);
    json_open_object(&out, "driver");
    json_put_text(&out, "status", timed_out ? "TimeLimitExceeded" : "Finished");
    json_put_double(&out, "execution_time", notebook->used_ms / 1000);
    if (timed_out)
        json_put_text(&out, "return_code", NULL);
    else
        json_put_int(&out, "return_code", failure ? failure->exit_code ?: 1 : 0);
    json_put_text(&out, "stdout", "");
    json_put_text(&out, "stderr", failure ? message : "");
    json_close_object(&out);
    json_close_object(&out);
    request_answer_json(request, 200, out);
}

static void go_on(struct request *request, const struct result_view *last)
{
    if (notebook_of(request)->items_sent == notebook_of(request)->cell_count) {
        json_close_array(&request->route_state);
        json_open_object(&request->route_state, "files");
    }
    request_recount(request);
    struct notebook *notebook = notebook_of(request);
    if (request->route_state.overflowed) {
        request_fail(
            request, NULL, 413, "too_large",
            "the cells' output and the fetched files are too large together; ask for less");
    } else if (notebook->items_sent == notebook->item_count) {
        answer(request, last, false);
    } else {
        notebook->item_at = notebook->next_item_at;
        notebook->next_item_at += current_item(request).len + 1;
        if (notebook->items_sent++ < notebook->cell_count)
            send_cell(request);
        else
            send_read(request);
    }
}

static void add_fetched(struct request *request, const struct result_view *read)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_members file = {.rest = read->files_json};
    if (!json_next(&file))
        return;
    struct span content = file_view_decode(file.value, &arena).base64_json;
    struct span name = span_of(arena_copy(&arena, current_item(request)));
    if (content.data)
        json_put_member(&request->route_state, name, content);
    else
        notebook_of(request)->was_cut = true;
}

static void on_cell_result(struct request *request, const struct result_view *turn)
{
    struct notebook *notebook = notebook_of(request);
    notebook->used_ms += usage_view_own_ms(turn->usage);
    notebook->was_cut |= result_view_is_truncated(turn);
    if (turn->state_lost || (turn->status != STATUS_OK && turn->status != STATUS_ERROR)) {
        answer(request, turn, true);
        return;
    }
    fusion_put_cell(&request->route_state, turn);
    go_on(request, turn);
}

static void refuse(struct request *request, const struct result_view *result)
{
    bool is_passing = result_is_transient_fault(result) ||
                      result_view_has_error(result, "too_many_sessions") ||
                      result_view_has_error(result, "session_memory_full") ||
                      result_view_has_error(result, "session_lost");
    if (is_passing)
        request_fail(request, NULL, 503, result->error_code ?: "", "%s",
                     result->error_message ?: "");
    else
        request_answer_json(request, 200, fusion_sandbox_error_of_result(result));
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    const struct notebook *notebook = notebook_of(request);
    bool was_read = notebook->items_sent > notebook->cell_count;
    bool was_cell = notebook->items_sent > 0 && !was_read;
    if (was_cell && fusion_answer_for(result) == FUSION_OUTCOME) {
        on_cell_result(request, result);
    } else if (result->status == STATUS_OK) {
        if (was_read)
            add_fetched(request, result);
        go_on(request, result);
    } else if (was_read && result_view_has_error(result, "file_refused")) {
        go_on(request, result);
    } else {
        refuse(request, result);
    }
}

static void keep_item(struct request *request, struct span text)
{
    AUTO_BUF struct buf quoted = {.max = request->route_state.max};
    json_put_span(&quoted, NULL, text);
    buf_add(&request->route_state, buf_text(&quoted), quoted.len + 1);
    notebook_of(request)->item_count++;
}

static bool keep_cells(struct request *request, const struct field_reader *in, struct span json)
{
    struct strings cells = {0};
    if (!json.data)
        return error_set(in->err, ERR_INVALID, "is required, such as [\"print(1)\"]");
    if (!field_count(in, json, JSON_ARRAY, MAX_CELLS, &notebook_of(request)->cell_count) ||
        !field_texts(in, json, &cells))
        return false;
    for (size_t i = 0; i < cells.count; i++)
        keep_item(request, span_of(cells.items[i]));
    return true;
}

static bool keep_names(struct request *request, const struct field_reader *in, struct span json)
{
    struct strings names = {0};
    size_t count = 0;
    if (!field_count(in, json, JSON_ARRAY, FUSION_MAX_FETCHED, &count) ||
        !field_texts(in, json, &names))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!path_inside_sandbox(names.items[i], in->arena, in->err))
            return false;
        if (!strings_have((struct strings){.items = names.items, .count = i}, names.items[i]))
            keep_item(request, span_of(names.items[i]));
    }
    return true;
}

static bool read_timeout(struct request *request, struct span seconds, struct error *err)
{
    AUTO_BUF struct buf unused = {.max = KIB};
    double usual_ms = MIN(DEFAULT_TIMEOUT_MS, request_ceilings(request).timeout_ms);
    notebook_of(request)->timeout_ms = seconds.data ? json_number(seconds) * 1000 : usual_ms;
    return !seconds.data || translate_timeout(request, seconds, &unused, err);
}

static bool read_notebook(struct request *request, struct span body, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct field_reader in = {.arena = &arena, .err = err};
    struct span kernel = json_get_non_null(body, "kernel");
    if (kernel.data && !span_is(json_string(kernel, &arena), "python3"))
        return error_set(err, ERR_INVALID, "kernel: only python3 is supported");
    if (!read_timeout(request, json_get_non_null(body, "total_timeout"), err))
        return error_wrap(err, "total_timeout");
    if (!keep_cells(request, &in, json_get_non_null(body, "cells")))
        return error_wrap(err, "cells");
    if (!keep_names(request, &in, json_get_non_null(body, "fetch_files")))
        return error_wrap(err, "fetch_files");
    notebook_of(request)->answer_at = request->route_state.len;
    buf_add_text(&request->route_state, "{\"cells\":[");
    return true;
}

/* A job_translator, for the step that opens the session. */
static bool translate_open(struct request *request, struct span body, struct buf *step,
                           struct error *err)
{
    if (!read_notebook(request, body, err))
        return false;
    json_put_text(step, "op", "session.open");
    json_put_text(step, "session", notebook_of(request)->session);
    json_put_text(step, "language", "python");
    json_put_raw(step, "context", json_get(body, "context"));
    json_put_int(step, "idle_timeout_s", MIN(IDLE_TIMEOUT_S, request->config->sessions.max_age_s));
    json_open_object(step, "env");
    cell_put_variables(step);
    json_close_object(step);
    json_open_object(step, "limits");
    fusion_put_size_limits(request, body, step);
    json_close_object(step);
    return fusion_put_files(body, step, err);
}

void fusion_serve_jupyter(struct request *request, const struct gateway_services *services)
{
    struct notebook notebook = {.next_item_at = sizeof notebook};
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(notebook.session, sizeof notebook.session, "jupyter-%s", uuid);
    request->route_state.max = sizeof notebook + 3 * config_max_message(request->config);
    buf_add(&request->route_state, &notebook, sizeof notebook);
    translate_and_submit(services->pending_jobs, request, translate_open, &handlers);
}
