#include "sandbox/pool_decisions.h"
#include "tests/unit/support.h"

enum { MAX_CONTAINERS = 5, MAX_RUNS = 10, MAX_AGE_MS = 60000, MAX_IDLE_MS = 5000, SLOTS = 2 };
#define UNUSED ""

static const struct pool_config config = {.max_containers = MAX_CONTAINERS,
                                          .max_runs = MAX_RUNS,
                                          .max_age_s = MAX_AGE_MS / 1000,
                                          .max_idle_s = MAX_IDLE_MS / 1000};
static const struct sandbox_spec usual = {.image.id = "python", .memory_mb = 512};
static const struct sandbox_spec larger = {.image.id = "python", .memory_mb = 1024};
static const struct lease_request for_ann = {.spec = &usual, .tenant = "ann"};
static const struct lease_request fresh_for_ann = {.spec = &usual, .tenant = "ann", .fresh = true};

static struct pool_state pool;
static struct pooled_container containers[MAX_CONTAINERS];

static int empty_the_pool(void **state)
{
    (void)state;
    pool = (struct pool_state){.config = &config, .slots = SLOTS, .refill = true};
    TAILQ_INIT(&pool.containers);
    return 0;
}

/* It has the usual spec, was started at time 0, and is the most recently used. */
static struct pooled_container *add(enum pooled_state state, const char *tenant)
{
    struct pooled_container *container = &containers[pool.count++];
    *container = (struct pooled_container){.state = state, .spec = usual};
    text_format(container->tenant, sizeof container->tenant, "%s", tenant);
    container->runs = *tenant ? 1 : 0;
    TAILQ_INSERT_TAIL(&pool.containers, container, link);
    return container;
}

static struct pooled_container *add_resetting(enum pooled_state state, const char *tenant)
{
    struct pooled_container *container = add(state, tenant);
    container->resetting = true;
    return container;
}

static void fill_with(enum pooled_state state, const char *tenant)
{
    while (pool.count < MAX_CONTAINERS)
        add(state, tenant);
}

TEST(a_container_never_passes_to_another_tenant)
{
    add(POOLED_IDLE, "bob");
    add_resetting(POOLED_IDLE, "bob");

    assert_null(pool_choose_idle(&pool, &for_ann));
}

TEST(a_container_serves_only_its_own_spec)
{
    add(POOLED_IDLE, "ann")->spec = larger;
    add(POOLED_IDLE, UNUSED)->spec = larger;

    assert_null(pool_choose_idle(&pool, &for_ann));
}

TEST(only_an_idle_container_that_has_not_failed_is_chosen)
{
    add(POOLED_STARTING, UNUSED);
    add(POOLED_LEASED, "ann");
    add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "ann")->failed = true;

    assert_null(pool_choose_idle(&pool, &for_ann));
}

TEST(the_tenants_most_recently_used_container_comes_first)
{
    add(POOLED_IDLE, "ann");
    struct pooled_container *latest = add(POOLED_IDLE, "ann");
    add(POOLED_IDLE, UNUSED);
    add_resetting(POOLED_IDLE, "ann");

    assert_ptr_equal(pool_choose_idle(&pool, &for_ann), latest);
}

TEST(an_unused_container_comes_before_one_that_is_resetting)
{
    add_resetting(POOLED_IDLE, "ann");
    add(POOLED_IDLE, UNUSED);
    struct pooled_container *latest_unused = add(POOLED_IDLE, UNUSED);
    add_resetting(POOLED_IDLE, "ann");

    assert_ptr_equal(pool_choose_idle(&pool, &for_ann), latest_unused);
}

TEST(of_those_that_are_resetting_the_first_to_begin_is_chosen)
{
    struct pooled_container *first = add_resetting(POOLED_IDLE, "ann");
    add_resetting(POOLED_IDLE, "ann");

    assert_ptr_equal(pool_choose_idle(&pool, &for_ann), first);
}

