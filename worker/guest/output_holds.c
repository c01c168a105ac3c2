#include "guest/output_holds.h"

void output_holds_set(struct output_holds *holds, size_t reader, uint64_t from)
{
    holds->each[reader] = (struct output_hold){.is_active = true, .from = from};
}

size_t output_holds_room(struct output_holds *holds, const struct output_ring *ring, int64_t now_ms,
                         int64_t *retry_ms)
{
    size_t room = SIZE_MAX;
    *retry_ms = now_ms;
    for (struct output_hold *hold = holds->each; hold < holds->each + PROCESS_READERS; hold++) {
        hold->until_ms = hold->until_ms ?: now_ms + PROCESS_HOLD_MS;
        hold->is_active = hold->is_active && now_ms < hold->until_ms;
        if (!hold->is_active)
            continue;
        uint64_t unread = ring->written - MIN(hold->from, ring->written);
        room = MIN(room, ring->capacity - MIN(unread, ring->capacity));
        if (unread >= ring->capacity)
            *retry_ms = MAX(*retry_ms, hold->until_ms);
    }
    return room;
}
