#include "common/base.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct span span_of(const char *text)
{
    return (struct span){text, text ? strlen(text) : 0};
}

bool span_is(struct span span, const char *text)
{
    return span.data && span.len == strlen(text) && memcmp(span.data, text, span.len) == 0;
}

struct span span_without_bom(struct span text)
{
    if (text.len >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0)
        return (struct span){text.data + 3, text.len - 3};
    return text;
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("sandq: out of memory\n", stderr);
        abort();
    }
    return memory;
}

bool strings_have(struct strings texts, const char *text)
{
    for (size_t i = 0; i < texts.count; i++)
        if (strcmp(texts.items[i], text) == 0)
            return true;
    return false;
}

void *must_alloc(size_t size)
{
    return or_abort(calloc(1, size ? size : 1));
}

void *must_realloc(void *memory, size_t size)
{
    return or_abort(realloc(memory, size ? size : 1));
}

char *must_strdup(const char *text)
{
    return or_abort(strdup(text));
}

bool text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(out, size, format, args);
    va_end(args);
    return len >= 0 && (size_t)len < size;
}

void fd_release(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void memory_release(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

bool fd_write_all(int fd, struct span bytes)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t wrote = write(fd, bytes.data + done, bytes.len - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        if (wrote > 0)
            done += (size_t)wrote;
    }
    return true;
}

int strings_compare_items(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}
