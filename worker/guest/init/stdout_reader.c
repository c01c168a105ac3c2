#include "guest/init/stdout_reader.h"

#include <string.h>
#include <sys/shm.h>

static bool attach(struct stdout_reader *reader)
{
    int id = shmget(STDOUT_BUFFER_KEY + reader->kernel_place, sizeof *reader->shared, 0);
    void *memory = id < 0 ? NULL : shmat(id, NULL, 0);
    reader->shared = (intptr_t)memory == -1 ? NULL : memory;
    return reader->shared;
}

static uint32_t read_filled(const struct stdout_buffer *shared)
{
    uint32_t filled = shared->filled;
    return MIN(filled, (uint32_t)STDOUT_BUFFER_BYTES);
}

bool stdout_reader_hold(struct stdout_reader *reader)
{
    if ((!reader->shared && !attach(reader)) ||
        !stdout_buffer_try_hold(reader->shared, HELD_BY_INIT))
        return false;
    reader->filled = read_filled(reader->shared);
    return true;
}

static struct span take_lines(struct stdout_buffer *shared, uint64_t from, uint32_t filled)
{
    static char copy[STDOUT_BUFFER_BYTES];
    from = MIN(from, filled);
    size_t len = filled - from;
    memcpy(copy, shared->bytes + from, len);
    while (len && copy[len - 1] != '\n' && copy[len - 1] != '\r')
        len--;
    shared->taken = (uint32_t)(from + len);
    shared->holder = HELD_BY_NOBODY;
    return (struct span){copy, len};
}

struct span stdout_reader_take(struct stdout_reader *reader, uint64_t pipe_bytes)
{
    reader->pipe_offset = pipe_bytes - reader->shared->piped;
    reader->has_offset = true;
    return take_lines(reader->shared, reader->shared->taken, reader->filled);
}

struct span stdout_reader_take_from_dead(struct stdout_reader *reader, uint64_t pipe_bytes)
{
    struct stdout_buffer *shared = reader->shared;
    if (!shared || !reader->has_offset)
        return (struct span){0};
    /* Its last write may have reached the pipe, with no time left to note it. */
    uint64_t unnoted = pipe_bytes - reader->pipe_offset - shared->piped;
    return take_lines(shared, shared->taken + MIN(unnoted, (uint64_t)STDOUT_BUFFER_BYTES),
                      read_filled(shared));
}

void stdout_reader_close(struct stdout_reader *reader)
{
    if (reader->shared)
        shmdt(reader->shared);
    *reader = (struct stdout_reader){0};
}
