/* The input is each of a checkpoint's parts in turn: a manifest, as it stands and with the sum that
 * it should have; a description; and a chunk of files. */
#include "job/open_request.h"
#include "session/checkpoint_description.h"
#include "session/manifest.h"
#include "tests/fuzz/support.h"

static void check_manifest(struct span bytes)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf again = {0};
    struct manifest manifest;
    struct error err = {0};
    if (!manifest_decode(bytes, &manifest, &arena, &err)) {
        REQUIRE(err.code == ERR_INVALID || err.code == ERR_CONFLICT);
        return;
    }
    REQUIRE(manifest.variable_count <= manifest.count);
    for (size_t i = 0; i < manifest.count; i++)
        REQUIRE(manifest.chunks[i].size > 0 && manifest.chunks[i].size <= MAX_CHUNK_BYTES);
    manifest_encode(&manifest, &again);
    REQUIRE(same_bytes(buf_span(&again), bytes));
}

static void check_description(struct span text)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf message = {0};
    struct checkpoint_description description;
    struct error err = {0};
    if (!description_decode(text, &description, &arena, &err))
        return;
    struct stored_open stored = {.request = description.request};
    open_request_compose(&stored, &(struct job){.tenant = "own", .session = "own"}, &message);
    struct job job;
    if (job_decode(&job, buf_span(&message), "id", default_config(), &err))
        REQUIRE(job.op == OP_OPEN && strcmp(job.tenant, "own") == 0 && !job.from &&
                !job.file_count);
    job_free(&job);
}

static void check_records(struct span chunk)
{
    AUTO_BUF struct buf again = {.max = chunk.len};
    struct archive_record record;
    for (struct span rest = chunk; archive_take(&rest, &record);) {
        const char *path = record.path ?: "x";
        REQUIRE(*path != '/' && !starts_with(path, "../") && !strstr(path, "/../"));
        archive_add(&again, record);
    }
    REQUIRE(!again.overflowed && begins_with(chunk, buf_span(&again)));
}

void fuzz(struct span input)
{
    AUTO_BUF struct buf summed = {.max = input.len + SHA256_SIZE};
    uint8_t sum[SHA256_SIZE];
    sha256_sum(input, sum);
    buf_add_span(&summed, input);
    buf_add(&summed, sum, sizeof sum);
    check_manifest(input);
    check_manifest(buf_span(&summed));
    check_description(input);
    check_records(input);
}
