#include "session/checkpoint_history.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void history_free(struct checkpoint_history *history)
{
    buf_free(&history->request);
    buf_free(&history->ancestors);
    buf_free(&history->known);
    buf_free(&history->uploads);
}

void history_note_run(struct checkpoint_history *history, int64_t run)
{
    int64_t last = history->last_run;
    while (last < run && !atomic_compare_exchange_weak(&history->last_run, &last, run))
        continue;
}

static struct known_chunk *list_of(const struct checkpoint_history *history, size_t *count)
{
    *count = history->known.len / sizeof(struct known_chunk);
    return (struct known_chunk *)(void *)history->known.data;
}

const struct manifest_chunk *history_find(const struct checkpoint_history *history,
                                          struct digest key)
{
    size_t count = 0;
    const struct known_chunk *list = list_of(history, &count);
    const struct known_chunk *found =
        count ? bsearch(&key, list, count, sizeof *list, digest_compare) : NULL;
    return found ? &found->chunk : NULL;
}

void history_learn(struct checkpoint_history *history, struct span more)
{
    struct buf *known = &history->known;
    known->max = MAX_KNOWN_KEYS * sizeof(struct known_chunk);
    if (more.len > known->max - known->len)
        buf_truncate(known, 0);
    if (more.len == 0 || !buf_add_span(known, more))
        return;
    size_t count = 0;
    struct known_chunk *list = list_of(history, &count);
    qsort(list, count, sizeof *list, digest_compare);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (digest_compare(&list[kept - 1], &list[i]) != 0)
            list[kept++] = list[i];
    buf_truncate(known, kept * sizeof *list);
    buf_shrink(known);
}

void history_learn_manifest(struct checkpoint_history *history, const struct manifest *manifest)
{
    AUTO_BUF struct buf more = {.max = manifest->count * sizeof(struct known_chunk)};
    for (size_t i = 0; i < manifest->count; i++) {
        struct known_chunk known = {.key = manifest->chunks[i].digest,
                                    .chunk = manifest->chunks[i]};
        buf_add(&more, &known, sizeof known);
    }
    history_learn(history, buf_span(&more));
}

static int compare_hashes(const void *left, const void *right)
{
    return memcmp(left, right, SHA256_SIZE);
}

void history_forget(struct checkpoint_history *history, struct span hashes)
{
    size_t count = 0;
    struct known_chunk *list = list_of(history, &count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!bsearch(list[i].chunk.hash, hashes.data, hashes.len / SHA256_SIZE, SHA256_SIZE,
                     compare_hashes))
            list[kept++] = list[i];
    buf_truncate(&history->known, kept * sizeof *list);
}
