#include "batch/sender.h"

#include <stdlib.h>
#include <string.h>

#include "batch/reorder.h"
#include "client/client.h"
#include "common/json.h"
#include "job/job.h"

/* Each unanswered job is kept, here or by the client, so that it can be sent again. */
#define IN_FLIGHT_BYTES (32 * MIB)

/* Digests: should two collide, a job only waits without need. */
struct keys {
    uint64_t id, session; /* 0 for none. */
};

struct flight {
    uint64_t position;
    struct keys keys;
    size_t blockers; /* Earlier flights that share a key. */
    size_t bytes;
    struct buf job; /* Empty once the client has it. */
    struct buf note;
};

struct conveyor {
    const struct config *config;
    struct client *client;
    struct reorder *reorder;
    uint64_t added, answered, taken;
    size_t flight_count, flight_bytes, most_flights;
    struct flight flights[];
};

struct conveyor *conveyor_open(const struct config *config, size_t in_flight, struct error *err)
{
    struct client *client = client_open(config, QUEUE_BULK, err);
    if (!client)
        return NULL;
    struct conveyor *conveyor = must_alloc(sizeof *conveyor + in_flight * sizeof(struct flight));
    *conveyor = (struct conveyor){config, client, reorder_create(), .most_flights = in_flight};
    return conveyor;
}

static void flight_free(struct flight *flight)
{
    buf_free(&flight->job);
    buf_free(&flight->note);
}

void conveyor_close(struct conveyor *conveyor)
{
    if (!conveyor)
        return;
    for (size_t i = 0; i < conveyor->flight_count; i++)
        flight_free(&conveyor->flights[i]);
    client_close(conveyor->client);
    reorder_free(conveyor->reorder);
    free(conveyor);
}

bool conveyor_has_room(const struct conveyor *conveyor)
{
    return conveyor->flight_count < conveyor->most_flights &&
           conveyor->flight_bytes < IN_FLIGHT_BYTES &&
           reorder_has_room(conveyor->reorder, conveyor->added);
}

static uint64_t digest(struct span tenant, struct span name)
{
    if (!name.data)
        return 0;
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, tenant);
    sha256_add_piece(hash, name);
    uint8_t bytes[SHA256_SIZE];
    sha256_end(hash, bytes);
    uint64_t start = 0;
    memcpy(&start, bytes, sizeof start);
    return start | 1;
}

static struct keys keys_of(struct span job)
{
    AUTO_ARENA struct arena arena = {0};
    struct span tenant = json_string(json_get(job, "tenant"), &arena);
    if (!tenant.data)
        tenant = span_of(DEFAULT_TENANT);
    return (struct keys){digest(tenant, json_string(json_get(job, "id"), &arena)),
                         digest(tenant, json_string(json_get(job, "session"), &arena))};
}

static bool keys_clash(struct keys one, struct keys other)
{
    return (one.id && one.id == other.id) || (one.session && one.session == other.session);
}

static bool launch(struct conveyor *conveyor, struct flight *flight, struct error *err)
{
    bool sent = client_submit(conveyor->client, buf_span(&flight->job), flight->position, err);
    buf_free(&flight->job);
    return sent;
}

bool conveyor_add_job(struct conveyor *conveyor, struct span job, struct span note,
                      struct error *err)
{
    if (job.len > config_max_message(conveyor->config))
        return error_set(err, ERR_INVALID, "the job has %zu bytes, and the most is %u MiB", job.len,
                         conveyor->config->queue.max_message_mb);
    struct flight *flight = &conveyor->flights[conveyor->flight_count++];
    *flight = (struct flight){conveyor->added++, keys_of(job), .bytes = job.len + note.len,
                              .job.max = job.len, .note.max = note.len};
    buf_add_span(&flight->job, job);
    buf_add_span(&flight->note, note);
    conveyor->flight_bytes += flight->bytes;
    for (const struct flight *earlier = conveyor->flights; earlier < flight; earlier++)
        flight->blockers += keys_clash(earlier->keys, flight->keys);
    return flight->blockers || launch(conveyor, flight, err);
}

bool conveyor_add_result(struct conveyor *conveyor, struct span result, struct span note,
                         struct error *err)
{
    conveyor->answered++;
    return reorder_put(conveyor->reorder, conveyor->added++, note, result, err);
}

/* An answered flight had no blockers, so all that share a key with it are later ones. */
static bool release_followers(struct conveyor *conveyor, struct keys keys, struct error *err)
{
    for (size_t i = 0; i < conveyor->flight_count; i++) {
        struct flight *flight = &conveyor->flights[i];
        if (keys_clash(keys, flight->keys) && --flight->blockers == 0 &&
            !launch(conveyor, flight, err))
            return false;
    }
    return true;
}

static bool land(struct conveyor *conveyor, uint64_t position, struct span result,
                 struct error *err)
{
    struct flight *found = conveyor->flights;
    while (found->position != position)
        found++;
    struct flight flight = *found;
    *found = conveyor->flights[--conveyor->flight_count];
    conveyor->flight_bytes -= flight.bytes;
    conveyor->answered++;
    bool kept = reorder_put(conveyor->reorder, position, buf_span(&flight.note), result, err);
    flight_free(&flight);
    return kept && release_followers(conveyor, flight.keys, err);
}

bool conveyor_await(struct conveyor *conveyor, int timeout_ms, int interrupt_fd, struct error *err)
{
    struct answer answer;
    if (!client_await(conveyor->client, timeout_ms, interrupt_fd, &answer, err))
        return false;
    AUTO_BUF struct buf result = answer.result;
    return !answer.arrived || land(conveyor, answer.tag, buf_span(&result), err);
}

bool conveyor_has_next(const struct conveyor *conveyor)
{
    return reorder_has_next(conveyor->reorder);
}

bool conveyor_take(struct conveyor *conveyor, struct parcel *parcel, struct error *err)
{
    conveyor->taken++;
    return reorder_take(conveyor->reorder, &parcel->note, &parcel->result, err);
}

bool conveyor_is_empty(const struct conveyor *conveyor)
{
    return conveyor->taken == conveyor->added;
}

uint64_t conveyor_count_answered(const struct conveyor *conveyor)
{
    return conveyor->answered;
}
