#include "daemon/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "daemon/side_steps.h"

enum { MAX_EXTRAS = 2048, BLOBS_PREFETCH = 8 };
/* A broker may limit the consumers of a channel, and Amazon MQ allows ten. With each lane's two
 * other consumers and those for cancels, peers, live input and blobs, this makes ten. */
enum { MAX_OPEN_EXTRAS = 1 };
/* The broker marks a job as redelivered if it was on its way to a consumer that ends, and that puts
 * a turn with no id in doubt. A client's next turn comes just as its last one stops waiting. So an
 * extra consumer ends when it holds a job, and can get no other, or after this much quiet. */
enum { QUIET_MS = 2000 };

/* A consumer with a prefetch of one. One that has ended still counts until its job is settled. */
struct extra_consumer {
    size_t number;
    uint64_t held_tag; /* 0 while it holds no job. */
    bool is_open;
};

/* A lane's main consumer has the slots' prefetch, and there is an extra one for each job that
 * waits. A larger prefetch would keep jobs here while other workers stand idle, so the consumer
 * that looks ahead gets only what no worker has room for. */
struct lane_consumers {
    size_t main_number, ahead_number;         /* 0 while there is none. */
    uint32_t ahead_count;                     /* That one's prefetch. */
    struct extra_consumer extras[MAX_EXTRAS]; /* The oldest first. */
    size_t extra_count, wanted_extras;
};

struct prefetch {
    struct broker *broker;
    const struct config *config;
    struct lane_consumers lanes[LANE_CONTROL];
    size_t blobs_number; /* 0 while that queue has no consumer. */
    bool extras_changed; /* One has taken or settled a job since they were last adjusted. */
    int64_t quiet_from_ms;
    /* No name is used twice: a quorum queue takes the new consumer for the ended one, if that
     * still holds jobs, and then loses track of deliveries. */
    size_t last_number;
};

struct prefetch *prefetch_create(struct broker *broker, const struct config *config)
{
    struct prefetch *prefetch = must_alloc(sizeof *prefetch);
    prefetch->broker = broker;
    prefetch->config = config;
    return prefetch;
}

void prefetch_free(struct prefetch *prefetch)
{
    free(prefetch);
}

void consumer_name(char name[BROKER_NAME_SIZE], enum lane lane, size_t number)
{
    text_format(name, BROKER_NAME_SIZE, "%d.%zu", lane, number);
}

enum lane consumer_lane(const char *name)
{
    return (enum lane)(name[0] - '0');
}

static struct destination_name queue_of(const struct prefetch *prefetch, enum lane lane)
{
    static const enum destination queues[LANE_COUNT] = {
        [LANE_JOBS] = QUEUE_JOBS, [LANE_BULK] = QUEUE_BULK, [LANE_BLOBS] = QUEUE_BLOBS};
    return topology_name(prefetch->config, queues[lane]);
}

static bool start_consumer(struct prefetch *prefetch, enum lane lane, uint32_t count,
                           size_t *number, struct error *err)
{
    char name[BROKER_NAME_SIZE];
    *number = ++prefetch->last_number;
    consumer_name(name, lane, *number);
    return broker_consume(prefetch->broker, queue_of(prefetch, lane).text, name, (uint16_t)count,
                          err);
}

static bool end_consumer(struct prefetch *prefetch, enum lane lane, size_t number,
                         struct error *err)
{
    char name[BROKER_NAME_SIZE];
    consumer_name(name, lane, number);
    return broker_stop_consuming(prefetch->broker, name, err);
}

static void remove_extra(struct lane_consumers *of_lane, struct extra_consumer *extra)
{
    const struct extra_consumer *last = &of_lane->extras[--of_lane->extra_count];
    memmove(extra, extra + 1, (size_t)(last - extra) * sizeof *extra);
}

static bool end_extra(struct prefetch *prefetch, enum lane lane, struct extra_consumer *extra,
                      struct error *err)
{
    size_t number = extra->number;
    extra->is_open = false;
    if (!extra->held_tag)
        remove_extra(&prefetch->lanes[lane], extra);
    return end_consumer(prefetch, lane, number, err);
}

