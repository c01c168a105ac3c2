#include "session/spare_decisions.h"
#include "tests/unit/support.h"

enum { PLENTY_MB = 100000, LIMIT_MB = 512, HELD_MB = 60, NOW_MS = 1000000 };

static const char *const pandas[] = {"pandas"};
static const char *const sized_stack[] = {"node", "--stack-size={stack_kb}"};
static const struct language python;
static const struct language node = {.kernel = {.items = (const char **)sized_stack, .count = 2}};

static struct config config;
static struct spare_state spares;
static struct arena arena;

static int set_up(void **state)
{
    (void)state;
    arena_free(&arena);
    config =
        (struct config){.worker.concurrency = 4, .sessions.max_spares = 24, .pool.max_idle_s = 600};
    spares = (struct spare_state){.config = &config};
    TAILQ_INIT(&spares.kinds);
    TAILQ_INIT(&spares.spares);
    return 0;
}

static struct spare_model plain(uint32_t memory_mb)
{
    return (struct spare_model){
        .tenant = "", .language = &python, .spec = {.memory_mb = memory_mb, .cpus = 1}};
}

static struct spare_model with_pandas(const char *tenant)
{
    struct spare_model model = plain(LIMIT_MB);
    model.tenant = tenant;
    model.needs.modules = (struct strings){.items = (const char **)pandas, .count = 1};
    return model;
}

/* Each is colder than the one before. */
static struct spare_kind *add_kind(struct spare_model model, uint32_t wanted)
{
    const struct spare_kind *last = TAILQ_LAST(&spares.kinds, spare_kinds);
    struct spare_kind *kind = arena_alloc(&arena, sizeof *kind);
    *kind = (struct spare_kind){
        .model = model, .wanted = wanted, .used_ms = last ? last->used_ms - 1 : NOW_MS};
    TAILQ_INSERT_TAIL(&spares.kinds, kind, link);
    return kind;
}

static struct spare *add_spare(struct spare_kind *kind, enum spare_stage stage)
{
    struct spare *spare = arena_alloc(&arena, sizeof *spare);
    *spare = (struct spare){
        .kind = kind,
        .stage = stage,
        .held_mb = HELD_MB,
        .charge_mb = stage == SPARE_READY ? HELD_MB : spare_limit_mb(&kind->model),
        .ready_ms = NOW_MS,
    };
    TAILQ_INSERT_TAIL(&spares.spares, spare, link);
    return spare;
}

static struct spare *choose(struct spare_model model)
{
    return spare_choose_for_open(&spares, &model, true);
}

static struct spare_plan plan(void)
{
    return spare_plan_start(&spares, PLENTY_MB, false, NOW_MS);
}

TEST(a_tenants_modules_serve_only_its_own_forks)
{
    struct spare *loaded = add_spare(add_kind(with_pandas("a"), 1), SPARE_READY);
    struct spare_model without_modules = plain(LIMIT_MB);
    without_modules.tenant = "a";

    assert_ptr_equal(choose(with_pandas("a")), loaded);
    assert_null(choose(with_pandas("b")));
    assert_null(choose(without_modules));
}

TEST(other_variables_need_another_interpreter)
{
    add_spare(add_kind(plain(LIMIT_MB), 1), SPARE_READY);
    struct spare_model model = plain(LIMIT_MB);
    model.variables = (struct strings){.items = (const char *[]){"TZ=UTC"}, .count = 1};

    assert_null(choose(model));
}

TEST(a_fork_takes_the_spare_that_is_furthest_along)
{
    struct spare_kind *for_forks = add_kind(with_pandas("a"), 3);
    struct spare *starting = add_spare(for_forks, SPARE_STARTING);
    assert_ptr_equal(choose(with_pandas("a")), starting);

    struct spare *blank = add_spare(add_kind(plain(LIMIT_MB), 1), SPARE_READY);
    assert_ptr_equal(choose(with_pandas("a")), blank);

    struct spare *loading = add_spare(for_forks, SPARE_LOADING);
    assert_ptr_equal(choose(with_pandas("a")), loading);

    add_spare(for_forks, SPARE_READY);
    struct spare *newest = add_spare(for_forks, SPARE_READY);
    assert_ptr_equal(choose(with_pandas("a")), newest);
}

TEST(no_open_waits_for_a_spares_installer_and_few_run_at_once)
{
    struct spare_model model = with_pandas("a");
    model.needs.packages = model.needs.modules;
    struct spare_kind *kind = add_kind(model, 3);
    struct spare *spare = add_spare(kind, SPARE_STARTING);
    assert_null(choose(model));
    assert_null(plan().kind);

    spare->stage = SPARE_LOADING;

    assert_ptr_equal(choose(model), spare);
    assert_ptr_equal(plan().kind, kind);
}

