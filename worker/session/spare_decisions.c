#include "session/spare_decisions.h"

#include <math.h>
#include <string.h>

#include "sandbox/pool_memory.h"

static bool are_same(struct strings left, struct strings right)
{
    if (left.count != right.count)
        return false;
    for (size_t i = 0; i < left.count; i++)
        if (strcmp(left.items[i], right.items[i]) != 0)
            return false;
    return true;
}

bool spare_has_needs(struct session_needs needs)
{
    return needs.packages.count || needs.modules.count;
}

static bool have_same_needs(const struct spare_model *left, const struct spare_model *right)
{
    return are_same(left->needs.packages, right->needs.packages) &&
           are_same(left->needs.modules, right->needs.modules);
}

/* Whether a spare of `own` is on the way to being such a session, but for its limits. */
static bool can_become(const struct spare_model *own, const struct spare_model *wanted)
{
    return (!*own->tenant || strcmp(own->tenant, wanted->tenant) == 0) &&
           own->language == wanted->language && spec_same_kind(&own->spec, &wanted->spec) &&
           are_same(own->variables, wanted->variables) &&
           (!spare_has_needs(own->needs) || have_same_needs(own, wanted));
}

static bool fits_exactly(const struct spare_model *own, const struct spare_model *wanted)
{
    return can_become(own, wanted) && have_same_needs(own, wanted) &&
           spec_same_limits(&own->spec, &wanted->spec);
}

struct spare_kind *spare_find_kind(const struct spare_state *state, const struct spare_model *model)
{
    struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &state->kinds, link)
        if (fits_exactly(&kind->model, model))
            break;
    return kind;
}

struct spare_kind *spare_choose_kind_to_forget(const struct spare_state *state, const char *tenant)
{
    size_t count = 0;
    size_t own_count = 0;
    struct spare_kind *coldest = NULL;
    struct spare_kind *own_coldest = NULL;
    struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &state->kinds, link) {
        count++;
        if (!kind->kept)
            coldest = kind;
        if (*tenant && strcmp(kind->model.tenant, tenant) == 0) {
            own_count++;
            own_coldest = kind;
        }
    }
    if (own_count >= MAX_SPARE_KINDS_PER_TENANT)
        return own_coldest;
    return count >= MAX_SPARE_KINDS ? coldest : NULL;
}

uint32_t spare_count(const struct spare_state *state, const struct spare_kind *kind)
{
    uint32_t count = 0;
    const struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &state->spares, link)
        count += spare->kind == kind;
    return count;
}

static bool has_placeholder(struct strings arguments)
{
    for (size_t i = 0; i < arguments.count; i++)
        if (strchr(arguments.items[i], '{'))
            return true;
    return false;
}

/* An interpreter reads the number of CPUs as it starts, and its arguments may follow from its
 * memory. Under a limit that is close to what it holds, only a start shows whether it fits. */
static bool can_be_resized(const struct spare *spare, const struct sandbox_spec *spec)
{
    const struct spare_model *own = &spare->kind->model;
    if (spare->stage != SPARE_READY || ceil(own->spec.cpus) != ceil(spec->cpus))
        return false;
    if (own->spec.memory_mb == spec->memory_mb)
        return true;
    return !has_placeholder(own->language->kernel) &&
           spec->memory_mb >= MIN(own->spec.memory_mb, 2 * spare->held_mb);
}

/* Best first. A plain one lacks what the session needs. */
enum fit { FIT_READY, FIT_RESIZED, FIT_LOADING, FIT_PLAIN, FIT_PLAIN_RESIZED, FIT_STARTING, UNFIT };

static enum fit classify(const struct spare *spare, const struct spare_model *model,
                         bool may_resize)
{
    if (!spare->kind || !can_become(&spare->kind->model, model))
        return UNFIT;
    const struct spare_model *own = &spare->kind->model;
    bool is_plain = !have_same_needs(own, model);
    if (!spec_same_limits(&own->spec, &model->spec)) {
        if (!may_resize || !can_be_resized(spare, &model->spec))
            return UNFIT;
        return is_plain ? FIT_PLAIN_RESIZED : FIT_RESIZED;
    }
    if (spare->stage == SPARE_READY)
        return is_plain ? FIT_PLAIN : FIT_READY;
    if (spare->stage == SPARE_LOADING && !is_plain)
        return FIT_LOADING;
    /* An open that waits for a spare holds its slot, which it must not do for an installer. */
    return own->needs.packages.count ? UNFIT : FIT_STARTING;
}

