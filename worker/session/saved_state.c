#include "session/saved_state.h"

#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"
#include "job/secret_mask.h"

enum { MAX_NAME_BYTES = 200, MAX_REASON_BYTES = 300, MAX_NAMES = 5000, MAX_WORK = 1000000 };
/* A result has to hold them. */
#define MAX_BYTES_OF_NAMES (64 * KIB)
/* Stands for those past the bounds. The kernels use it too. */
#define MORE_NAMES "..."

void variables_report_free(struct variables_report *report)
{
    arena_free(&report->arena);
    *report = (struct variables_report){0};
}

static const char *next_field(struct span *fields, enum report_tag tag)
{
    return frame_field_next(fields, (enum field_tag)tag);
}

const char *kernel_report_find(struct span fields, enum report_tag tag)
{
    return next_field(&fields, tag);
}

/* It is masked before it is cut, or the cut could hide a secret from the mask. */
static const char *clean(const char *text, size_t max_bytes, struct strings secrets,
                         struct arena *arena)
{
    AUTO_ARENA struct arena scratch = {0};
    struct span masked = mask_cut_text(secrets, span_of(text), &scratch);
    AUTO_BUF struct buf escaped = {.max = 4 * max_bytes};
    utf8_add_escaped(&escaped, utf8_head(masked, max_bytes));
    return arena_copy(arena, utf8_head(buf_span(&escaped), max_bytes));
}

bool kernel_report_check(struct span fields, struct strings secrets, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    if (kernel_report_find(fields, REPORT_DONE))
        return true;
    if (kernel_report_find(fields, REPORT_NO_MEMORY))
        return error_set(err, ERR_NO_MEMORY, "there is too little memory");
    const char *why = kernel_report_find(fields, REPORT_FAILURE);
    return error_set(err, ERR_INVALID, "%s",
                     why ? clean(why, MAX_REASON_BYTES, secrets, &arena)
                         : "the interpreter stopped in the middle");
}

static void sort_without_repeats(struct strings *names)
{
    qsort(names->items, names->count, sizeof *names->items, strings_compare_items);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (kept == 0 || strcmp(names->items[kept - 1], names->items[i]) != 0)
            names->items[kept++] = names->items[i];
    names->count = kept;
}

/* Returns whether all of them fitted. There is room for one more. */
static bool add_names(struct strings *names, struct span fields, enum report_tag tag,
                      const char *prefix, struct strings secrets, struct arena *arena)
{
    size_t room = names->count + MIN(fields.len / 2, MAX_NAMES) + 1;
    struct strings all = {.items = arena_alloc(arena, room * sizeof *all.items)};
    size_t bytes = 0;
    for (; all.count < names->count; all.count++) {
        all.items[all.count] = names->items[all.count];
        bytes += strlen(all.items[all.count]);
    }
    const char *name = next_field(&fields, tag);
    for (; name && all.count < MAX_NAMES && bytes < MAX_BYTES_OF_NAMES;
         name = next_field(&fields, tag)) {
        all.items[all.count] =
            arena_printf(arena, "%s%s", prefix, clean(name, MAX_NAME_BYTES, secrets, arena));
        bytes += strlen(all.items[all.count++]);
    }
    *names = all;
    return !name;
}

void kernel_report_add_names(struct span fields, const struct interpreter *interpreter,
                             struct strings secrets, struct variables_report *report)
{
    struct arena *arena = &report->arena;
    bool is_own = interpreter->id == OWN_INTERPRETER_ID;
    const char *prefix = is_own ? "" : arena_printf(arena, "%s: ", interpreter->name);
    if (!add_names(&report->not_kept, fields, REPORT_NOT_KEPT, prefix, secrets, arena))
        report->not_kept.items[report->not_kept.count++] = MORE_NAMES;
    sort_without_repeats(&report->not_kept);
    if (is_own)
        add_names(&report->modules, fields, REPORT_MODULE, "", secrets, arena);
    unsigned long work = strtoul(kernel_report_find(fields, REPORT_WORK) ?: "0", NULL, 10);
    report->inner_work += (uint32_t)MIN(work, MAX_WORK);
}
