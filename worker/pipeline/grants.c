#include "pipeline/grants.h"

#include <string.h>

#include "common/address.h"
#include "common/glob.h"
#include "common/json_write.h"
#include "guest/layout.h"

#define MAX_ACCESS_BYTES (128 * KIB)

/* The message is the same whether or not such a thing exists. */
static void refuse(const struct job *job, const char *code, const char *kind, const char *name,
                   struct refusal *refusal)
{
    if (!refusal->code)
        refusal_set(refusal, STATUS_REJECTED, code,
                    "the %s \"%.255s\" is not granted to the tenant \"%s\"; leave it out, or have "
                    "the operator grant it",
                    kind, name, job->tenant);
}

static void check_network(const struct job *job, const struct tenant *tenant,
                          struct refusal *refusal)
{
    if (job->network == NETWORK_OPEN && !tenant->open_network)
        refuse(job, "network_not_permitted", "network", "open", refusal);
    for (size_t i = 0; i < job->hosts.count; i++) {
        struct host_pattern host;
        struct error ignored = {0};
        if (!host_pattern_parse(job->hosts.items[i], &host, &ignored) ||
            !host_patterns_cover(tenant->hosts, &host))
            refuse(job, "host_not_permitted", "host", job->hosts.items[i], refusal);
    }
}

/* In the order of the settings, so that jobs which name the same ones can share a sandbox. */
static void add_volumes(const struct job *job, const struct config *config,
                        struct sandbox_spec *spec)
{
    if (job->volumes.count == 0)
        return;
    for (size_t i = 0; i < config->volumes.count; i++) {
        const struct shared_volume *volume = config->volumes.items[i];
        if (strings_have(job->volumes, volume->name))
            spec->volumes[spec->volume_count++] = volume;
    }
}

/* A tenant may be granted two for one path, such as a read-only and a writable view. */
static void check_mounts(const struct sandbox_spec *spec, struct refusal *refusal)
{
    for (size_t i = 0; i < spec->volume_count; i++) {
        for (size_t j = 0; j < i && !refusal->code; j++) {
            const struct shared_volume *one = spec->volumes[j];
            const struct shared_volume *other = spec->volumes[i];
            if (strcmp(one->mount, other->mount) == 0)
                refusal_set(refusal, STATUS_INVALID, "invalid_job",
                            "volumes: \"%s\" and \"%s\" are both mounted at %s; name one of them",
                            one->name, other->name, one->mount);
        }
    }
}

/* The reset empties that folder, so nothing may be mounted in it. */
static void add_mount_folder(const struct job *job, struct sandbox_spec *spec,
                             struct refusal *refusal)
{
    for (size_t i = 0; i < job->outputs.count; i++)
        spec->writes_mount |= path_is_within(job->outputs.items[i], MOUNT_FOLDER);
    for (size_t i = 0; spec->writes_mount && i < spec->volume_count && !refusal->code; i++)
        if (path_is_within(spec->volumes[i]->mount, MOUNT_FOLDER))
            refusal_set(refusal, STATUS_INVALID, "invalid_job",
                        "outputs: cannot name " MOUNT_FOLDER ", where the volume \"%s\" is; copy "
                        "the files to the working folder",
                        spec->volumes[i]->name);
}

void grants_check(const struct job *job, const struct config *config, struct sandbox_spec *spec,
                  struct refusal *refusal)
{
    const struct tenant *tenant = access_find_tenant(config, job->tenant);
    check_network(job, tenant, refusal);
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!strings_have(tenant->secrets, job->secrets.items[i]))
            refuse(job, "secret_not_permitted", "secret", job->secrets.items[i], refusal);
    for (size_t i = 0; i < job->volumes.count; i++)
        if (!strings_have(tenant->volumes, job->volumes.items[i]))
            refuse(job, "volume_not_permitted", "volume", job->volumes.items[i], refusal);

    spec->network = job->network == NETWORK_OPEN ? config->access.open_network : NULL;
    spec->proxied = job->network == NETWORK_ALLOW_LIST;
    spec->gpus = tenant->gpus;
    add_volumes(job, config, spec);
    check_mounts(spec, refusal);
    add_mount_folder(job, spec, refusal);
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

/* Leaves the object unclosed, for the hosts that the job goes on to reach. */
static void begin_access(const struct job *job, const struct config *config, uint32_t gpus,
                         struct buf *out)
{
    if (job->network == NETWORK_NONE && !job->secrets.count && !job->volumes.count && !gpus)
        return;
    out->max = MAX_ACCESS_BYTES;
    json_open_object(out, NULL);
    put_network(out, job);
    json_put_texts(out, "secrets", job->secrets);
    json_open_array(out, "volumes");
    for (size_t i = 0; i < job->volumes.count; i++) {
        const struct shared_volume *volume = rows_find(&config->volumes, job->volumes.items[i]);
        json_open_object(out, NULL);
        json_put_text(out, "name", volume->name);
        json_put_bool(out, "writable", volume->writable);
        json_close_object(out);
    }
    json_close_array(out);
    if (gpus)
        json_put_int(out, "gpus", gpus);
}

bool grants_fetch_secrets(const struct job *job, const struct config *config,
                          const struct sandbox_spec *spec, struct secrets *secrets,
                          struct outcome *outcome)
{
    if (!secrets_fetch(config, job->secrets, secrets, &outcome->arena, outcome->err))
        return outcome_fail(outcome, STATUS_SYSTEM_ERROR, "secret_unavailable",
                            "%s. The job did not run; send it again, or tell the operator",
                            outcome->err->message);
    begin_access(job, config, spec->gpus, &outcome->access);
    return true;
}
