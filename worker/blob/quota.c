#include "blob/quota.h"

#include <inttypes.h>

#include "config/schema.h"

uint64_t blob_quota(const struct config *config, const char *tenant)
{
    return (uint64_t)(access_find_tenant(config, tenant)->blob_quota_mb ?: config->blobs.quota_mb) *
           MIB;
}

struct blob_keeping blob_keeping_of_upload(const struct config *config)
{
    uint32_t life_s = config->blobs.keep_days * DAY_S;
    return (struct blob_keeping){.keep_s = life_s, .count_s = life_s};
}

/* The pool closes a connection that has sent more than a MiB, and S3 is slow for each request. */
size_t blob_chunk_bytes(const struct config *config)
{
    return config->blobs.store == BLOBS_IN_S3 ? 4 * MIB : MIB;
}

bool blob_check_size(const struct config *config, uint64_t size, struct error *err)
{
    if (size <= (uint64_t)config->blobs.max_mb * MIB)
        return true;
    return error_set(err, ERR_TOO_LARGE,
                     "a blob may have %u MiB at most; split it, or ask the operator to raise "
                     "blobs.max_mb",
                     config->blobs.max_mb);
}

bool blob_refuse_over_quota(uint64_t quota, uint64_t used, uint64_t size, struct error *err)
{
    return error_set(
        err, ERR_OVER_QUOTA,
        "the tenant's blobs and snapshots take %.1f MiB of its quota of %" PRIu64
        " MiB, so %.1f MiB more do not fit; see `sandq blob list` and `sandq blob remove`, or "
        "ask the operator to raise blobs.quota_mb",
        (double)used / MIB, quota / MIB, (double)size / MIB);
}

bool blob_refuse_unknown(const char *hash, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND,
                     "the tenant has no blob %.64s; upload it, as with `sandq blob put`", hash);
}