TEST(a_fresh_job_gets_only_an_unused_container)
{
    add(POOLED_IDLE, "ann");
    assert_null(pool_choose_idle(&pool, &fresh_for_ann));

    struct pooled_container *unused = add(POOLED_IDLE, UNUSED);
    assert_ptr_equal(pool_choose_idle(&pool, &fresh_for_ann), unused);
}

TEST(a_fresh_jobs_container_serves_no_other)
{
    struct pooled_container *container = add(POOLED_LEASED, "ann");
    container->single_use = true;

    assert_false(pool_can_serve(container, &for_ann));
    assert_true(pool_should_retire_released(&pool, container, 0));
}

TEST(a_miss_starts_a_container_before_it_evicts_one)
{
    while (pool.count < MAX_CONTAINERS - 1)
        add(POOLED_IDLE, "bob");

    assert_int_equal(pool_plan_miss(&pool, &for_ann).action, MISS_START);
}

TEST(a_miss_awaits_a_start_of_its_spec_that_no_other_awaits)
{
    add(POOLED_STARTING, UNUSED)->spec = larger;
    add(POOLED_STARTING, UNUSED)->waiter = (struct start_waiter *)&pool; /* Never followed. */
    assert_int_equal(pool_plan_miss(&pool, &for_ann).action, MISS_START);

    struct pooled_container *unawaited = add(POOLED_STARTING, UNUSED);
    fill_with(POOLED_IDLE, "bob");
    struct miss_plan plan = pool_plan_miss(&pool, &for_ann);

    assert_int_equal(plan.action, MISS_AWAIT_START);
    assert_ptr_equal(plan.container, unawaited);
}

TEST(a_full_pool_evicts_the_least_recently_used_idle_container)
{
    add(POOLED_LEASED, "bob");
    struct pooled_container *oldest = add(POOLED_IDLE, "bob");
    fill_with(POOLED_IDLE, "bob");

    struct miss_plan plan = pool_plan_miss(&pool, &for_ann);

    assert_int_equal(plan.action, MISS_EVICT);
    assert_ptr_equal(plan.container, oldest);
}

TEST(nothing_is_evicted_while_a_container_is_retiring)
{
    add(POOLED_IDLE, "bob");
    add(POOLED_RETIRING, "bob");
    fill_with(POOLED_IDLE, "bob");

    assert_int_equal(pool_plan_miss(&pool, &for_ann).action, MISS_WAIT);
}

TEST(a_leased_container_is_never_evicted)
{
    fill_with(POOLED_LEASED, "bob");

    assert_int_equal(pool_plan_miss(&pool, &for_ann).action, MISS_WAIT);
}

TEST(a_lease_of_a_ready_container_starts_no_other)
{
    assert_false(pool_should_refill(&pool, add(POOLED_LEASED, "ann"), &for_ann));
}

TEST(waiting_for_a_reset_grows_the_pool_to_one_more_than_the_slots)
{
    add(POOLED_IDLE, "bob");
    struct pooled_container *leased = add_resetting(POOLED_LEASED, "ann");
    add(POOLED_LEASED, "ann");
    assert_true(pool_should_refill(&pool, leased, &for_ann));

    add_resetting(POOLED_IDLE, "ann");
    assert_false(pool_should_refill(&pool, leased, &for_ann));
}

TEST(refills_start_one_at_a_time)
{
    struct pooled_container *leased = add_resetting(POOLED_LEASED, "ann");
    add(POOLED_STARTING, UNUSED);

    assert_false(pool_should_refill(&pool, leased, &for_ann));
}

TEST(a_fresh_job_leaves_one_unused_container_for_the_next)
{
    add(POOLED_IDLE, "ann");
    struct pooled_container *leased = add(POOLED_LEASED, "ann");
    leased->single_use = true;
    assert_true(pool_should_refill(&pool, leased, &fresh_for_ann));

    add(POOLED_IDLE, UNUSED);
    assert_false(pool_should_refill(&pool, leased, &fresh_for_ann));
}

TEST(a_retired_container_is_replaced_if_its_tenant_has_no_other)
{
    struct pooled_container *retired = add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "bob");
    assert_true(pool_should_replace(&pool, retired));

    add(POOLED_LEASED, "ann");
    assert_false(pool_should_replace(&pool, retired));
}

