/* /execute takes code and gives its output. Its body is also the arguments of the code_execution
 * tool. */
#include "common/json_write.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/api/translate.h"
#include "job/field_reader.h"

static bool translate(struct request *request, struct span body, struct buf *job, struct error *err)
{
    enum { CODE, CONTEXT, ID, LANGUAGE, TIMEOUT, COUNT };
    static const char *const names[] = {"code", "context", "id", "language", "timeout"};
    struct span values[COUNT] = {[LANGUAGE] = span_of("\"python\"")};
    AUTO_ARENA struct arena arena = {0};
    struct field_reader reader = {.arena = &arena, .err = err};
    if (!field_split_object(&reader, body, names, values, COUNT))
        return false;
    for (size_t i = CODE; i <= LANGUAGE; i++)
        if (values[i].data)
            json_put_raw(job, names[i], values[i]);
    json_put_raw(job, "outputs", span_of("[]"));
    if (!values[TIMEOUT].data)
        return true;
    json_open_object(job, "limits");
    if (!translate_timeout(request, values[TIMEOUT], job, err))
        return error_wrap(err, "timeout");
    json_close_object(job);
    return true;
}

/* What a person or a model needs in order to see why it failed. */
static void put_error(struct buf *out, const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = result->json.len};
    buf_add_span(&text, result_view_text(result, STREAM_STDERR, &arena));
    bool stderr_explains =
        text.len && (result->status == STATUS_TIMEOUT || result->status == STATUS_COMPILE_ERROR);
    if (is_set(result->error_message) && !stderr_explains) {
        bool ends_mid_line = text.len && text.data[text.len - 1] != '\n';
        buf_printf(&text, "%s%s", ends_mid_line ? "\n" : "", result->error_message);
    }
    if (text.len == 0)
        buf_printf(&text, "the program exited with code %d", result->exit_code);
    json_put_span(out, "error", buf_span(&text));
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    bool success = result->status == STATUS_OK;
    struct buf out = {.max = 2 * json->len + KIB};
    json_open_object(&out, NULL);
    json_put_bool(&out, "success", success);
    json_put_raw(&out, "output", result->streams[STREAM_STDOUT].text_json);
    if (success)
        json_put_text(&out, "error", NULL);
    else
        put_error(&out, result);
    if (result->has_exit_code)
        json_put_int(&out, "exit_code", result->exit_code);
    else
        json_put_text(&out, "exit_code", NULL);
    json_put_text(&out, "id", result->id);
    json_put_text(&out, "status", result->status_text);
    json_close_object(&out);
    request_answer_json(request, 200, out);
}

void serve_execute(struct request *request, const struct gateway_services *services)
{
    static const struct job_handlers handlers = {.on_result = on_result};
    translate_and_submit(services->pending_jobs, request, translate, &handlers);
}
