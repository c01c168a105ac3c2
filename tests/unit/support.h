/* cmocka, and a seeded source of test data, so that a failure repeats. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "common/buf.h"
#include "common/json.h"
#include "config/config.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
/* A string literal, NULs and all. */
#define BYTES(literal) ((struct span){(literal), sizeof(literal) - 1})

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("\"%s\" is not in \"%s\"", (part), (text));                                   \
    } while (0)

static inline bool spans_equal(struct span left, struct span right)
{
    return left.len == right.len && (!left.len || memcmp(left.data, right.data, left.len) == 0);
}

static inline size_t random_below(size_t bound)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % bound;
}

static inline void add_random_bytes(struct buf *out, struct span alphabet, size_t count)
{
    while (count--)
        buf_add(out, &alphabet.data[random_below(alphabet.len)], 1);
}

/* Takes a non-empty piece, of a random size, off the front. */
static inline struct span take_random_piece(struct span *rest)
{
    struct span piece = {rest->data, 1 + random_below(rest->len)};
    *rest = (struct span){rest->data + piece.len, rest->len - piece.len};
    return piece;
}

static inline void add_repeated(struct buf *out, const char *text, size_t times)
{
    while (times--)
        buf_add_text(out, text);
}

/* Tests write JSON with ' for ". */
static inline const char *with_double_quotes(const char *text, struct arena *arena)
{
    char *copy = arena_copy(arena, span_of(text));
    for (char *at = copy; *at; at++)
        if (*at == '\'')
            *at = '"';
    return copy;
}

/* The same, checked. NULL gives the absent span. */
static inline struct span json_of(const char *text, struct arena *arena)
{
    struct span value = {0};
    struct error err = {0};
    if (text)
        assert_true(json_check(span_of(with_double_quotes(text, arena)), &value, &err));
    return value;
}

/* Loads `text` as the settings file. `flag` may be NULL. */
static inline bool load_config_text(struct config *config, struct span text,
                                    const struct config_override *flag, struct error *err)
{
    AUTO_FD int fd = memfd_create("settings", 0);
    char path[64];
    assert_true(fd_write_all(fd, text));
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    return config_load(config, path, flag, flag ? 1 : 0, err);
}
