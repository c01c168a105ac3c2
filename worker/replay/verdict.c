#include "replay/verdict.h"

#include "common/json.h"
#include "common/json_write.h"
#include "replay/compare.h"

static void put_original(struct buf *out, const struct record *original)
{
    json_put_raw(out, "run", original->fields[RECORD_RUN]);
    json_put_span(out, "tenant", original->fields[RECORD_TENANT]);
    if (original->fields[RECORD_SESSION].data)
        json_put_span(out, "session", original->fields[RECORD_SESSION]);
}

enum replay_outcome replay_judge(const struct record *original, const struct replay_skip *skip,
                                 struct span result, struct buf *out)
{
    static const char *const names[] = {"same", "different", "skipped"};
    AUTO_BUF struct buf differences = {.max = MAX_DIFFERENCES_BYTES};
    json_open_array(&differences, NULL);
    size_t count = skip->reason ? 0
                                : compare_results(record_object(original, RECORD_RESULT), result,
                                                  &differences);
    json_close_array(&differences);
    enum replay_outcome verdict = count ? REPLAY_DIFFERENT : REPLAY_SAME;
    if (skip->reason)
        verdict = REPLAY_SKIPPED;

    out->max = MAX_DIFFERENCES_BYTES + MIB;
    json_open_object(out, NULL);
    json_put_span(out, "id", original->fields[RECORD_ID]);
    json_put_text(out, "verdict", names[verdict]);
    put_original(out, original);
    if (result.data) {
        json_put_raw(out, "replay_id", json_get(result, "id"));
        json_put_raw(out, "image", json_get(result, "image"));
    }
    if (verdict == REPLAY_SKIPPED) {
        json_put_text(out, "reason", skip->reason);
        json_put_text(out, "message", skip->message);
    } else if (verdict == REPLAY_DIFFERENT) {
        json_put_int(out, "difference_count", (int64_t)count);
        json_put_raw(out, "differences", buf_span(&differences));
    }
    json_close_object(out);
    return verdict;
}
