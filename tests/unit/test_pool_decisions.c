#include "sandbox/pool_decisions.h"
#include "sandbox/pool_memory.h"
#include "tests/unit/support.h"

enum { MAX_CONTAINERS = 8, MAX_RUNS = 10, MAX_AGE_MS = 60000, MAX_IDLE_MS = 5000, SLOTS = 4 };
/* What a container with the usual spec is charged while it is leased, and while it is idle. */
enum { LEASED_MB = 500 + CONTAINER_OVERHEAD_MB, HELD_MB = 88, IDLE_MB = 100 };
enum { LATER_MS = 30000 };
#define BLANK ""

static const struct sandbox_spec usual = {.image.id = "python", .memory_mb = 500, .cpus = 1};
static const struct sandbox_spec larger = {.image.id = "python", .memory_mb = 1000, .cpus = 1};
static const struct sandbox_spec learned = {
    .image.id = "python", .memory_mb = 500, .cpus = 1, .preload = {"scipy", .learned = true}};
static const struct lease_request for_ann = {.spec = &usual, .tenant = "ann"};
static const struct lease_request larger_for_ann = {.spec = &larger, .tenant = "ann"};
static const struct lease_request fresh_for_ann = {.spec = &usual, .tenant = "ann", .fresh = true};
static const struct lease_request learned_for_ann = {
    .spec = &learned, .tenant = "ann", .only_existing = true};

static struct pool_config config;
static struct pool_state pool;
static struct pooled_container containers[2 * MAX_CONTAINERS];
static size_t created;

static int empty_the_pool(void **state)
{
    (void)state;
    config = (struct pool_config){.max_containers = MAX_CONTAINERS,
                                  .max_runs = MAX_RUNS,
                                  .max_age_s = MAX_AGE_MS / 1000,
                                  .max_idle_s = MAX_IDLE_MS / 1000,
                                  .prewarm = true};
    pool =
        (struct pool_state){.config = &config, .slots = SLOTS, .refill = true, .budget_mb = 100000};
    TAILQ_INIT(&pool.containers);
    TAILQ_INIT(&pool.planned);
    TAILQ_INIT(&pool.waiters);
    created = 0;
    return 0;
}

static struct pooled_container *create(enum pooled_state state, const char *tenant,
                                       const struct sandbox_spec *spec)
{
    struct pooled_container *container = &containers[created++];
    *container = (struct pooled_container){
        .state = state,
        .spec = *spec,
        .runs = *tenant ? 1 : 0,
        .limit_mb = spec->memory_mb,
        .held_mb = HELD_MB,
        .charge_mb = state == POOLED_IDLE ? IDLE_MB : spec->memory_mb + CONTAINER_OVERHEAD_MB,
    };
    text_format(container->tenant, sizeof container->tenant, "%s", tenant);
    return container;
}

/* It was started at time 0, and is the most recently used. */
static struct pooled_container *add_with(enum pooled_state state, const char *tenant,
                                         const struct sandbox_spec *spec)
{
    struct pooled_container *container = create(state, tenant, spec);
    TAILQ_INSERT_TAIL(&pool.containers, container, link);
    pool.count++;
    return container;
}

static struct pooled_container *add(enum pooled_state state, const char *tenant)
{
    return add_with(state, tenant, &usual);
}

static struct pooled_container *add_resetting(enum pooled_state state, const char *tenant)
{
    struct pooled_container *container = add(state, tenant);
    container->resetting = true;
    container->charge_mb = LEASED_MB;
    return container;
}

static struct pooled_container *add_planned(const char *tenant, const struct sandbox_spec *spec)
{
    struct pooled_container *container = create(POOLED_STARTING, tenant, spec);
    TAILQ_INSERT_TAIL(&pool.planned, container, link);
    return container;
}

static void add_waiter_for_room(const struct lease_request *request)
{
    static struct lease_waiter waiter;
    waiter = (struct lease_waiter){.request = request, .lacks_room = true};
    TAILQ_INSERT_TAIL(&pool.waiters, &waiter, link);
}

static void fill_with(enum pooled_state state, const char *tenant)
{
    while (pool.count < MAX_CONTAINERS)
        add(state, tenant);
}

