/* /execute: code in, output out. Its body is also the arguments of the code_execution tool. */
#include "common/json_write.h"
#include "gateway/routes.h"
#include "gateway/submit.h"
#include "job/fields.h"

static bool translate(struct request *request, struct span body, struct buf *job, struct error *err)
{
    enum { CODE, CONTEXT, ID, LANGUAGE, TIMEOUT, COUNT };
    static const char *const names[] = {"code", "context", "id", "language", "timeout"};
    struct span values[COUNT] = {[LANGUAGE] = span_of("\"python\"")};
    AUTO_ARENA struct arena arena = {0};
    if (!fields_sort_out(&(struct field_reader){&arena, err}, body, names, values, COUNT))
        return false;
    for (size_t i = CODE; i <= LANGUAGE; i++)
        if (values[i].data)
            json_put_raw(job, names[i], values[i]);
    json_put_raw(job, "outputs", span_of("[]"));
    if (!values[TIMEOUT].data)
        return true;
    json_open_object(job, "limits");
    if (!put_timeout(job, values[TIMEOUT], request, err))
        return error_wrap(err, "timeout");
    json_close_object(job);
    return true;
}

/* What a person or a model needs in order to see why it failed. */
static void put_error(struct buf *out, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = result.len};
    struct span message = json_string(json_get(json_get(result, "error"), "message"), &arena);
    buf_add_span(&text, json_string(json_get(result, "stderr"), &arena));
    /* A timeout and a compiler have had their say on stderr already. */
    bool said = text.len && (span_is(json_get(result, "status"), "\"timeout\"") ||
                             span_is(json_get(result, "status"), "\"compile_error\""));
    if (message.len && !said)
        buf_printf(&text, "%s%s", text.len && text.data[text.len - 1] != '\n' ? "\n" : "",
                   message.data);
    if (text.len == 0)
        buf_printf(&text, "the program exited with code %.0f",
                   json_number(json_get(result, "exit_code")));
    json_put_span(out, "error", buf_span(&text));
}

static void on_result(struct request *request, struct buf encoded)
{
    struct span result = buf_span(&encoded);
    bool success = span_is(json_get(result, "status"), "\"ok\"");
    struct buf out = {.max = 2 * result.len + KIB};
    json_open_object(&out, NULL);
    json_put_bool(&out, "success", success);
    json_put_raw(&out, "output", json_get(result, "stdout"));
    if (success)
        json_put_text(&out, "error", NULL);
    else
        put_error(&out, result);
    json_put_raw(&out, "exit_code", json_get(result, "exit_code"));
    json_put_raw(&out, "id", json_get(result, "id"));
    json_put_raw(&out, "status", json_get(result, "status"));
    json_close_object(&out);
    buf_free(&encoded);
    request_answer_json(request, 200, out);
}

void serve_execute(struct request *request)
{
    submit_translated(request, translate, on_result);
}
