/* The few things that every file needs: spans, allocation and scoped clean-up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* Borrowed bytes, which may hold NULs. `data` is NULL for "absent". */
struct span {
    const char *data;
    size_t len;
};

/* NULL gives the absent span. */
struct span span_of(const char *text);
bool span_is(struct span span, const char *text);
struct span span_without_bom(struct span text);
/* Takes `len` bytes, which `text` must have, off its front. */
static inline struct span span_take(struct span *text, size_t len)
{
    struct span front = {text->data, len};
    *text = (struct span){text->data + len, text->len - len};
    return front;
}
bool starts_with(const char *text, const char *prefix);
/* A letter, a digit or an underscore. */
bool is_word_character(char c);

/* Borrowed strings. */
struct strings {
    const char **items;
    size_t count;
};

bool strings_have(struct strings texts, const char *text);
/* For qsort, on an array of strings. */
int strings_compare_items(const void *left, const void *right);
/* Neither NULL nor empty. */
static inline bool is_set(const char *text)
{
    return text && *text;
}

/* These abort when memory runs out. Sizes are bounded before they get here, and the jobs of a
 * worker that dies go back to the queue, so no caller could do better. */
void *must_alloc(size_t size) __attribute__((returns_nonnull)); /* Zeroed. */
void *must_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((returns_nonnull));

/* Writes what fits, always with a NUL. Returns false if the text was cut. */
bool text_format(char *out, size_t size, const char *format, ...) PRINTF(3, 4);

/* Closes *fd unless it is -1, and sets it to -1. */
void fd_release(int *fd);
void memory_release(void *pointer_to_pointer);
#define AUTO_FD __attribute__((cleanup(fd_release)))
#define AUTO_FREE __attribute__((cleanup(memory_release)))

/* For a blocking descriptor. On failure errno says why. */
MUST_CHECK bool fd_write_all(int fd, struct span bytes);