static struct lease_plan plan_for_waiter(struct lease_waiter waiter)
{
    TAILQ_INSERT_TAIL(&pool.waiters, &waiter, link);
    struct lease_plan plan = pool_plan_lease(&pool, &waiter, LATER_MS);
    TAILQ_REMOVE(&pool.waiters, &waiter, link);
    return plan;
}

/* For a request that has waited long. */
static struct lease_plan plan_for(const struct lease_request *request)
{
    return plan_for_waiter((struct lease_waiter){.request = request, .may_resize = true});
}

#define assert_plan(request, wanted_action, wanted_container)                                      \
    do {                                                                                           \
        assert_int_equal(plan_for(request).action, wanted_action);                                 \
        assert_ptr_equal(plan_for(request).container, wanted_container);                           \
    } while (0)

TEST(a_container_never_passes_to_another_tenant)
{
    add(POOLED_IDLE, "bob");
    add_resetting(POOLED_IDLE, "bob");
    add_with(POOLED_IDLE, "bob", &larger);
    add(POOLED_RESIZING, "bob");
    add_with(POOLED_STARTING, "bob", &learned);

    assert_plan(&for_ann, LEASE_START, NULL);
    assert_plan(&learned_for_ann, LEASE_NONE_EXISTS, NULL);
}

TEST(a_container_serves_only_its_own_kind)
{
    add(POOLED_IDLE, "ann")->spec.disk_mb = 5;
    add(POOLED_IDLE, BLANK)->spec.proxied = true;
    add_with(POOLED_IDLE, "ann", &learned);

    assert_plan(&for_ann, LEASE_START, NULL);
}

TEST(only_an_idle_container_that_has_not_failed_is_taken)
{
    add(POOLED_LEASED, "ann");
    add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "ann")->failed = true;

    assert_plan(&for_ann, LEASE_START, NULL);
}

TEST(an_exact_fit_comes_before_a_resize_and_the_tenants_own_before_a_blank_one)
{
    struct pooled_container *best = add_with(POOLED_IDLE, BLANK, &larger);
    assert_plan(&for_ann, LEASE_RESIZE, best);
    best = add_with(POOLED_IDLE, "ann", &larger);
    assert_plan(&for_ann, LEASE_RESIZE, best);
    best = add_resetting(POOLED_IDLE, "ann");
    assert_plan(&for_ann, LEASE_TAKE, best);
    best = add(POOLED_IDLE, BLANK);
    assert_plan(&for_ann, LEASE_TAKE, best);
    best = add(POOLED_IDLE, "ann");
    add(POOLED_IDLE, BLANK);
    assert_plan(&for_ann, LEASE_TAKE, best);
}

TEST(the_most_recently_used_is_taken_and_the_least_is_resized)
{
    struct pooled_container *oldest = add(POOLED_IDLE, "ann");
    struct pooled_container *latest = add(POOLED_IDLE, "ann");

    assert_plan(&for_ann, LEASE_TAKE, latest);
    assert_plan(&larger_for_ann, LEASE_RESIZE, oldest);
}

TEST(a_tenant_with_more_containers_than_slots_waits_for_its_oldest_reset)
{
    struct pooled_container *first = add_resetting(POOLED_IDLE, "ann");
    while (pool.count <= SLOTS)
        add_resetting(POOLED_IDLE, "ann");
    add(POOLED_IDLE, BLANK);

    assert_plan(&for_ann, LEASE_TAKE, first);
}

TEST(a_container_is_not_shrunk_to_near_what_it_holds)
{
    struct pooled_container *container = add_with(POOLED_IDLE, "ann", &larger);
    container->held_mb = 250;
    assert_plan(&for_ann, LEASE_RESIZE, container);

    container->held_mb = 251;
    assert_plan(&for_ann, LEASE_START, NULL);
}

TEST(a_limit_that_a_compiler_left_is_lowered_if_there_is_no_room_for_it)
{
    struct pooled_container *container = add(POOLED_IDLE, "ann");
    container->limit_mb = 2000;
    add(POOLED_IDLE, BLANK);
    pool.budget_mb = 2000 + CONTAINER_OVERHEAD_MB + IDLE_MB;
    assert_plan(&for_ann, LEASE_TAKE, container);

    pool.budget_mb--;
    assert_plan(&for_ann, LEASE_RESIZE, container);
}