/* The newest end first. */
static bool end_surplus_extras(struct prefetch *prefetch, enum lane lane, struct error *err)
{
    struct lane_consumers *of_lane = &prefetch->lanes[lane];
    bool may_end_idle = !of_lane->main_number || clock_ms() >= prefetch->quiet_from_ms;
    for (size_t i = of_lane->extra_count; i > 0; i--) {
        if (of_lane->extra_count <= of_lane->wanted_extras)
            break;
        struct extra_consumer *extra = &of_lane->extras[i - 1];
        bool may_end = extra->is_open && (extra->held_tag || may_end_idle);
        if (may_end && !end_extra(prefetch, lane, extra, err))
            return false;
    }
    return true;
}

static size_t count_open_extras(const struct lane_consumers *of_lane)
{
    size_t open = 0;
    for (size_t i = 0; i < of_lane->extra_count; i++)
        if (of_lane->extras[i].is_open)
            open++;
    return open;
}

/* NULL if no open one holds a job. */
static struct extra_consumer *find_oldest_full_extra(struct lane_consumers *of_lane)
{
    for (size_t i = 0; i < of_lane->extra_count; i++)
        if (of_lane->extras[i].is_open && of_lane->extras[i].held_tag)
            return &of_lane->extras[i];
    return NULL;
}

/* Those that hold a job make way for new ones. While the open ones are idle, no more are needed. */
static bool start_missing_extras(struct prefetch *prefetch, enum lane lane, struct error *err)
{
    struct lane_consumers *of_lane = &prefetch->lanes[lane];
    while (of_lane->extra_count < of_lane->wanted_extras) {
        if (count_open_extras(of_lane) == MAX_OPEN_EXTRAS) {
            struct extra_consumer *full = find_oldest_full_extra(of_lane);
            if (!full)
                return true;
            if (!end_extra(prefetch, lane, full, err))
                return false;
        }
        struct extra_consumer *added = &of_lane->extras[of_lane->extra_count++];
        *added = (struct extra_consumer){.is_open = true};
        if (!start_consumer(prefetch, lane, 1, &added->number, err))
            return false;
    }
    return true;
}

static bool set_extras(struct prefetch *prefetch, enum lane lane, size_t wanted, struct error *err)
{
    struct lane_consumers *of_lane = &prefetch->lanes[lane];
    if (wanted < of_lane->wanted_extras)
        prefetch->quiet_from_ms = clock_ms() + QUIET_MS;
    of_lane->wanted_extras = MIN(wanted, MAX_EXTRAS);
    return end_surplus_extras(prefetch, lane, err) && start_missing_extras(prefetch, lane, err);
}

static uint32_t main_prefetch(const struct worker_config *config, enum lane lane)
{
    if (lane == LANE_BLOBS)
        return BLOBS_PREFETCH;
    return config->concurrency - (lane == LANE_BULK ? config->reserved_slots : 0);
}

static bool set_main_consumer(struct prefetch *prefetch, enum lane lane, bool wanted,
                              struct error *err)
{
    size_t *current =
        lane == LANE_BLOBS ? &prefetch->blobs_number : &prefetch->lanes[lane].main_number;
    size_t number = *current;
    if (wanted && !number)
        return start_consumer(prefetch, lane, main_prefetch(&prefetch->config->worker, lane),
                              current, err);
    if (!wanted && number) {
        *current = 0;
        return end_consumer(prefetch, lane, number, err);
    }
    return true;
}

/* A consumer's prefetch cannot change, so another count takes another consumer. */
static bool set_ahead_consumer(struct prefetch *prefetch, enum lane lane, uint32_t count,
                               struct error *err)
{
    struct lane_consumers *of_lane = &prefetch->lanes[lane];
    if (count == of_lane->ahead_count)
        return true;
    size_t ending = of_lane->ahead_number;
    of_lane->ahead_count = count;
    of_lane->ahead_number = count ? ++prefetch->last_number : 0;
    if (ending && !end_consumer(prefetch, lane, ending, err))
        return false;
    if (!count)
        return true;
    char name[BROKER_NAME_SIZE];
    consumer_name(name, lane, of_lane->ahead_number);
    return broker_consume_surplus(prefetch->broker, queue_of(prefetch, lane).text, name,
                                  (uint16_t)count, err);
}

