#include "pipeline/alert.h"

#include "common/json_write.h"

#define MAX_ALERT_BYTES (256 * KIB)

static const char *choose_kind(const struct attempt *attempt, enum status status)
{
    if (status == STATUS_SYSTEM_ERROR || status == STATUS_REJECTED)
        return status_name(status);
    if (attempt->delivery->inspection.findings.raises_alert)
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

void alert_encode(const struct attempt *attempt, const struct result *result,
                  char key[ALERT_KEY_SIZE], struct buf *out)
{
    const char *kind = choose_kind(attempt, result->status);
    if (!kind)
        return;
    text_format(key, ALERT_KEY_SIZE, "%s.%s", kind, attempt->job->tenant);
    out->max = MAX_ALERT_BYTES;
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