TEST(a_request_that_may_not_resize_starts_a_container)
{
    add_with(POOLED_IDLE, "ann", &larger);
    add_with(POOLED_STARTING, BLANK, &larger);

    struct lease_plan plan = plan_for_waiter((struct lease_waiter){.request = &for_ann});

    assert_int_equal(plan.action, LEASE_START);
}

TEST(a_request_has_one_container_resized_at_a_time)
{
    add_with(POOLED_IDLE, "ann", &larger);
    struct lease_waiter waiter = {
        .request = &for_ann, .may_resize = true, .awaited = add(POOLED_RESIZING, "ann")};

    assert_int_equal(plan_for_waiter(waiter).action, LEASE_WAIT);
}

TEST(a_fresh_job_gets_only_a_blank_container)
{
    add(POOLED_IDLE, "ann");
    assert_plan(&fresh_for_ann, LEASE_START, NULL);

    struct pooled_container *blank = add(POOLED_IDLE, BLANK);
    assert_plan(&fresh_for_ann, LEASE_TAKE, blank);
}

TEST(a_fresh_jobs_container_serves_no_other_and_is_not_replaced_a_second_time)
{
    struct pooled_container *container = add(POOLED_LEASED, "ann");
    container->single_use = true;
    assert_false(pool_can_serve(container, &for_ann));
    assert_true(pool_should_retire_released(&pool, container, 0));

    container->state = POOLED_RETIRING;
    assert_false(pool_should_replace(&pool, container, 0));
}

TEST(a_request_awaits_a_start_that_no_other_awaits)
{
    add(POOLED_STARTING, BLANK)->waiter = (struct lease_waiter *)&pool; /* Never followed. */
    assert_plan(&for_ann, LEASE_START, NULL);

    struct pooled_container *other_size = add_with(POOLED_STARTING, BLANK, &larger);
    assert_plan(&for_ann, LEASE_AWAIT, other_size);

    struct pooled_container *exact = add(POOLED_STARTING, BLANK);
    fill_with(POOLED_IDLE, "bob");
    assert_plan(&for_ann, LEASE_AWAIT, exact);
}

TEST(a_request_for_an_existing_container_waits_or_resizes_but_starts_none)
{
    add_planned("ann", &learned);
    assert_plan(&learned_for_ann, LEASE_NONE_EXISTS, NULL);

    struct pooled_container *container = add_with(POOLED_LEASED, "ann", &learned);
    container->spec.pids = 7;
    assert_plan(&learned_for_ann, LEASE_WAIT, NULL);

    container->state = POOLED_IDLE;
    assert_plan(&learned_for_ann, LEASE_RESIZE, container);
}

TEST(at_the_count_one_container_is_evicted_and_never_a_leased_one)
{
    add(POOLED_LEASED, "bob");
    struct pooled_container *oldest = add(POOLED_IDLE, "bob");
    struct pooled_container *next = add(POOLED_IDLE, "bob");
    fill_with(POOLED_LEASED, "bob");
    assert_plan(&for_ann, LEASE_EVICT, oldest);

    oldest->state = POOLED_RETIRING;
    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);

    oldest->state = next->state = POOLED_LEASED;
    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);

    config.max_containers = 0;
    assert_plan(&for_ann, LEASE_START, NULL);
}

TEST(a_lease_is_charged_its_limit_and_an_idle_container_what_it_holds)
{
    add(POOLED_LEASED, "bob");
    struct pooled_container *idle = add(POOLED_IDLE, "bob");
    pool.sessions_mb = 30;
    pool.installers_mb = 40;
    pool.budget_mb = 2 * LEASED_MB + IDLE_MB + 70;
    assert_plan(&for_ann, LEASE_START, NULL);

    pool.budget_mb--;
    assert_plan(&for_ann, LEASE_EVICT, idle);
}