/* The one that looks ahead ends first, or it would be given the main one's jobs. */
static bool set_consumers(struct prefetch *prefetch, enum lane lane, bool wanted, uint32_t ahead,
                          struct error *err)
{
    if (!wanted)
        return set_ahead_consumer(prefetch, lane, 0, err) &&
               set_main_consumer(prefetch, lane, false, err);
    return set_main_consumer(prefetch, lane, true, err) &&
           set_ahead_consumer(prefetch, lane, ahead, err);
}

bool prefetch_adjust(struct prefetch *prefetch, const struct inbox_stats *inbox, bool *consuming,
                     struct error *err)
{
    const struct worker_config *config = &prefetch->config->worker;
    /* Deliveries of lost connections and of ended consumers are outside any prefetch. */
    size_t max_held = (size_t)4 * config->concurrency + config->max_waiting +
                      (size_t)2 * config->lookahead + occupancy_max_fetched(config) +
                      (size_t)2 * side_steps_max_waiting(config) + BLOBS_PREFETCH;
    bool wanted = inbox->accepting && inbox->held <= max_held;
    size_t extras_left = config->max_waiting;
    size_t side_extras_left = side_steps_max_waiting(config);
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        size_t extras = wanted ? MIN(inbox->waiting[lane], extras_left) : 0;
        size_t side_extras = wanted ? MIN(inbox->waiting_side_steps[lane], side_extras_left) : 0;
        extras_left -= extras;
        side_extras_left -= side_extras;
        uint32_t ahead = lane == LANE_JOBS || inbox->takes_bulk_ahead ? inbox->lookahead : 0;
        if (!set_consumers(prefetch, lane, wanted, ahead, err) ||
            !set_extras(prefetch, lane, extras + side_extras, err))
            return false;
    }
    prefetch->extras_changed = false;
    *consuming = wanted;
    return set_main_consumer(prefetch, LANE_BLOBS, wanted, err);
}

bool prefetch_needs_adjusting(const struct prefetch *prefetch)
{
    return prefetch->extras_changed;
}

bool prefetch_looks_ahead(const struct prefetch *prefetch, const char *consumer)
{
    enum lane lane = consumer_lane(consumer);
    if (lane >= LANE_CONTROL)
        return false;
    char name[BROKER_NAME_SIZE];
    consumer_name(name, lane, prefetch->lanes[lane].ahead_number);
    return strcmp(name, consumer) == 0;
}

void prefetch_note_delivery(struct prefetch *prefetch, const char *consumer, uint64_t tag)
{
    prefetch->quiet_from_ms = clock_ms() + QUIET_MS;
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        struct lane_consumers *of_lane = &prefetch->lanes[lane];
        for (size_t i = 0; i < of_lane->extra_count; i++) {
            char name[BROKER_NAME_SIZE];
            consumer_name(name, lane, of_lane->extras[i].number);
            if (strcmp(name, consumer) == 0) {
                of_lane->extras[i].held_tag = tag;
                prefetch->extras_changed = true;
            }
        }
    }
}

void prefetch_note_settlement(struct prefetch *prefetch, enum lane lane, uint64_t tag)
{
    if (lane >= LANE_CONTROL)
        return;
    struct lane_consumers *of_lane = &prefetch->lanes[lane];
    for (size_t i = 0; i < of_lane->extra_count; i++) {
        struct extra_consumer *extra = &of_lane->extras[i];
        if (extra->held_tag != tag)
            continue;
        extra->held_tag = 0;
        if (!extra->is_open)
            remove_extra(of_lane, extra);
        prefetch->extras_changed = true;
        return;
    }
}
