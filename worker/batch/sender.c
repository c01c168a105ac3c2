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

struct batch_sender {
    const struct config *config;
    struct client *client;
    struct reorder *reorder;
    uint64_t added, answered, taken;
    size_t flight_count, flight_bytes, most_flights;
    struct flight flights[];
};

struct batch_sender *batch_sender_open(const struct config *config, size_t in_flight,
                                       struct error *err)
{
    struct client *client = client_open(config, QUEUE_BULK, err);
    if (!client)
        return NULL;
    struct batch_sender *sender = must_alloc(sizeof *sender + in_flight * sizeof(struct flight));
    *sender = (struct batch_sender){config, client, reorder_create(), .most_flights = in_flight};
    return sender;
}

static void flight_free(struct flight *flight)
{
    buf_free(&flight->job);
    buf_free(&flight->note);
}

void batch_sender_close(struct batch_sender *sender)
{
    if (!sender)
        return;
    for (size_t i = 0; i < sender->flight_count; i++)
        flight_free(&sender->flights[i]);
    client_close(sender->client);
    reorder_free(sender->reorder);
    free(sender);
}

bool batch_sender_has_room(const struct batch_sender *sender)
{
    return sender->flight_count < sender->most_flights && sender->flight_bytes < IN_FLIGHT_BYTES &&
           reorder_has_room(sender->reorder, sender->added);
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

static bool launch(struct batch_sender *sender, struct flight *flight, struct error *err)
{
    bool sent = client_submit(sender->client, buf_span(&flight->job), flight->position, err);
    buf_free(&flight->job);
    return sent;
}

bool batch_sender_add_job(struct batch_sender *sender, struct span job, struct span note,
                          struct error *err)
{
    if (job.len > config_max_message(sender->config))
        return error_set(err, ERR_INVALID, "the job has %zu bytes, and the most is %u MiB", job.len,
                         sender->config->queue.max_message_mb);
    struct flight *flight = &sender->flights[sender->flight_count++];
    *flight = (struct flight){sender->added++, keys_of(job), .bytes = job.len + note.len,
                              .job.max = job.len, .note.max = note.len};
    buf_add_span(&flight->job, job);
    buf_add_span(&flight->note, note);
    sender->flight_bytes += flight->bytes;
    for (const struct flight *earlier = sender->flights; earlier < flight; earlier++)
        flight->blockers += keys_clash(earlier->keys, flight->keys);
    return flight->blockers || launch(sender, flight, err);
}

bool batch_sender_add_result(struct batch_sender *sender, struct span result, struct span note,
                             struct error *err)
{
    sender->answered++;
    return reorder_put(sender->reorder, sender->added++, note, result, err);
}

/* An answered flight had no blockers, so all that share a key with it are later ones. */
static bool release_followers(struct batch_sender *sender, struct keys keys, struct error *err)
{
    for (size_t i = 0; i < sender->flight_count; i++) {
        struct flight *flight = &sender->flights[i];
        if (keys_clash(keys, flight->keys) && --flight->blockers == 0 &&
            !launch(sender, flight, err))
            return false;
    }
    return true;
}

static bool land(struct batch_sender *sender, uint64_t position, struct span result,
                 struct error *err)
{
    struct flight *found = sender->flights;
    while (found->position != position)
        found++;
    struct flight flight = *found;
    *found = sender->flights[--sender->flight_count];
    sender->flight_bytes -= flight.bytes;
    sender->answered++;
    bool kept = reorder_put(sender->reorder, position, buf_span(&flight.note), result, err);
    flight_free(&flight);
    return kept && release_followers(sender, flight.keys, err);
}

bool batch_sender_await(struct batch_sender *sender, int timeout_ms, int interrupt_fd,
                        struct error *err)
{
    struct answer answer;
    if (!client_await(sender->client, timeout_ms, interrupt_fd, &answer, err))
        return false;
    AUTO_BUF struct buf result = answer.result;
    return !answer.arrived || land(sender, answer.tag, buf_span(&result), err);
}

bool batch_sender_has_next(const struct batch_sender *sender)
{
    return reorder_has_next(sender->reorder);
}

bool batch_sender_take(struct batch_sender *sender, struct batch_item *item, struct error *err)
{
    sender->taken++;
    return reorder_take(sender->reorder, &item->note, &item->result, err);
}

bool batch_sender_is_empty(const struct batch_sender *sender)
{
    return sender->taken == sender->added;
}

uint64_t batch_sender_count_answered(const struct batch_sender *sender)
{
    return sender->answered;
}