TEST(a_lease_is_charged_for_its_compiler_from_the_outset)
{
    add(POOLED_LEASED, "bob");
    pool.budget_mb = 2 * LEASED_MB;
    struct lease_request compiling = for_ann;
    compiling.peak_mb = usual.memory_mb + 1;

    assert_plan(&compiling, LEASE_WAIT_FOR_ROOM, NULL);
}

TEST(taking_an_idle_container_needs_room_for_its_limit)
{
    struct pooled_container *own = add(POOLED_IDLE, "ann");
    struct pooled_container *other = add(POOLED_IDLE, "bob");
    pool.budget_mb = LEASED_MB + IDLE_MB;
    assert_plan(&for_ann, LEASE_TAKE, own);

    pool.budget_mb--;
    assert_plan(&for_ann, LEASE_EVICT, other);
}

TEST(the_tenant_that_holds_most_loses_its_least_recently_used_container)
{
    add(POOLED_IDLE, "bob");
    struct pooled_container *victim = add(POOLED_IDLE, "cat");
    add(POOLED_IDLE, "dan");
    add(POOLED_IDLE, "cat");
    pool.budget_mb = LEASED_MB + 3 * IDLE_MB;

    assert_plan(&for_ann, LEASE_EVICT, victim);
}

TEST(among_tenants_that_hold_about_as_much_use_decides)
{
    struct pooled_container *oldest = add(POOLED_IDLE, "dan");
    struct pooled_container *heavier = add(POOLED_IDLE, "bob");
    heavier->held_mb += 10;
    heavier->charge_mb += 10;
    pool.budget_mb = LEASED_MB + IDLE_MB;

    assert_plan(&for_ann, LEASE_EVICT, oldest);
}

TEST(nothing_is_evicted_if_a_reset_or_a_removal_will_make_room)
{
    add(POOLED_IDLE, "bob");
    struct pooled_container *container = add_resetting(POOLED_IDLE, "cat");
    pool.budget_mb = LEASED_MB + 2 * IDLE_MB;
    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);

    container->state = POOLED_RETIRING;
    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);
}

TEST(nothing_is_evicted_if_that_would_not_make_room)
{
    add(POOLED_IDLE, "bob");
    add(POOLED_LEASED, "cat");
    pool.budget_mb = 2 * LEASED_MB - 1;

    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);
}

TEST(a_request_gives_running_jobs_a_moment_to_end_before_it_evicts)
{
    struct pooled_container *idle = add(POOLED_IDLE, "bob");
    add(POOLED_LEASED, "cat");
    pool.budget_mb = 2 * LEASED_MB;
    struct lease_waiter just_come = {.request = &for_ann, .since_ms = LATER_MS};

    assert_int_equal(plan_for_waiter(just_come).action, LEASE_WAIT_FOR_ROOM);
    assert_plan(&for_ann, LEASE_EVICT, idle);
}

TEST(a_later_request_leaves_room_for_an_earlier_one)
{
    struct pooled_container *own = add_resetting(POOLED_IDLE, "ann");
    pool.budget_mb = 2 * LEASED_MB;
    assert_plan(&for_ann, LEASE_TAKE, own);

    add_waiter_for_room(&larger_for_ann);
    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);
}

TEST(a_request_leaves_room_for_a_session_that_waits)
{
    add(POOLED_LEASED, "bob");
    pool.budget_mb = 2 * LEASED_MB;
    pool.wanted_mb = 1;

    assert_plan(&for_ann, LEASE_WAIT_FOR_ROOM, NULL);
}

TEST(a_request_does_not_wait_in_its_slot_for_sessions)
{
    pool.budget_mb = 1000;
    pool.sessions_mb = 1000 - LEASED_MB + 1;

    assert_plan(&for_ann, LEASE_NO_ROOM, NULL);
}

TEST(sessions_leave_a_quarter_of_the_budget_or_room_for_a_usual_job)
{
    assert_int_equal(pool_session_share_mb(8000, 540), 6000);
    assert_int_equal(pool_session_share_mb(1600, 540), 1060);
    assert_int_equal(pool_session_share_mb(800, 540), 600);

    pool.budget_mb = 800;
    pool.session_budget_mb = 600;
    pool.sessions_mb = 500;
    pool.installers_mb = 50;
    assert_true(pool_could_make_room(&pool, 100, true));
    assert_false(pool_could_make_room(&pool, 101, true));
    assert_true(pool_could_make_room(&pool, 250, false));
    assert_false(pool_could_make_room(&pool, 251, false));
}