TEST(only_limits_that_the_interpreter_has_not_read_are_resized)
{
    struct spare_kind *kind = add_kind(plain(LIMIT_MB), 1);
    struct spare *spare = add_spare(kind, SPARE_READY);
    struct spare_model larger = plain(2 * LIMIT_MB);
    struct spare_model more_cpus = plain(LIMIT_MB);
    more_cpus.spec.cpus = 1.5;

    assert_ptr_equal(choose(larger), spare);
    assert_ptr_equal(choose(plain(2 * HELD_MB)), spare);
    assert_null(choose(plain(2 * HELD_MB - 1)));
    assert_null(choose(more_cpus));
    assert_null(spare_choose_for_open(&spares, &larger, false));
    kind->model.language = larger.language = &node;
    assert_null(choose(larger));
}

TEST(the_kind_with_the_fewest_goes_first_and_few_start_at_once)
{
    struct spare_kind *many = add_kind(plain(100), 9);
    struct spare_kind *few = add_kind(plain(200), 1);
    add_spare(many, SPARE_READY);
    assert_ptr_equal(plan().kind, few);

    add_spare(few, SPARE_STARTING);
    assert_ptr_equal(plan().kind, many);
    assert_null(spare_plan_start(&spares, PLENTY_MB, true, NOW_MS).kind);

    add_spare(many, SPARE_STARTING);
    assert_null(plan().kind);
    struct spare_kind *for_forks = add_kind(with_pandas("a"), 1);
    assert_ptr_equal(plan().kind, for_forks);
    for_forks->paused_until_ms = NOW_MS + 1;
    assert_null(plan().kind);
}

TEST(spares_keep_within_the_memory_that_is_left)
{
    struct spare_kind *kind = add_kind(plain(LIMIT_MB), 3);
    add_spare(kind, SPARE_READY);
    int64_t needed_mb = HELD_MB + 2 * spare_limit_mb(&kind->model);

    assert_ptr_equal(spare_plan_start(&spares, needed_mb, false, NOW_MS).kind, kind);
    assert_null(spare_plan_start(&spares, needed_mb - 1, false, NOW_MS).kind);
    assert_null(spare_choose_surplus(&spares, HELD_MB));
    struct spare *starting = add_spare(kind, SPARE_STARTING);
    assert_ptr_equal(spare_choose_surplus(&spares, HELD_MB), starting);
}

TEST(at_the_limit_kinds_share_the_places_and_then_rest)
{
    config.sessions.max_spares = 5;
    struct spare_kind *newer = add_kind(plain(100), 9);
    struct spare_kind *older = add_kind(plain(200), 9);
    for (int i = 0; i < 5; i++)
        add_spare(older, SPARE_READY);

    for (int i = 0; i < 2; i++) {
        struct spare_plan next = plan();
        assert_ptr_equal(next.kind, newer);
        assert_ptr_equal(next.replaced->kind, older);
        next.replaced->kind = NULL;
        add_spare(newer, SPARE_READY);
    }

    assert_null(plan().kind);
}

TEST(a_tenant_with_many_kinds_loses_its_own)
{
    struct spare_kind *last = NULL;
    for (int i = 0; i < MAX_SPARE_KINDS_PER_TENANT; i++) {
        assert_null(spare_choose_kind_to_forget(&spares, "a"));
        last = add_kind(with_pandas("a"), 1);
    }
    add_kind(with_pandas("b"), 1);

    assert_ptr_equal(spare_choose_kind_to_forget(&spares, "a"), last);
    assert_null(spare_choose_kind_to_forget(&spares, "b"));
}

TEST(what_is_not_used_goes_except_what_is_kept)
{
    struct spare_kind *kind = add_kind(plain(LIMIT_MB), 2);
    struct spare *spare = add_spare(kind, SPARE_READY);
    add_spare(kind, SPARE_READY);
    int64_t later_ms = NOW_MS + 600001;

    assert_false(spare_is_unneeded(&spares, spare, later_ms - 1));
    assert_true(spare_is_unneeded(&spares, spare, later_ms));
    assert_true(spare_kind_is_unused(&spares, kind, later_ms));
    kind->kept = 2;
    assert_false(spare_is_unneeded(&spares, spare, later_ms));
    assert_false(spare_kind_is_unused(&spares, kind, later_ms));
}

#define SPARE_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SPARE_TEST(a_tenants_modules_serve_only_its_own_forks),
        SPARE_TEST(other_variables_need_another_interpreter),
        SPARE_TEST(a_fork_takes_the_spare_that_is_furthest_along),
        SPARE_TEST(no_open_waits_for_a_spares_installer_and_few_run_at_once),
        SPARE_TEST(only_limits_that_the_interpreter_has_not_read_are_resized),
        SPARE_TEST(the_kind_with_the_fewest_goes_first_and_few_start_at_once),
        SPARE_TEST(spares_keep_within_the_memory_that_is_left),
        SPARE_TEST(at_the_limit_kinds_share_the_places_and_then_rest),
        SPARE_TEST(a_tenant_with_many_kinds_loses_its_own),
        SPARE_TEST(what_is_not_used_goes_except_what_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