TEST(a_fresh_jobs_container_is_not_replaced_a_second_time)
{
    struct pooled_container *retired = add(POOLED_RETIRING, "ann");
    retired->single_use = true;

    assert_false(pool_should_replace(&pool, retired));
}

TEST(warming_counts_the_containers_that_can_serve_the_tenant)
{
    add(POOLED_RETIRING, "ann");
    add(POOLED_IDLE, "bob");
    assert_true(pool_should_warm(&pool, &for_ann, 1));

    add(POOLED_LEASED, "ann");
    assert_false(pool_should_warm(&pool, &for_ann, 1));
    assert_true(pool_should_warm(&pool, &for_ann, 2));
}

TEST(a_full_pool_starts_nothing_ahead_of_need)
{
    struct pooled_container *leased = add_resetting(POOLED_LEASED, "ann");
    struct pooled_container *retired = add(POOLED_RETIRING, "cat");
    fill_with(POOLED_IDLE, "bob");

    assert_false(pool_should_refill(&pool, leased, &for_ann));
    assert_false(pool_should_replace(&pool, retired));
    assert_false(pool_should_warm(&pool, &for_ann, 2));
}

TEST(a_pool_that_does_not_refill_starts_containers_only_for_requests)
{
    pool.refill = false;

    assert_false(pool_should_refill(&pool, add_resetting(POOLED_LEASED, "ann"), &for_ann));
    assert_false(pool_should_replace(&pool, add(POOLED_RETIRING, "cat")));
    assert_int_equal(pool_plan_miss(&pool, &for_ann).action, MISS_START);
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
    assert_false(pool_should_retire_idle(&pool, add(POOLED_STARTING, UNUSED), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add(POOLED_LEASED, "ann"), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add(POOLED_RETIRING, "ann"), MAX_AGE_MS));
    assert_false(pool_should_retire_idle(&pool, add_resetting(POOLED_IDLE, "ann"), MAX_AGE_MS));
}

#define POOL_TEST(name) cmocka_unit_test_setup(name, empty_the_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(a_container_never_passes_to_another_tenant),
        POOL_TEST(a_container_serves_only_its_own_spec),
        POOL_TEST(only_an_idle_container_that_has_not_failed_is_chosen),
        POOL_TEST(the_tenants_most_recently_used_container_comes_first),
        POOL_TEST(an_unused_container_comes_before_one_that_is_resetting),
        POOL_TEST(of_those_that_are_resetting_the_first_to_begin_is_chosen),
        POOL_TEST(a_fresh_job_gets_only_an_unused_container),
        POOL_TEST(a_fresh_jobs_container_serves_no_other),
        POOL_TEST(a_miss_starts_a_container_before_it_evicts_one),
        POOL_TEST(a_miss_awaits_a_start_of_its_spec_that_no_other_awaits),
        POOL_TEST(a_full_pool_evicts_the_least_recently_used_idle_container),
        POOL_TEST(nothing_is_evicted_while_a_container_is_retiring),
        POOL_TEST(a_leased_container_is_never_evicted),
        POOL_TEST(a_lease_of_a_ready_container_starts_no_other),
        POOL_TEST(waiting_for_a_reset_grows_the_pool_to_one_more_than_the_slots),
        POOL_TEST(refills_start_one_at_a_time),
        POOL_TEST(a_fresh_job_leaves_one_unused_container_for_the_next),
        POOL_TEST(a_retired_container_is_replaced_if_its_tenant_has_no_other),
        POOL_TEST(a_fresh_jobs_container_is_not_replaced_a_second_time),
        POOL_TEST(warming_counts_the_containers_that_can_serve_the_tenant),
        POOL_TEST(a_full_pool_starts_nothing_ahead_of_need),
        POOL_TEST(a_pool_that_does_not_refill_starts_containers_only_for_requests),
        POOL_TEST(a_released_container_retires_at_its_last_run_at_its_age_or_on_failure),
        POOL_TEST(an_idle_container_retires_when_unwanted_old_or_dead),
        POOL_TEST(time_retires_no_container_that_is_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
