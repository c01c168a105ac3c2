#include "session/spares.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "db/removal.h"
#include "session/spare_decisions.h"
#include "session/spare_loading.h"
#include "session/spare_threads.h"

enum {
    MIN_GROUP = 2,
    MAX_GROUP = 8,
    /* An open and its first turn end before the next spare competes for a CPU. */
    REFILL_DELAY_MS = 150,
    AWAIT_TIMEOUT_MS = 120000,
    AWAIT_POLL_MS = 50,
};

struct spares *spares_create(const struct sandbox_host *host, struct pool *pool,
                             struct package_cache *cache, bool enabled)
{
    struct spares *spares = must_alloc(sizeof *spares);
    *spares = (struct spares){
        .host = host,
        .pool = pool,
        .cache = cache,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .enabled = enabled,
        .wakeup = enabled ? wakeup_create() : -1,
        .state.config = host->config,
    };
    TAILQ_INIT(&spares->state.kinds);
    TAILQ_INIT(&spares->state.spares);
    if (enabled)
        spares->refill_thread = thread_start("spares", spare_refill_thread, spares);
    return spares;
}

void spares_stop(struct spares *spares)
{
    HOLD(&spares->mutex);
    if (!spares->enabled)
        return;
    spares->enabled = false;
    wakeup_signal(spares->wakeup);
    for (struct spare_kind *kind = TAILQ_FIRST(&spares->state.kinds), *next; kind; kind = next) {
        next = TAILQ_NEXT(kind, link);
        spare_forget_kind(spares, kind);
    }
}

/* The wait ends, since each start and each removal has its own time limit. */
static void await_removals(struct spares *spares)
{
    HOLD(&spares->mutex);
    while (!TAILQ_EMPTY(&spares->state.spares))
        pthread_cond_wait(&spares->changed, &spares->mutex);
}

void spares_free(struct spares *spares)
{
    if (!spares)
        return;
    spares_stop(spares);
    await_removals(spares);
    if (spares->wakeup >= 0)
        pthread_join(spares->refill_thread, NULL);
    fd_release(&spares->wakeup);
    free(spares);
}

/* No secret stays in the worker after its session, and no grant is in force before one. A container
 * with an allow-list has no way out until it gets the session's proxy. */
static bool may_have_spares(const struct session *session)
{
    const struct sandbox_spec *spec = &session->spec;
    return !session->secret_values.count && !spec->volume_count && !spec->gpus && !spec->network;
}

/* It borrows from both. */
static struct spare_model describe(const struct session *session, struct session_needs needs)
{
    needs = spare_usable_needs(session, needs);
    struct spare_model model = {
        .tenant = session->has_own_variables || spare_has_needs(needs) ? session->key.tenant : "",
        .language = session->language,
        .spec = session->spec,
        .variables = session->variables,
        .needs = needs,
        .image_name = session->image_name ?: session->language->image,
        .run = session->run,
    };
    *model.spec.packages.volume = '\0';
    return model;
}

static struct spare_kind *add_kind(struct spares *spares, const struct spare_model *model)
{
    struct spare_kind *coldest = spare_choose_kind_to_forget(&spares->state, model->tenant);
    if (coldest)
        spare_forget_kind(spares, coldest);
    struct spare_kind *kind = must_alloc(sizeof *kind);
    struct arena *arena = &kind->arena;
    struct spare_model *own = &kind->model;
    own->tenant = arena_copy(arena, span_of(model->tenant));
    own->language = model->language;
    own->spec = model->spec;
    own->image_name = arena_copy(arena, span_of(model->image_name));
    arena_append_copies(arena, &own->variables, model->variables);
    arena_append_copies(arena, &own->needs.packages, model->needs.packages);
    arena_append_copies(arena, &own->needs.modules, model->needs.modules);
    return kind;
}

static struct spare_kind *use_kind(struct spares *spares, const struct spare_model *model)
{
    struct spare_kind *kind = spare_find_kind(&spares->state, model);
    if (kind)
        TAILQ_REMOVE(&spares->state.kinds, kind, link);
    else
        kind = add_kind(spares, model);
    TAILQ_INSERT_HEAD(&spares->state.kinds, kind, link);
    kind->used_ms = clock_ms();
    kind->model.run = model->run;
    wakeup_signal(spares->wakeup);
    return kind;
}

