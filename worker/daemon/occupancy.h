/* What the inbox's decisions are made from: its state, and a count of who holds what. */
#pragma once

#include "broker/topology.h"
#include "daemon/inbox_item.h"
#include "daemon/pace.h"

/* Even a job within its tenant's share may move after this long, so that any worker can take it. */
enum { MAX_HOLD_MS = 5000 };
/* No job is taken ahead while the messages that wait at the worker are larger than this in all. */
enum { MAX_QUEUED_BYTES = 64 * MIB };

/* One overflow queue, as this worker last saw it. */
struct overflow_queue {
    uint32_t depth;
    uint32_t requested;     /* Jobs that it has asked for, with no answer yet. */
    int64_t served_ms;      /* When it last got one. */
    uint64_t tenant_hash;   /* Of the job that it last moved there, or got. */
    int64_t short_until_ms; /* Until then, its own jobs count as short. */
};

/* Start with the settings and an initialised list. */
struct inbox_state {
    const struct worker_config *config;
    struct inbox_items items; /* In order of arrival. */
    struct job_rate rate, bulk_rate;
    int64_t round_trip_us;
    int64_t busy_since_ms; /* When it last stopped being empty. */
    int64_t turnover_ms;   /* When a job last started without a spare slot. */
    size_t largest_bytes;  /* Of the recent jobs' messages. 0 before the first. */

    struct overflow_queue overflow[OVERFLOW_QUEUES];
    uint32_t jobs_depth;     /* Of the jobs queue. */
    int64_t shared_until_ms; /* Until then, the worker counts as having several tenants. */
    int64_t moves_resume_ms; /* After the broker has refused a move. */
};

/* Side steps are counted here, and not among the jobs. */
struct side_use {
    uint32_t running;
    uint32_t reads;   /* Those that ask to wait for a process, and have been let. */
    uint32_t waiting; /* Others that have had to wait. */
};

struct tenant_use {
    uint64_t hash;
    struct side_use side;
    bool has_jobs;
    uint32_t running; /* Those that a thread has. */
    uint32_t started; /* Those, and the queued ones that a thread has had. */
    uint32_t waiting; /* Those that have had to wait for something other than a slot. */
};

/* Of the jobs that belong to one overflow queue. */
struct overflow_use {
    uint32_t running;
    uint32_t ready; /* Here ahead of those in the queue, and not yet started. */
    uint32_t moving;
    bool is_quick; /* They start so often that the next should be here already. */
};

/* Further tenants count as the last. */
enum { MAX_COUNTED_TENANTS = 256 };

struct occupancy {
    int64_t now_ms;
    uint32_t overlap; /* See pace_overlap. */
    uint32_t running, running_bulk, running_suspects;
    uint32_t slots, bulk_slots;   /* In use, spare ones too. */
    uint32_t claimed[LANE_COUNT]; /* Jobs that are claimed, and wait for a slot. */
    bool jobs_are_quick;
    size_t queued_bytes; /* Of the messages that wait here, or are being moved. */
    uint32_t waiting;
    uint32_t fetched; /* From the overflow queues, in any state. */
    struct overflow_use overflow[OVERFLOW_QUEUES];
    struct side_use side;
    size_t tenant_count, tenants_with_jobs;
    struct tenant_use tenants[MAX_COUNTED_TENANTS];
};

void occupancy_count(struct occupancy *occupancy, const struct inbox_state *state, int64_t now_ms);
/* For an item that was queued or running at the count. Its place in `tenants`. */
size_t occupancy_tenant_index(const struct occupancy *occupancy, const struct inbox_item *item);
/* How many new jobs of that lane may start, without a spare slot. */
uint32_t occupancy_room(const struct occupancy *occupancy, const struct worker_config *config,
                        enum lane lane);

/* Whether one overflow queue has the better claim to a free slot. */
bool occupancy_queue_precedes(const struct occupancy *occupancy, const struct inbox_state *state,
                              size_t left, size_t right);
/* Whether the job's tenant seems to have older jobs in the overflow queue. */
bool occupancy_is_behind_backlog(const struct occupancy *occupancy, const struct inbox_state *state,
                                 const struct inbox_item *item);

/* How many jobs to take from a queue beyond the slots: worker.lookahead, or fewer large ones. */
uint32_t occupancy_lookahead(const struct occupancy *occupancy, const struct inbox_state *state);
/* Whether there is memory for one more fetched job that cannot start yet. */
bool occupancy_may_fetch_ahead(const struct occupancy *occupancy, const struct inbox_state *state);
/* The most jobs from the overflow queues that a worker holds, as when its replies are held up. */
uint32_t occupancy_max_fetched(const struct worker_config *config);
bool occupancy_may_fetch(const struct occupancy *occupancy, const struct inbox_state *state);
