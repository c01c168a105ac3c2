#include "session/process_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/json_write.h"
#include "common/utf8.h"

/* With every byte escaped, this and `cwd` still fit in a description. */
enum { COMMAND_BYTES_KEPT = 900 };
enum { STEPS_REMEMBERED = 1024 };

static void clear(struct process_entry *entry)
{
    free(entry->name);
    buf_free(&entry->description);
    for (size_t i = 0; entry->readers && i < PROCESS_READERS; i++)
        free(entry->readers[i].name);
    free(entry->readers);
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

bool process_has_finished(const struct process_state *state)
{
    bool is_open = state->is_open[STREAM_STDOUT] || state->is_open[STREAM_STDERR];
    return !state->running && (!is_open || state->timed_out);
}

/* Once a process has ended, a newer one may have its number. */
struct process_entry *process_table_find_pid(struct process_table *table, uint64_t pid,
                                             const struct process_state *states)
{
    struct process_entry *found = NULL;
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (states[place].pid == pid && !process_has_finished(&states[place]) &&
            table->entries[place].serial > (found ? found->serial : 0))
            found = &table->entries[place];
    return found;
}

static bool all_have_seen_end(const struct process_entry *entry)
{
    for (size_t i = 0; i < PROCESS_READERS; i++)
        if (entry->readers[i].name && !entry->readers[i].has_seen_end)
            return false;
    return entry->end_was_read;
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
    return all_have_seen_end(entry) ? WORTH_ITS_NAME : WORTH_UNREAD;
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

static void put_variables(struct buf *out, struct strings variables)
{
    json_open_object(out, "env");
    for (size_t i = 0; i < variables.count; i++) {
        const char *variable = variables.items[i];
        size_t name_len = strcspn(variable, "=");
        AUTO_BUF struct buf key = {.max = out->max};
        AUTO_BUF struct buf value = {.max = out->max};
        json_put_span(&key, NULL, (struct span){variable, name_len});
        json_put_text(&value, NULL, variable + name_len + 1);
        out->overflowed |= key.overflowed || value.overflowed;
        if (!out->overflowed)
            json_put_member(out, buf_span(&key), buf_span(&value));
    }
    json_close_object(out);
}

static void describe(const struct job *start, bool with_variables, struct buf *out)
{
    buf_truncate(out, 0);
    json_open_object(out, NULL);
    json_put_span(out, "command", utf8_head(start->code, COMMAND_BYTES_KEPT));
    json_put_text(out, "cwd", start->process.cwd);
    if (start->process.login)
        json_put_bool(out, "login", true);
    if (with_variables)
        put_variables(out, start->env);
    json_close_object(out);
}

void process_table_fill(struct process_table *table, struct process_entry *entry,
                        const struct job *start, int64_t now_ms)
{
    clear(entry);
    *entry = (struct process_entry){
        .serial = ++table->last_serial,
        .name = must_strdup(start->process.name),
        .description.max = MAX_DESCRIPTION_BYTES,
        .started_ms = now_ms,
        .has_terminal = start->process.rows,
        .readers = must_alloc(PROCESS_READERS * sizeof *entry->readers),
    };
    if (start->process.reader)
        entry->readers[STARTING_READER] =
            (struct process_reader){.name = must_strdup(start->process.reader), .used_ms = now_ms};
    describe(start, start->env.count, &entry->description);
    if (entry->description.overflowed)
        describe(start, false, &entry->description);
}

/* It starts where another has stopped, since any other place may be inside a secret. */
static struct process_reader *add_reader(struct process_entry *entry, const char *name)
{
    struct process_reader *stalest = &entry->readers[STARTING_READER];
    for (struct process_reader *each = stalest; each < entry->readers + PROCESS_READERS; each++)
        if (each->used_ms < stalest->used_ms)
            stalest = each;
    free(stalest->name);
    *stalest = (struct process_reader){.name = must_strdup(name)};
    memcpy(stalest->read_to, entry->read_to, sizeof entry->read_to);
    return stalest;
}

struct process_reader *process_entry_reader(struct process_entry *entry,
                                            const struct process_step *step, int64_t now_ms)
{
    if (!step->reader)
        return &entry->readers[0];
    struct process_reader *reader = NULL;
    for (size_t i = 0; !reader && i < PROCESS_READERS; i++)
        if (entry->readers[i].name && strcmp(entry->readers[i].name, step->reader) == 0)
            reader = &entry->readers[i];
    if (!reader && step->attaches)
        reader = add_reader(entry, step->reader);
    if (reader)
        reader->used_ms = now_ms;
    return reader;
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
    for (size_t end = table->done_steps.len; end; end -= sizeof *done) {
        memcpy(done, table->done_steps.data + end - sizeof *done, sizeof *done);
        if (memcmp(done->digest, digest, sizeof digest) == 0)
            return true;
    }
    return false;
}
