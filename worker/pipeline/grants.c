/* The network, secrets and volumes: what a job may have of them, and the record of it. */
#include <string.h>

#include "common/address.h"
#include "common/json_write.h"
#include "pipeline/attempt.h"

/* The words are the same whether or not such a thing exists. */
static void refuse(struct attempt *attempt, const char *code, const char *kind, const char *name)
{
    if (!attempt->deferred_refusal.error_code)
        result_fail(&attempt->deferred_refusal, STATUS_REJECTED, code,
                    "the %s \"%.255s\" is not granted to the tenant \"%s\"; leave it out, or have "
                    "the operator grant it",
                    kind, name, attempt->job->tenant);
}

static void grant_network(struct attempt *attempt, const struct tenant *tenant)
{
    const struct job *job = attempt->job;
    if (job->network == NETWORK_OPEN && !tenant->open_network)
        refuse(attempt, "network_not_permitted", "network", "open");
    for (size_t i = 0; i < job->hosts.count; i++) {
        struct host_pattern host;
        if (!host_pattern_parse(job->hosts.items[i], &host, attempt->err) ||
            !host_patterns_cover(tenant->hosts, &host))
            refuse(attempt, "host_not_permitted", "host", job->hosts.items[i]);
    }
    attempt->spec.network =
        job->network == NETWORK_OPEN ? attempt->config->access.open_network : NULL;
    attempt->spec.proxied = job->network == NETWORK_ALLOW_LIST;
}

/* A tenant may be granted two for one place, such as a read-only and a writable view. */
static void check_mounts(struct attempt *attempt)
{
    const struct sandbox_spec *spec = &attempt->spec;
    for (size_t i = 0; i < spec->volume_count; i++) {
        for (size_t j = 0; j < i && !attempt->deferred_refusal.error_code; j++) {
            const struct shared_volume *one = spec->volumes[j];
            const struct shared_volume *other = spec->volumes[i];
            if (strcmp(one->mount, other->mount) == 0)
                result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_job",
                            "volumes: \"%s\" and \"%s\" are both mounted at %s; name one of them",
                            one->name, other->name, one->mount);
        }
    }
}

void grants_grant(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    const struct tenant *tenant = access_find_tenant(attempt->config, job->tenant);
    grant_network(attempt, tenant);
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!strings_have(tenant->secrets, job->secrets.items[i]))
            refuse(attempt, "secret_not_permitted", "secret", job->secrets.items[i]);
    for (size_t i = 0; i < job->volumes.count; i++)
        if (!strings_have(tenant->volumes, job->volumes.items[i]))
            refuse(attempt, "volume_not_permitted", "volume", job->volumes.items[i]);
    for (size_t i = 0; i < attempt->config->volumes.count; i++) {
        const struct shared_volume *volume = attempt->config->volumes.items[i];
        if (strings_have(job->volumes, volume->name))
            attempt->spec.volumes[attempt->spec.volume_count++] = volume;
    }
    check_mounts(attempt);
    attempt->spec.gpus = tenant->gpus;
}

bool step_fetch_secrets(struct attempt *attempt)
{
    if (!secrets_fetch(attempt->config, attempt->job->secrets, &attempt->secrets, &attempt->arena,
                       attempt->err))
        return attempt_refuse(attempt, STATUS_SYSTEM_ERROR, "secret_unavailable",
                              "%s. The job did not run; send it again, or tell the operator",
                              attempt->err->message);
    /* Already here, since a compiler can read a volume even if the program never runs. */
    grants_describe(attempt);
    return true;
}

static void put_network(struct buf *out, const struct job *job)
{
    if (job->network != NETWORK_ALLOW_LIST) {
        json_put_text(out, "network", job->network == NETWORK_OPEN ? "open" : "none");
        return;
    }
    json_open_object(out, "network");
    json_put_texts(out, "allow", job->hosts);
    json_close_object(out);
}

void grants_describe(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct buf *out = &attempt->access;
    if (out->len || (job->network == NETWORK_NONE && !job->secrets.count && !job->volumes.count &&
                     !attempt->spec.gpus))
        return;
    out->max = 128 * KIB;
    json_open_object(out, NULL);
    put_network(out, job);
    json_put_texts(out, "secrets", job->secrets);
    json_open_array(out, "volumes");
    for (size_t i = 0; i < job->volumes.count; i++) {
        const struct shared_volume *volume =
            rows_find(&attempt->config->volumes, job->volumes.items[i]);
        json_open_object(out, NULL);
        json_put_text(out, "name", volume->name);
        json_put_bool(out, "writable", volume->writable);
        json_close_object(out);
    }
    json_close_array(out);
    if (attempt->spec.gpus)
        json_put_int(out, "gpus", attempt->spec.gpus);
}