/* Of those that are ready it takes the newest, so that a surplus stays unused and goes. */
struct spare *spare_choose_for_open(const struct spare_state *state,
                                    const struct spare_model *model, bool may_resize)
{
    enum fit best_fit = UNFIT;
    struct spare *best = NULL;
    struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &state->spares, link) {
        enum fit fit = classify(spare, model, may_resize);
        if (fit < best_fit || (best && fit == best_fit && spare->stage == SPARE_READY)) {
            best = spare;
            best_fit = fit;
        }
    }
    return best;
}

uint32_t spare_limit_mb(const struct spare_model *model)
{
    return model->spec.memory_mb + model->spec.own_memory_mb + CONTAINER_OVERHEAD_MB;
}

/* Of those that are neither taken nor dropped. */
struct spare_totals {
    uint32_t count;
    int64_t mb;
    uint32_t starting[2]; /* By whether they have needs. */
    uint32_t installing;
};

static struct spare_totals add_up(const struct spare_state *state)
{
    struct spare_totals totals = {0};
    const struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &state->spares, link) {
        if (!spare->kind)
            continue;
        totals.count++;
        totals.mb += spare->charge_mb;
        totals.installing +=
            spare->stage == SPARE_STARTING && spare->kind->model.needs.packages.count;
        if (spare->stage != SPARE_READY)
            totals.starting[spare_has_needs(spare->kind->model.needs)]++;
    }
    return totals;
}

/* One of the kind that has the most, and of such kinds the least recently used. It is the latest to
 * have started, since one that is not ready takes the most and is missed the least. */
static struct spare *choose_victim(const struct spare_state *state)
{
    uint32_t most = 1;
    const struct spare_kind *largest = NULL;
    const struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &state->kinds, link) {
        uint32_t count = spare_count(state, kind);
        if (count >= most) {
            most = count;
            largest = kind;
        }
    }
    struct spare *spare = NULL;
    TAILQ_FOREACH_REVERSE(spare, &state->spares, spare_list, link)
    if (largest && spare->kind == largest)
        break;
    return spare;
}

struct spare *spare_choose_surplus(const struct spare_state *state, int64_t room_mb)
{
    return add_up(state).mb > room_mb ? choose_victim(state) : NULL;
}

/* Both cases rule out that the other kind then takes the place back. */
static bool may_replace(const struct spare_state *state, const struct spare_kind *kind,
                        const struct spare *victim)
{
    uint32_t count = spare_count(state, kind);
    return spare_count(state, victim->kind) >= count + 2 ||
           (count == 0 && victim->kind->used_ms < kind->used_ms);
}

/* Starts take CPU and installers from jobs. Those with needs are counted apart, since they take
 * long. */
static bool may_start(const struct config *config, const struct spare_totals *totals,
                      struct session_needs needs, bool worker_is_busy)
{
    uint32_t most = MAX(config->worker.concurrency / (worker_is_busy ? 4 : 2), 1U);
    return totals->starting[spare_has_needs(needs)] < most &&
           (!needs.packages.count ||
            totals->installing < MAX(config->dependencies.max_installs / 2, 1U));
}

struct spare_plan spare_plan_start(const struct spare_state *state, int64_t room_mb,
                                   bool worker_is_busy, int64_t now_ms)
{
    struct spare_totals totals = add_up(state);
    uint32_t fewest = UINT32_MAX;
    struct spare_plan plan = {0};
    struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &state->kinds, link) {
        uint32_t count = spare_count(state, kind);
        /* Twice, or the charge of the open that is to take it would push it out. */
        bool has_room = totals.mb + 2 * (int64_t)spare_limit_mb(&kind->model) <= room_mb;
        if (count < MIN(MAX(kind->wanted, kind->kept), fewest) && has_room &&
            kind->paused_until_ms <= now_ms &&
            may_start(state->config, &totals, kind->model.needs, worker_is_busy)) {
            plan.kind = kind;
            fewest = count;
        }
    }
    if (!plan.kind || totals.count < state->config->sessions.max_spares)
        return plan;
    plan.replaced = choose_victim(state);
    if (plan.replaced && may_replace(state, plan.kind, plan.replaced))
        return plan;
    return (struct spare_plan){0};
}

static bool is_long_ago(const struct spare_state *state, int64_t then_ms, int64_t now_ms)
{
    return now_ms - then_ms > (int64_t)state->config->pool.max_idle_s * 1000;
}

bool spare_is_unneeded(const struct spare_state *state, const struct spare *spare, int64_t now_ms)
{
    return is_long_ago(state, spare->ready_ms, now_ms) &&
           spare_count(state, spare->kind) > MAX(spare->kind->kept, 1U);
}

bool spare_kind_is_unused(const struct spare_state *state, const struct spare_kind *kind,
                          int64_t now_ms)
{
    return !kind->kept && is_long_ago(state, kind->used_ms, now_ms);
}
