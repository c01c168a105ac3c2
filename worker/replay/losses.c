#include "replay/losses.h"

#include <inttypes.h>
#include <string.h>

#include "common/json.h"

#define REASON "state_differs"

/* The processes are left out, since they all end, however many there were. */
static void hash_loss(const struct result_view *result, char hex[SHA256_HEX_SIZE])
{
    AUTO_BUF struct buf loss = {.max = result->restored_json.len + 1};
    buf_add_text(&loss, result->state_lost ? "1" : "0");
    buf_add_span(&loss, json_get(result->restored_json, "not_kept"));
    sha256_hex(buf_span(&loss), hex);
}

static void raise_doubt(struct replay_losses *losses, int64_t run, const char *what)
{
    if (!losses->doubt.reason)
        losses->doubt = skip_because(
            REASON, "its result differs, but so may its state: at run %" PRId64 " %s", run, what);
}

bool losses_note_original(struct replay_losses *losses, const struct record *step)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view result = result_view_decode(record_object(step, RECORD_RESULT), &arena);
    /* Steps that run at the same time may each tell of one wake. */
    if (!result.restored_json.data ||
        strcmp(step->fields[RECORD_STARTED_AT].data, losses->woke_at) <= 0)
        return false;
    text_format(losses->woke_at, sizeof losses->woke_at, "%s",
                step->fields[RECORD_FINISHED_AT].data ?: step->fields[RECORD_STARTED_AT].data);
    losses->wake_run = record_int(step, RECORD_RUN);
    hash_loss(&result, losses->expected);
    if (result.previous_image)
        raise_doubt(losses, losses->wake_run, "the original woke on another image");
    return true;
}

static void check_fork(struct replay_losses *losses, const struct record *opening,
                       const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view before = result_view_decode(record_object(opening, RECORD_RESULT), &arena);
    if (!json_equal(before.not_kept_json, result->not_kept_json))
        raise_doubt(losses, record_int(opening, RECORD_RUN),
                    "the fork began without other things than its replay did (see `not_kept`)");
}

static bool lost_anything(const struct result_view *result)
{
    return result->state_lost || result->previous_image ||
           json_count(json_get(result->restored_json, "not_kept")) ||
           json_number(json_get(result->restored_json, "processes_ended")) > 0;
}

void losses_note_replay(struct replay_losses *losses, const struct record *step,
                        const struct result_view *result)
{
    if (record_opens_fork(step))
        check_fork(losses, step, result);
    if (!result->restored_json.data)
        return;
    char found[SHA256_HEX_SIZE];
    hash_loss(result, found);
    if (losses->wake_run && strcmp(found, losses->expected) != 0)
        raise_doubt(losses, losses->wake_run,
                    "the original woke without other things than its replay did (see `restored`)");
    else if (!losses->wake_run && lost_anything(result))
        raise_doubt(losses, record_int(step, RECORD_RUN),
                    "the replay itself was moved, and lost variables or processes");
    losses->wake_run = 0;
}

void losses_note_not_paused(struct replay_losses *losses, const struct result_view *result)
{
    char what[256];
    text_format(what, sizeof what, "the original woke, and its replay could not be paused (%s)",
                result->error_code ?: result->status_text);
    raise_doubt(losses, losses->wake_run, what);
    losses->wake_run = 0;
}
