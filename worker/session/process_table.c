#include "session/process_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

enum { COMMAND_BYTES_KEPT = 200, STEPS_REMEMBERED = 1024 };

static void clear(struct process_entry *entry)
{
    free(entry->name);
    free(entry->command);
    *entry = (struct process_entry){0};
}

void process_table_free(struct process_table *table)
{
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        clear(&table->entries[place]);
    buf_free(&table->done_steps);
}

struct process_entry *process_table_find(struct process_table *table, const char *name)
{
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (table->entries[place].serial && strcmp(table->entries[place].name, name) == 0)
            return &table->entries[place];
    return NULL;
}

/* What would be lost with it. The lowest goes first. */
enum worth { WORTH_NOTHING, WORTH_ITS_NAME, WORTH_UNREAD, WORTH_CHILDREN, WORTH_RUNNING };

static enum worth worth_of(const struct process_entry *entry, const struct process_state *state)
{
    if (!entry->serial)
        return WORTH_NOTHING;
    if (state->running)
        return WORTH_RUNNING;
    if (state->is_open[STREAM_STDOUT] || state->is_open[STREAM_STDERR])
        return WORTH_CHILDREN;
    return entry->end_was_read ? WORTH_ITS_NAME : WORTH_UNREAD;
}

struct process_entry *process_table_choose(struct process_table *table, const char *name,
                                           const struct process_state *states)
{
    struct process_entry *best = process_table_find(table, name);
    if (best)
        return states[best - table->entries].running ? NULL : best;
    enum worth least = WORTH_RUNNING;
    for (size_t place = 0; place < PROCESS_PLACES; place++) {
        struct process_entry *entry = &table->entries[place];
        enum worth worth = worth_of(entry, &states[place]);
        if (worth < least || (best && worth == least && entry->serial < best->serial)) {
            best = entry;
            least = worth;
        }
    }
    return best;
}

void process_table_fill(struct process_table *table, struct process_entry *entry,
                        const struct job *start)
{
    struct span command = utf8_head(start->code, COMMAND_BYTES_KEPT);
    clear(entry);
    *entry = (struct process_entry){
        .serial = ++table->last_serial,
        .name = must_strdup(start->process.name),
        .command = memcpy(must_alloc(command.len + 1), command.data, command.len),
        .has_terminal = start->process.rows,
    };
}

static void digest_step(const struct job *step, char digest[STEP_DIGEST_BYTES])
{
    uint8_t whole[SHA256_SIZE];
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(step->id));
    sha256_add_piece(hash, span_of(step->fingerprint));
    sha256_end(hash, whole);
    memcpy(digest, whole, STEP_DIGEST_BYTES);
}

void process_table_note_step(struct process_table *table, const struct job *step,
                             struct done_step done)
{
    struct buf *steps = &table->done_steps;
    steps->max = STEPS_REMEMBERED * sizeof done;
    if (steps->len == steps->max)
        buf_drop_front(steps, steps->max / 2);
    digest_step(step, done.digest);
    buf_add(steps, &done, sizeof done);
}

bool process_table_find_step(const struct process_table *table, const struct job *step,
                             struct done_step *done)
{
    char digest[STEP_DIGEST_BYTES];
    digest_step(step, digest);
    for (size_t at = 0; at < table->done_steps.len; at += sizeof *done) {
        memcpy(done, table->done_steps.data + at, sizeof *done);
        if (memcmp(done->digest, digest, sizeof digest) == 0)
            return true;
    }
    return false;
}