/* How many to have before any open has shown the need: as many as can open at once. */
static uint32_t first_group(const struct spares *spares)
{
    uint32_t slots = spares->host->config->worker.concurrency;
    return MIN(MAX(slots, (uint32_t)MIN_GROUP), (uint32_t)MAX_GROUP);
}

void spares_expect_fork(struct spares *spares, const struct session *like,
                        struct session_needs needs)
{
    struct spare_model model = describe(like, needs);
    HOLD(&spares->mutex);
    if (!spares->enabled || !may_have_spares(like))
        return;
    struct spare_kind *kind = use_kind(spares, &model);
    kind->wanted = MAX(kind->wanted, first_group(spares));
}

void spares_keep(struct spares *spares, const struct session *like)
{
    struct spare_model model = describe(like, (struct session_needs){0});
    HOLD(&spares->mutex);
    if (!spares->enabled)
        return;
    struct spare_kind *kind = spare_find_kind(&spares->state, &model) ?: use_kind(spares, &model);
    kind->kept = first_group(spares);
}

static void delay_refill(struct spare_kind *kind)
{
    int64_t now_ms = clock_ms();
    if (kind->paused_until_ms + REFILL_DELAY_MS <= now_ms)
        kind->paused_until_ms = now_ms + REFILL_DELAY_MS;
}

/* Each open that finds none of its kind ready asks for one more. But a tenant's own variables, or
 * limits that a resize can give, may differ every time, so those must be seen twice. */
static void note_open(struct spares *spares, const struct spare_model *model,
                      const struct spare_kind *lender, enum spare_use use)
{
    const struct spare_kind *known = spare_find_kind(&spares->state, model);
    bool was_ready = use == USED_READY && lender == known;
    bool may_recur = known || (!*model->tenant && !lender);
    struct spare_kind *kind = use_kind(spares, model);
    if (!was_ready && may_recur)
        kind->wanted =
            MIN(MAX(kind->wanted, kind->kept) + 1, spares->host->config->sessions.max_spares);
    delay_refill(kind);
}

static struct spare *choose(struct spares *spares, const struct spare_model *model,
                            enum spare_use *use)
{
    bool may_resize = pool_can_resize(spares->pool);
    HOLD(&spares->mutex);
    if (!spares->enabled)
        return NULL;
    struct spare *spare = spare_choose_for_open(&spares->state, model, may_resize);
    struct spare_kind *lender = spare ? spare->kind : NULL;
    if (spare) {
        spare->kind = NULL;
        spare->is_taken = true;
        delay_refill(lender);
        *use = spare->stage == SPARE_READY ? USED_READY : USED_AWAITED;
    }
    note_open(spares, model, lender, *use);
    return spare;
}

/* Returns whether its start has ended by the deadline. */
static bool await_start(struct spares *spares, const struct spare *spare, int64_t deadline_ms)
{
    HOLD(&spares->mutex);
    while (spare->stage != SPARE_READY && spare->stage != SPARE_FAILED)
        if (!condition_wait_until(&spares->changed, &spares->mutex, deadline_ms))
            return false;
    return true;
}

/* Returns its session, or NULL if it has had to be dropped. */
static struct session *await_session(struct spares *spares, struct spare *spare)
{
    int64_t deadline_ms = clock_ms() + AWAIT_TIMEOUT_MS;
    bool has_weight = false;
    for (int64_t until_ms = 0; !await_start(spares, spare, until_ms) && until_ms < deadline_ms;) {
        has_weight = has_weight || spare_raise_weight(spare, &(struct error){0});
        until_ms = has_weight ? deadline_ms : clock_ms() + AWAIT_POLL_MS;
    }
    HOLD(&spares->mutex);
    wakeup_signal(spares->wakeup);
    if (spare->stage == SPARE_READY && session_poll(spare->session) &&
        !spare->session->usage.stopped)
        return spare_unwrap(spare);
    spare_drop(spare);
    return NULL;
}

static bool resize(const struct spares *spares, struct session *spare,
                   const struct sandbox_spec *spec)
{
    struct error err = {0};
    if (sandbox_fit(spare->box, spec, &err))
        return true;
    log_debug("cannot resize a session's container: %s", err.message);
    session_destroy(spare, spares->host);
    return false;
}

bool spares_take(struct spares *spares, struct session *session, struct session_needs needs)
{
    struct spare_model model = describe(session, needs);
    enum spare_use use = USED_NONE;
    struct spare *spare = may_have_spares(session) ? choose(spares, &model, &use) : NULL;
    struct session *started = spare ? await_session(spares, spare) : NULL;
    if (started && !spec_same_limits(&started->spec, &session->spec)) {
        use = USED_RESIZED;
        started = resize(spares, started, &session->spec) ? started : NULL;
    }
    spares->opens[started ? use : USED_NONE]++;
    if (!started)
        return false;
    session_take_container(session, started);
    session_destroy(started, spares->host);
    return true;
}

