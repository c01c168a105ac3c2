#include "gateway/api/e2b/describe.h"

#include <math.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/timestamp.h"

/* The SDK uses a feature only from some version on. This is the last whose features are served. */
#define ENVD_VERSION "0.5.7"
/* The SDK makes host names from this and the sandbox's id. Its default would send the id to E2B. */
#define DOMAIN "public-ports-are-not-supported.invalid"

static void put_time(struct buf *out, const char *name, int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];
    timestamp_format(wall_ms, text);
    json_put_text(out, name, wall_ms ? text : NULL);
}

static void put_limit(struct buf *out, const char *name, struct span limits, const char *limit)
{
    json_put_int(out, name, (int64_t)ceil(json_number(json_get(limits, limit))));
}

static void put_lifetime(struct buf *out, const struct e2b_row *row)
{
    json_put_text(out, "state", row->state == E2B_PAUSED ? "paused" : "running");
    put_time(out, "startedAt", row->started_ms);
    put_time(out, "endAt", row->end_ms);
    put_time(out, "expiresAt", row->expires_ms);
    if (row->terms.retention_s)
        json_put_int(out, "pausedRetentionSeconds", row->terms.retention_s);
    else
        json_put_text(out, "pausedRetentionSeconds", NULL);
    json_open_object(out, "lifecycle");
    json_put_text(out, "onTimeout", row->terms.auto_pause ? "pause" : "kill");
    json_put_bool(out, "autoResume", row->terms.auto_resume);
    json_close_object(out);
}

void e2b_describe(struct buf *out, const char *member, const struct e2b_row *row, const char *id,
                  const char *token)
{
    json_open_object(out, member);
    json_put_text(out, "sandboxID", id);
    if (token)
        json_put_text(out, "envdAccessToken", token);
    json_put_text(out, "templateID", row->terms.template);
    json_put_text(out, "alias", row->terms.template);
    json_put_text(out, "clientID", "sandq");
    json_put_text(out, "envdVersion", ENVD_VERSION);
    json_put_text(out, "domain", DOMAIN);
    json_put_raw(out, "metadata", row->terms.metadata);
    put_limit(out, "cpuCount", row->limits, "cpus");
    put_limit(out, "memoryMB", row->limits, "memory_mb");
    put_limit(out, "diskSizeMB", row->limits, "disk_mb");
    put_lifetime(out, row);
    /* Not E2B's: the name under which the audit has its steps. */
    json_put_text(out, "session", row->state == E2B_RUNNING ? row->session : NULL);
    json_close_object(out);
}

void e2b_describe_call(struct buf *out, const char *member, const struct e2b_call *call)
{
    struct e2b_identity identity;
    const char *tenant = NULL;
    bool has_token = e2b_row_unseal(call->request, &call->row, &identity, &tenant);
    e2b_describe(out, member, &call->row, call->id, has_token ? identity.token : NULL);
}

void e2b_answer_with_sandbox(const struct e2b_call *call, unsigned status)
{
    struct buf out = {.max = E2B_DESCRIPTION_BYTES + call->row.terms.metadata.len};
    e2b_describe_call(&out, NULL, call);
    request_answer_json(call->request, status, out);
}
