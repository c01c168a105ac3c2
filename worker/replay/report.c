#include "replay/report.h"

#include "common/json.h"
#include "common/json_write.h"

#define MAX_DIFFERENCES_BYTES (16 * MIB)

/* Opens the line, and adds the fields that every outcome has. */
static void begin_line(struct buf *line, enum replay_outcome outcome, const struct record *original,
                       const struct result_view *result)
{
    static const char *const names[REPLAY_OUTCOME_COUNT] = {
        [REPLAY_SAME] = "same",
        [REPLAY_DIFFERENT] = "different",
        [REPLAY_SKIPPED] = "skipped",
    };
    line->max = MAX_DIFFERENCES_BYTES + MIB;
    json_open_object(line, NULL);
    json_put_span(line, "id", original->fields[RECORD_ID]);
    json_put_text(line, "verdict", names[outcome]);
    json_put_raw(line, "run", original->fields[RECORD_RUN]);
    json_put_span(line, "tenant", original->fields[RECORD_TENANT]);
    if (original->fields[RECORD_SESSION].data)
        json_put_span(line, "session", original->fields[RECORD_SESSION]);
    if (result) {
        json_put_text(line, "replay_id", result->id);
        json_put_text(line, "image", result->image);
    }
}

void report_skip(const struct record *original, const struct replay_skip *skip,
                 const struct result_view *result, struct buf *line)
{
    begin_line(line, REPLAY_SKIPPED, original, result);
    json_put_text(line, "reason", skip->reason);
    json_put_text(line, "message", skip->message);
    json_close_object(line);
}

enum replay_outcome report_comparison(const struct replayed_run *run, struct buf *line)
{
    AUTO_BUF struct buf differences = {.max = MAX_DIFFERENCES_BYTES};
    size_t count = list_differences(run, &differences);
    enum replay_outcome outcome = count ? REPLAY_DIFFERENT : REPLAY_SAME;
    begin_line(line, outcome, run->original, run->result);
    if (count) {
        json_put_int(line, "difference_count", (int64_t)count);
        json_put_raw(line, "differences", buf_span(&differences));
    }
    if (count && run->note)
        json_put_text(line, "note", run->note);
    json_close_object(line);
    return outcome;
}

/* The last two are JSON. Any but the first may be absent. */
struct grade {
    struct span status, verdict, passed, score;
};

static bool grades_differ(const struct grade *before, const struct grade *after)
{
    if (!before->verdict.data || !after->verdict.data)
        return !span_is(before->status, after->status.data);
    return !span_is(before->verdict, after->verdict.data) ||
           json_number(before->score) != json_number(after->score);
}

static void put_grade(struct buf *line, const char *name, const struct grade *grade)
{
    json_open_object(line, name);
    json_put_span(line, "status", grade->status);
    json_put_span(line, "verdict", grade->verdict);
    json_put_raw(line, "passed", grade->passed);
    json_put_raw(line, "score", grade->score);
    json_close_object(line);
}

/* The old grade comes from the columns, since these have one for a result that predates verdicts.
 */
enum replay_outcome report_verdicts(const struct record *original, const struct result_view *result,
                                    struct buf *line)
{
    const struct span *fields = original->fields;
    struct grade before = {
        .status = fields[RECORD_STATUS],
        .verdict = fields[RECORD_VERDICT],
        .passed = fields[RECORD_PASSED],
        .score = fields[RECORD_SCORE],
    };
    struct grade after = {
        .status = span_of(result->status_text),
        .verdict = span_of(verdict_name(result->verdict)),
        .passed = json_get(result->json, "passed"),
        .score = json_get(result->json, "score"),
    };
    enum replay_outcome outcome = grades_differ(&before, &after) ? REPLAY_DIFFERENT : REPLAY_SAME;
    begin_line(line, outcome, original, result);
    json_put_span(line, "user_id", fields[RECORD_USER_ID]);
    json_put_span(line, "task", fields[RECORD_TASK]);
    put_grade(line, "before", &before);
    put_grade(line, "after", &after);
    json_close_object(line);
    return outcome;
}