/* What a kind's sessions name, and what that stood for. */
struct named_image {
    const char *name, *id;
};

static size_t list_images(struct spares *spares, struct named_image *list, struct arena *arena)
{
    HOLD(&spares->mutex);
    size_t count = 0;
    const struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &spares->state.kinds, link)
        if (count < MAX_SPARE_KINDS && !spare_has_needs(kind->model.needs))
            list[count++] =
                (struct named_image){.name = arena_copy(arena, span_of(kind->model.image_name)),
                                     .id = arena_copy(arena, span_of(kind->model.spec.image.id))};
    return count;
}

static void drop_image(struct spares *spares, struct named_image image)
{
    HOLD(&spares->mutex);
    for (struct spare_kind *kind = TAILQ_FIRST(&spares->state.kinds), *next; kind; kind = next) {
        const struct spare_model *model = &kind->model;
        next = TAILQ_NEXT(kind, link);
        if (!spare_has_needs(model->needs) && strcmp(model->image_name, image.name) == 0 &&
            strcmp(model->spec.image.id, image.id) == 0)
            spare_forget_kind(spares, kind);
    }
}

/* Those for forks stay, since a checkpoint keeps its image. */
void spares_drop_outdated(struct spares *spares, struct images *images)
{
    AUTO_ARENA struct arena arena = {0};
    struct named_image list[MAX_SPARE_KINDS];
    size_t count = list_images(spares, list, &arena);
    for (size_t i = 0; i < count; i++) {
        struct image now;
        struct error err = {0};
        bool found = images_find(images, list[i].name, &now, &err);
        if (found ? strcmp(now.id, list[i].id) != 0 : err.code != ERR_UNAVAILABLE)
            drop_image(spares, list[i]);
    }
}

static size_t list_tenants_runs(struct spares *spares, int64_t runs[MAX_SPARE_KINDS])
{
    HOLD(&spares->mutex);
    size_t count = 0;
    const struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &spares->state.kinds, link)
        if (count < MAX_SPARE_KINDS && *kind->model.tenant)
            runs[count++] = kind->model.run;
    return count;
}

static void drop_run(struct spares *spares, int64_t run)
{
    HOLD(&spares->mutex);
    for (struct spare_kind *kind = TAILQ_FIRST(&spares->state.kinds), *next; kind; kind = next) {
        next = TAILQ_NEXT(kind, link);
        if (*kind->model.tenant && kind->model.run == run)
            spare_forget_kind(spares, kind);
    }
}

bool spares_drop_erased(struct spares *spares, struct db_pool *db, struct error *err)
{
    int64_t runs[MAX_SPARE_KINDS];
    size_t count = list_tenants_runs(spares, runs);
    for (size_t i = 0; i < count; i++) {
        bool is_kept = false;
        if (!audit_keeps_open(db, runs[i], &is_kept, err))
            return false;
        if (!is_kept)
            drop_run(spares, runs[i]);
    }
    return true;
}

void spares_put_metrics(struct spares *spares, struct buf *out)
{
    static const char *const uses[SPARE_USES] = {
        [USED_READY] = "spare=\"ready\"",
        [USED_RESIZED] = "spare=\"resized\"",
        [USED_AWAITED] = "spare=\"awaited\"",
        [USED_NONE] = "spare=\"none\"",
    };
    metrics_describe(out, "sandq_session_starts_total", "counter",
                     "Sessions that got a container, by the spare that they took.");
    for (size_t i = 0; i < SPARE_USES; i++)
        metrics_put(out, "sandq_session_starts_total", uses[i], (double)spares->opens[i]);

    HOLD(&spares->mutex);
    size_t ready[2] = {0};
    const struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &spares->state.spares, link)
        if (spare->kind && spare->stage == SPARE_READY)
            ready[spare_has_needs(spare->needs)]++;
    metrics_describe(out, "sandq_session_spares", "gauge", "Spare containers that are ready.");
    metrics_put(out, "sandq_session_spares", "for=\"opens\"", (double)ready[false]);
    metrics_put(out, "sandq_session_spares", "for=\"forks\"", (double)ready[true]);
}
