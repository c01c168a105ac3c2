#include "daemon/step_order.h"

#include "session/file_steps.h"

static bool must_follow(enum op later, enum op earlier)
{
    if (earlier == OP_OPEN)
        return op_is_side_step(later);
    if (op_changes_files(earlier))
        return op_may_use_files(later);
    return op_is_file_step(earlier) && op_changes_files(later);
}

static bool is_under_way_here(const struct inbox_item *item)
{
    return (item->state == ITEM_QUEUED || item->state == ITEM_RUNNING) && !item->waits &&
           !item->forward.sent;
}

bool step_order_must_wait(const struct inbox_state *state, const struct inbox_item *item)
{
    if (!item->is_step)
        return false;
    for (const struct inbox_item *earlier = TAILQ_FIRST(&state->items); earlier != item;
         earlier = TAILQ_NEXT(earlier, link))
        if (earlier->is_step && earlier->session_hash == item->session_hash &&
            earlier->tenant_hash == item->tenant_hash && is_under_way_here(earlier) &&
            must_follow(item->op, earlier->op))
            return true;
    return false;
}