TEST(containers_that_have_long_been_idle_leave_a_quarter_free)
{
    add(POOLED_IDLE, BLANK);
    add(POOLED_IDLE, "bob")->idle_since_ms = LATER_MS;
    struct pooled_container *unwanted = add(POOLED_IDLE, "cat");
    pool.budget_mb = 4 * IDLE_MB;
    assert_null(pool_choose_surplus(&pool, LATER_MS));

    pool.sessions_mb = 10;
    assert_ptr_equal(pool_choose_surplus(&pool, LATER_MS), unwanted);
}

TEST(a_lease_of_the_tenants_ready_container_plans_no_other)
{
    assert_false(pool_should_refill(&pool, add(POOLED_LEASED, "ann"), &for_ann, false));
}

TEST(a_blank_container_is_replaced_up_to_half_the_slots)
{
    struct pooled_container *leased = add(POOLED_LEASED, "ann");
    add_planned(BLANK, &usual);
    assert_true(pool_should_refill(&pool, leased, &for_ann, true));

    add_with(POOLED_IDLE, BLANK, &larger);
    assert_false(pool_should_refill(&pool, leased, &for_ann, true));
}

TEST(no_blank_container_is_kept_with_a_tenants_packages)
{
    struct sandbox_spec spec = usual;
    spec.packages.path = "/deps";
    struct lease_request request = {.spec = &spec, .tenant = "ann"};

    assert_false(pool_should_refill(&pool, add_with(POOLED_LEASED, "ann", &spec), &request, true));
}

TEST(without_prewarming_only_a_fresh_job_leaves_a_blank_container)
{
    config.prewarm = false;
    struct pooled_container *leased = add(POOLED_LEASED, "ann");
    assert_false(pool_should_refill(&pool, leased, &for_ann, true));
    assert_true(pool_should_refill(&pool, leased, &fresh_for_ann, true));

    add(POOLED_IDLE, BLANK);
    assert_false(pool_should_refill(&pool, leased, &fresh_for_ann, true));
}

TEST(waiting_for_a_reset_grows_the_pool_one_at_a_time_to_one_more_than_the_slots)
{
    add(POOLED_IDLE, "bob");
    struct pooled_container *leased = add_resetting(POOLED_LEASED, "ann");
    struct pooled_container *starting = add(POOLED_STARTING, BLANK);
    assert_false(pool_should_refill(&pool, leased, &for_ann, false));

    starting->state = POOLED_LEASED;
    add(POOLED_LEASED, "ann");
    add(POOLED_LEASED, "ann");
    assert_true(pool_should_refill(&pool, leased, &for_ann, false));

    add_resetting(POOLED_IDLE, "ann");
    assert_false(pool_should_refill(&pool, leased, &for_ann, false));
}

TEST(a_size_that_comes_back_gets_a_container_of_its_own)
{
    struct pooled_container *container = add(POOLED_IDLE, "ann");
    container->earlier_sizes[container->resizes++] =
        (struct container_size){.memory_mb = 300, .cpus = 1};
    assert_false(pool_should_add_size(&pool, container, &larger_for_ann));

    container->earlier_sizes[container->resizes++] =
        (struct container_size){.memory_mb = larger.memory_mb, .cpus = 1};
    assert_true(pool_should_add_size(&pool, container, &larger_for_ann));
}

TEST(a_failed_start_stops_the_planning_of_its_kind_alone)
{
    add_planned(BLANK, &usual)->failed = true;
    struct pooled_container *leased = add_resetting(POOLED_LEASED, "ann");

    assert_false(pool_should_refill(&pool, leased, &for_ann, true));
    assert_false(pool_should_refill(&pool, leased, &for_ann, false));
    assert_false(pool_should_warm(&pool, &for_ann, 5));
    assert_true(pool_should_warm(&pool, &learned_for_ann, 1));
}

