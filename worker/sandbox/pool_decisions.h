/* What the pool decides: which container serves a request, when to start one, and when to remove
 * one. These functions only read the state that they are given. */
#pragma once

#include "sandbox/pool_state.h"

/* Serving a request. */

/* Whether the request may have the container, now or once it is idle, and if need be resized. */
bool pool_can_serve(const struct pooled_container *container, const struct lease_request *request);
/* Whether one that can serve the request needs no resize for it. */
bool pool_fits_exactly(const struct pooled_container *container,
                       const struct lease_request *request);

struct lease_plan {
    enum lease_action {
        LEASE_TAKE,   /* `container` is idle, and fits exactly. */
        LEASE_RESIZE, /* `container` is idle. */
        LEASE_AWAIT,  /* `container` is starting or resizing, and no other request waits for it. */
        LEASE_START,
        LEASE_EVICT,         /* Retire `container`, and plan again. */
        LEASE_WAIT,          /* For a container to become idle, and plan again. */
        LEASE_WAIT_FOR_ROOM, /* And plan again. */
        LEASE_NONE_EXISTS,   /* The request is only for an existing container. */
        LEASE_NO_ROOM,       /* Sessions or installers have the memory that it needs. */
    } action;
    struct pooled_container *container;
};
/* For a waiter that is in the pool's list. */
struct lease_plan pool_plan_lease(const struct pool_state *pool, const struct lease_waiter *waiter,
                                  int64_t now_ms);

/* Starting containers ahead of need. */

/* Whether to plan another like the one that has just been leased for the request. */
bool pool_should_refill(const struct pool_state *pool, const struct pooled_container *leased,
                        const struct lease_request *request, bool was_blank);
/* Whether to plan one with the request's limits, since the container is to be resized to them
 * once more. */
bool pool_should_add_size(const struct pool_state *pool, const struct pooled_container *container,
                          const struct lease_request *request);
/* Whether to plan another like one that is idle, or has just been retired at the end of a lease. */
bool pool_should_replace(const struct pool_state *pool, const struct pooled_container *container,
                         int64_t now_ms);
/* Whether to plan one so that `wanted` can serve such requests, those that are leased included. */
bool pool_should_warm(const struct pool_state *pool, const struct lease_request *request,
                      size_t wanted);
/* The planned container whose turn it is, or NULL. */
struct pooled_container *pool_choose_planned(const struct pool_state *pool, int64_t now_ms);
/* It evicts nothing, and takes no room that a request is waiting for. */
bool pool_has_room_for_planned(const struct pool_state *pool,
                               const struct pooled_container *planned);

/* Retiring containers. */

/* For one whose lease has just ended, and has been counted in its `runs`. */
bool pool_should_retire_released(const struct pool_state *pool,
                                 const struct pooled_container *container, int64_t now_ms);
/* False for any that is not idle. */
bool pool_should_retire_idle(const struct pool_state *pool,
                             const struct pooled_container *container, int64_t now_ms);
