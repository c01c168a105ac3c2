/* What the operator should hear of a job that has been answered. */
#include "common/json_write.h"
#include "pipeline/attempt.h"

static const char *choose_kind(const struct attempt *attempt)
{
    enum status status = attempt->result.status;
    if (status == STATUS_SYSTEM_ERROR || status == STATUS_REJECTED)
        return status_name(status);
    if (attempt->delivery->findings.alarming)
        return "suspicious";
    bool failed = status == STATUS_ERROR || status == STATUS_COMPILE_ERROR ||
                  status == STATUS_TIMEOUT || status == STATUS_MEMORY_LIMIT;
    return failed && attempt->config->alerts.failed_programs ? "failed" : NULL;
}

static void put_job(struct buf *out, const struct job *job)
{
    char hash[SHA256_HEX_SIZE];
    json_put_text(out, "id", job->id);
    json_put_text(out, "tenant", job->tenant);
    json_put_text(out, "user_id", job->user_id);
    json_put_text(out, "agent_id", job->agent_id);
    json_put_text(out, "session", job->session);
    json_put_text(out, "language", job->language ? job->language->name : NULL);
    json_put_text(out, "code_hash", job_code_hash(job, hash));
}

void step_alert(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    const struct result *result = &attempt->result;
    const char *kind = attempt->recorded ? choose_kind(attempt) : NULL;
    if (!kind)
        return;
    text_format(delivery->alert_key, sizeof delivery->alert_key, "%s.%s", kind,
                attempt->job->tenant);
    struct buf *out = &delivery->alert;
    out->max = 256 * KIB;
    json_open_object(out, NULL);
    json_put_text(out, "kind", kind);
    put_job(out, attempt->job);
    json_put_text(out, "status", status_name(result->status));
    if (result->error_code) {
        json_open_object(out, "error");
        json_put_text(out, "code", result->error_code);
        json_put_text(out, "message", result->error_message);
        json_close_object(out);
    }
    json_put_raw(out, "findings", result->findings.len ? result->findings : span_of("[]"));
    json_put_text(out, "worker", result->worker);
    json_close_object(out);
}