TEST(few_containers_start_ahead_of_need_while_a_job_runs)
{
    add(POOLED_STARTING, BLANK)->ahead_of_need = true;
    struct pooled_container *blank = add_planned(BLANK, &usual);
    struct pooled_container *preloaded = add_planned("ann", &learned);
    blank->due_ms = preloaded->due_ms = 25;
    assert_null(pool_choose_planned(&pool, 24));
    assert_ptr_equal(pool_choose_planned(&pool, 25), blank);

    add(POOLED_LEASED, "bob");
    assert_ptr_equal(pool_choose_planned(&pool, 25), preloaded);
}

TEST(a_start_ahead_of_need_takes_only_room_that_is_free)
{
    struct pooled_container *planned = add_planned(BLANK, &usual);
    add(POOLED_IDLE, "bob");
    pool.budget_mb = LEASED_MB + IDLE_MB - 1;
    assert_false(pool_has_room_for_planned(&pool, planned));

    pool.budget_mb++;
    assert_true(pool_has_room_for_planned(&pool, planned));

    add_waiter_for_room(&larger_for_ann);
    assert_false(pool_has_room_for_planned(&pool, planned));
}

TEST(a_retired_container_is_replaced_if_its_tenant_has_no_other)
{
    struct pooled_container *retired = add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "bob");
    assert_true(pool_should_replace(&pool, retired, 0));

    add(POOLED_LEASED, "ann");
    assert_false(pool_should_replace(&pool, retired, 0));
}

TEST(a_learned_preload_is_replaced_once_and_ahead_of_its_retirement)
{
    struct pooled_container *container = add_with(POOLED_IDLE, "ann", &learned);
    assert_false(pool_should_replace(&pool, container, MAX_AGE_MS / 2));
    assert_true(pool_should_replace(&pool, container, MAX_AGE_MS - 1));

    container->runs = MAX_RUNS - 1;
    assert_true(pool_should_replace(&pool, container, 0));

    container->has_successor = true;
    assert_false(pool_should_replace(&pool, container, 0));
}

TEST(warming_counts_the_containers_that_can_serve_the_tenant)
{
    add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "bob");
    assert_true(pool_should_warm(&pool, &for_ann, 1));

    add_with(POOLED_LEASED, "ann", &larger);
    assert_false(pool_should_warm(&pool, &for_ann, 1));
    assert_true(pool_should_warm(&pool, &for_ann, 2));
}

TEST(a_pool_that_does_not_refill_starts_containers_only_for_requests)
{
    pool.refill = false;

    assert_false(pool_should_replace(&pool, add(POOLED_RETIRING, "cat"), 0));
    assert_false(pool_should_refill(&pool, add_resetting(POOLED_LEASED, "ann"), &for_ann, true));
    assert_plan(&for_ann, LEASE_START, NULL);
}

TEST(a_released_container_retires_at_its_last_run_at_its_age_or_on_failure)
{
    struct pooled_container *container = add(POOLED_LEASED, "ann");
    container->runs = MAX_RUNS - 1;
    assert_false(pool_should_retire_released(&pool, container, MAX_AGE_MS - 1));
    assert_true(pool_should_retire_released(&pool, container, MAX_AGE_MS));

    container->runs = MAX_RUNS;
    assert_true(pool_should_retire_released(&pool, container, 0));

    container->runs = 1;
    container->failed = true;
    assert_true(pool_should_retire_released(&pool, container, 0));
}

TEST(an_idle_container_retires_when_unwanted_old_or_dead)
{
    struct pooled_container *container = add(POOLED_IDLE, "ann");
    container->idle_since_ms = 1000;
    assert_false(pool_should_retire_idle(&pool, container, 1000 + MAX_IDLE_MS));
    assert_true(pool_should_retire_idle(&pool, container, 1000 + MAX_IDLE_MS + 1));

    container->idle_since_ms = MAX_AGE_MS - 1;
    assert_true(pool_should_retire_idle(&pool, container, MAX_AGE_MS));

    container->failed = true;
    assert_true(pool_should_retire_idle(&pool, container, MAX_AGE_MS - 1));
}

TEST(time_retires_no_container_that_is_busy)
{
    assert_false(pool_should_retire_idle(&pool, add(POOLED_STARTING, BLANK), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add(POOLED_LEASED, "ann"), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add(POOLED_RETIRING, "ann"), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add_resetting(POOLED_IDLE, "ann"), MAX_AGE_MS));
}

