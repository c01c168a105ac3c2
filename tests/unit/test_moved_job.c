#include "daemon/moved_job.h"
#include "tests/unit/support.h"

enum { NOW_MS = 50000, WALL_MS = 9000000 };

static const char *trusted[] = {"other-worker"};
static const struct access_config checked = {.require_user_id = true,
                                             .trusted_senders = {.items = trusted, .count = 1}};

static struct inbox_item item;

/* A job of Ann's that `mover` has published to an overflow queue. */
static void fetch_from(const char *mover)
{
    item = (struct inbox_item){
        .message.moved = {.present = true,
                          .sender = "ann",
                          .redeliveries = 2,
                          .first_seen_wall_ms = WALL_MS - 700},
        .delivery = {.message = span_of("{}"), .sender = item.message.user_id, .redeliveries = 1},
        .fetched = true,
        .first_seen_ms = NOW_MS,
    };
    text_format(item.message.user_id, sizeof item.message.user_id, "%s", mover);
}

static void adopt(void)
{
    moved_job_adopt(&item, &checked, "worker", WALL_MS);
    inbox_item_identify(&item, &checked);
}

TEST(a_job_that_a_worker_moved_keeps_its_sender_and_its_history)
{
    const char *movers[] = {"worker", "other-worker"};
    for (size_t i = 0; i < ARRAY_LEN(movers); i++) {
        fetch_from(movers[i]);

        adopt();

        assert_string_equal(item.tenant, "ann");
        assert_int_equal(item.delivery.redeliveries, 3);
        assert_int_equal(item.first_seen_ms, NOW_MS - 700);
    }
}

TEST(anyone_elses_record_leaves_the_job_with_no_sender)
{
    const char *movers[] = {"bob", ""};
    for (size_t i = 0; i < ARRAY_LEN(movers); i++) {
        fetch_from(movers[i]);

        adopt();

        assert_string_equal(item.delivery.sender, "");
        assert_string_equal(moved_job_record(&item, NOW_MS, WALL_MS).sender, "");
        assert_int_equal(item.first_seen_ms, NOW_MS);
    }
}

TEST(a_job_sent_again_from_the_dead_queue_keeps_only_its_sender)
{
    fetch_from("worker");
    item.fetched = false;

    adopt();

    assert_string_equal(item.tenant, "ann");
    assert_int_equal(item.delivery.redeliveries, 1);
    assert_int_equal(item.first_seen_ms, NOW_MS);
}

TEST(moving_again_does_not_put_the_expiry_off)
{
    item = (struct inbox_item){
        .message.other.expiration = "5000", .delivery.sender = "ann", .first_seen_ms = NOW_MS};
    item.message.moved = moved_job_record(&item, NOW_MS + 100, WALL_MS + 100);
    assert_int_equal(item.message.moved.expires_wall_ms, WALL_MS + 5000);

    text_format(item.message.other.expiration, sizeof item.message.other.expiration, "4900");

    assert_int_equal(moved_job_record(&item, NOW_MS + 900, WALL_MS + 900).expires_wall_ms,
                     WALL_MS + 5000);
}

TEST(a_job_counts_against_its_sender_whatever_tenant_it_names)
{
    const char *bodies[] = {"{\"tenant\":\"bob\"}", "{\"tenant\":7}", "[]", "not JSON"};
    for (size_t i = 0; i < ARRAY_LEN(bodies); i++) {
        item = (struct inbox_item){.delivery = {.message = span_of(bodies[i]), .sender = "ann"}};

        inbox_item_identify(&item, &checked);

        assert_string_equal(item.tenant, "ann");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_a_worker_moved_keeps_its_sender_and_its_history),
        cmocka_unit_test(anyone_elses_record_leaves_the_job_with_no_sender),
        cmocka_unit_test(a_job_sent_again_from_the_dead_queue_keeps_only_its_sender),
        cmocka_unit_test(moving_again_does_not_put_the_expiry_off),
        cmocka_unit_test(a_job_counts_against_its_sender_whatever_tenant_it_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
