/* Which spare serves an open, which to start next, and which to drop. These functions only read
 * the state that they are given. */
#pragma once

#include "session/spare_state.h"

enum { MAX_SPARE_KINDS = 64, MAX_SPARE_KINDS_PER_TENANT = 8 };

bool spare_has_needs(struct session_needs needs);
/* The kind whose spares serve such a session as they are, or NULL. */
struct spare_kind *spare_find_kind(const struct spare_state *state,
                                   const struct spare_model *model);
/* One to forget before the tenant gets another, or NULL. */
struct spare_kind *spare_choose_kind_to_forget(const struct spare_state *state, const char *tenant);
/* Those that are starting too. */
uint32_t spare_count(const struct spare_state *state, const struct spare_kind *kind);

/* The one that gives such a session its interpreter soonest, or NULL. It may lack what the session
 * needs, and with `may_resize` it may have other limits. */
struct spare *spare_choose_for_open(const struct spare_state *state,
                                    const struct spare_model *model, bool may_resize);

struct spare_plan {
    struct spare_kind *kind; /* To start one of, or NULL. */
    struct spare *replaced;  /* To drop first, or NULL. */
};
/* `room_mb` is what all the spares may take. */
struct spare_plan spare_plan_start(const struct spare_state *state, int64_t room_mb,
                                   bool worker_is_busy, int64_t now_ms);
/* One to drop if they take more than `room_mb`, or NULL. */
struct spare *spare_choose_surplus(const struct spare_state *state, int64_t room_mb);

/* For one that is ready: whether opens have done without it for too long. */
bool spare_is_unneeded(const struct spare_state *state, const struct spare *spare, int64_t now_ms);
bool spare_kind_is_unused(const struct spare_state *state, const struct spare_kind *kind,
                          int64_t now_ms);

/* What one takes from the budget until it is ready. */
uint32_t spare_limit_mb(const struct spare_model *model);