#define POOL_TEST(name) cmocka_unit_test_setup(name, empty_the_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(a_container_never_passes_to_another_tenant),
        POOL_TEST(a_container_serves_only_its_own_kind),
        POOL_TEST(only_an_idle_container_that_has_not_failed_is_taken),
        POOL_TEST(an_exact_fit_comes_before_a_resize_and_the_tenants_own_before_a_blank_one),
        POOL_TEST(the_most_recently_used_is_taken_and_the_least_is_resized),
        POOL_TEST(a_tenant_with_more_containers_than_slots_waits_for_its_oldest_reset),
        POOL_TEST(a_container_is_not_shrunk_to_near_what_it_holds),
        POOL_TEST(a_limit_that_a_compiler_left_is_lowered_if_there_is_no_room_for_it),
        POOL_TEST(a_request_that_may_not_resize_starts_a_container),
        POOL_TEST(a_request_has_one_container_resized_at_a_time),
        POOL_TEST(a_fresh_job_gets_only_a_blank_container),
        POOL_TEST(a_fresh_jobs_container_serves_no_other_and_is_not_replaced_a_second_time),
        POOL_TEST(a_request_awaits_a_start_that_no_other_awaits),
        POOL_TEST(a_request_for_an_existing_container_waits_or_resizes_but_starts_none),
        POOL_TEST(at_the_count_one_container_is_evicted_and_never_a_leased_one),
        POOL_TEST(a_lease_is_charged_its_limit_and_an_idle_container_what_it_holds),
        POOL_TEST(a_lease_is_charged_for_its_compiler_from_the_outset),
        POOL_TEST(taking_an_idle_container_needs_room_for_its_limit),
        POOL_TEST(the_tenant_that_holds_most_loses_its_least_recently_used_container),
        POOL_TEST(among_tenants_that_hold_about_as_much_use_decides),
        POOL_TEST(nothing_is_evicted_if_a_reset_or_a_removal_will_make_room),
        POOL_TEST(nothing_is_evicted_if_that_would_not_make_room),
        POOL_TEST(a_request_gives_running_jobs_a_moment_to_end_before_it_evicts),
        POOL_TEST(a_later_request_leaves_room_for_an_earlier_one),
        POOL_TEST(a_request_leaves_room_for_a_session_that_waits),
        POOL_TEST(a_request_does_not_wait_in_its_slot_for_sessions),
        POOL_TEST(sessions_leave_a_quarter_of_the_budget_or_room_for_a_usual_job),
        POOL_TEST(containers_that_have_long_been_idle_leave_a_quarter_free),
        POOL_TEST(a_lease_of_the_tenants_ready_container_plans_no_other),
        POOL_TEST(a_blank_container_is_replaced_up_to_half_the_slots),
        POOL_TEST(no_blank_container_is_kept_with_a_tenants_packages),
        POOL_TEST(without_prewarming_only_a_fresh_job_leaves_a_blank_container),
        POOL_TEST(waiting_for_a_reset_grows_the_pool_one_at_a_time_to_one_more_than_the_slots),
        POOL_TEST(a_size_that_comes_back_gets_a_container_of_its_own),
        POOL_TEST(a_failed_start_stops_the_planning_of_its_kind_alone),
        POOL_TEST(few_containers_start_ahead_of_need_while_a_job_runs),
        POOL_TEST(a_start_ahead_of_need_takes_only_room_that_is_free),
        POOL_TEST(a_retired_container_is_replaced_if_its_tenant_has_no_other),
        POOL_TEST(a_learned_preload_is_replaced_once_and_ahead_of_its_retirement),
        POOL_TEST(warming_counts_the_containers_that_can_serve_the_tenant),
        POOL_TEST(a_pool_that_does_not_refill_starts_containers_only_for_requests),
        POOL_TEST(a_released_container_retires_at_its_last_run_at_its_age_or_on_failure),
        POOL_TEST(an_idle_container_retires_when_unwanted_old_or_dead),
        POOL_TEST(time_retires_no_container_that_is_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
