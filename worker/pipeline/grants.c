/* The network, secrets and volumes: what a job may have of them, and the record of it. */
#include <string.h>

#include "common/address.h"
#include "common/json_write.h"
#include "pipeline/attempt.h"

/* The words are the same whether or not such a thing exists. */
static void refuse(struct passage *passage, const char *code, const char *kind, const char *name)
{
    if (!passage->obstacle.error_code)
        result_fail(&passage->obstacle, STATUS_REJECTED, code,
                    "the %s \"%.255s\" is not granted to the tenant \"%s\"; leave it out, or have "
                    "the operator grant it",
                    kind, name, passage->job->tenant);
}

static void grant_network(struct passage *passage, const struct tenant *tenant)
{
    const struct job *job = passage->job;
    if (job->network == NETWORK_OPEN && !tenant->open_network)
        refuse(passage, "network_not_permitted", "network", "open");
    for (size_t i = 0; i < job->hosts.count; i++) {
        struct host_pattern host;
        if (!host_pattern_parse(job->hosts.items[i], &host, passage->err) ||
            !host_patterns_cover(tenant->hosts, &host))
            refuse(passage, "host_not_permitted", "host", job->hosts.items[i]);
    }
    passage->spec.network =
        job->network == NETWORK_OPEN ? passage->config->access.open_network : NULL;
    passage->spec.proxied = job->network == NETWORK_ALLOW_LIST;
}

/* A tenant may be granted two for one place, such as a read-only and a writable view. */
static void check_mounts(struct passage *passage)
{
    const struct rows *rows = &passage->config->volumes;
    for (size_t i = 0; i < rows->count; i++) {
        for (size_t j = 0; j < i && !passage->obstacle.error_code; j++) {
            const struct shared_volume *one = rows->items[j];
            const struct shared_volume *other = rows->items[i];
            if (passage->spec.volumes >> i & passage->spec.volumes >> j & 1 &&
                strcmp(one->mount, other->mount) == 0)
                result_fail(&passage->obstacle, STATUS_INVALID, "invalid_job",
                            "volumes: \"%s\" and \"%s\" are both mounted at %s; name one of them",
                            one->name, other->name, one->mount);
        }
    }
}

void openings_grant(struct passage *passage)
{
    const struct job *job = passage->job;
    const struct tenant *tenant = access_find_tenant(passage->config, job->tenant);
    grant_network(passage, tenant);
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!strings_have(tenant->secrets, job->secrets.items[i]))
            refuse(passage, "secret_not_permitted", "secret", job->secrets.items[i]);
    for (size_t i = 0; i < job->volumes.count; i++)
        if (!strings_have(tenant->volumes, job->volumes.items[i]))
            refuse(passage, "volume_not_permitted", "volume", job->volumes.items[i]);
    for (size_t i = 0; i < passage->config->volumes.count; i++) {
        const struct shared_volume *volume = passage->config->volumes.items[i];
        passage->spec.volumes |= (uint64_t)strings_have(job->volumes, volume->name) << i;
    }
    check_mounts(passage);
    passage->spec.gpus = tenant->gpus;
}

bool step_fetch_secrets(struct passage *passage)
{
    if (!secrets_fetch(passage->config, passage->job->secrets, &passage->secrets, &passage->arena,
                       passage->err))
        return passage_refuse(passage, STATUS_SYSTEM_ERROR, "secret_unavailable",
                              "%s. The job did not run; send it again, or tell the operator",
                              passage->err->message);
    /* Already here, since a compiler can read a volume even if the program never runs. */
    openings_describe(passage);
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

void openings_describe(struct passage *passage)
{
    const struct job *job = passage->job;
    struct buf *out = &passage->access;
    if (out->len || (job->network == NETWORK_NONE && !job->secrets.count && !job->volumes.count &&
                     !passage->spec.gpus))
        return;
    out->max = 128 * KIB;
    json_open_object(out, NULL);
    put_network(out, job);
    json_put_texts(out, "secrets", job->secrets);
    json_open_array(out, "volumes");
    for (size_t i = 0; i < job->volumes.count; i++) {
        const struct shared_volume *volume =
            rows_find(&passage->config->volumes, job->volumes.items[i]);
        json_open_object(out, NULL);
        json_put_text(out, "name", volume->name);
        json_put_bool(out, "writable", volume->writable);
        json_close_object(out);
    }
    json_close_array(out);
    if (passage->spec.gpus)
        json_put_int(out, "gpus", passage->spec.gpus);
}
