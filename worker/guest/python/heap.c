/* Lays the fork server's heap out so that a fork of it is cheap. A job pays for each page that is
 * mapped, at the fork and at its exit, and far more for each that it writes to. All of this is
 * advice: where a step fails, jobs are merely slower. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "guest/python/python_api.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Since Linux 6.1. */
#endif

enum { PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20, PAGES = HUGE_PAGE_BYTES / PAGE_BYTES };
/* Python asks the same allocator for small pieces of its stack of frames. */
enum { MIN_ARENA_BYTES = 256 << 10 };
/* The kernel maps libraries downwards, and will not come this far. */
#define ROOM_FOR_LIBRARIES ((uintptr_t)16 << 30)

static PyObjectArenaAllocator plain_allocator;
static char *next_arena;

static void *allocate_arena(void *context, size_t size)
{
    if (size < MIN_ARENA_BYTES)
        return plain_allocator.alloc(context, size);
    void *arena =
        mmap(next_arena, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    next_arena += size;
    return arena == MAP_FAILED ? NULL : arena;
}

/* Left alone, Python's arenas lie between libraries, in runs too short for a huge page. */
void sandq_keep_arenas_together(void);
void sandq_keep_arenas_together(void)
{
    char *among_libraries = (char *)&plain_allocator;
    next_arena =
        among_libraries - (uintptr_t)among_libraries % HUGE_PAGE_BYTES - ROOM_FOR_LIBRARIES;
    PyObject_GetArenaAllocator(&plain_allocator);
    PyObjectArenaAllocator allocator = plain_allocator;
    allocator.alloc = allocate_arena;
    PyObject_SetArenaAllocator(&allocator);
}

/* A huge page would make the rest take memory too. */
static bool is_nearly_all_resident(char *start)
{
    unsigned char pages[PAGES] = {0};
    if (mincore(start, HUGE_PAGE_BYTES, pages) != 0)
        return false;
    size_t resident = 0;
    for (size_t i = 0; i < PAGES; i++)
        resident += pages[i] & 1;
    return resident >= PAGES - PAGES / 8;
}

/* A fork shares a huge page by one entry in place of 512. A write still copies only 4 KiB. */
void sandq_use_huge_pages(char *start, const char *end);
void sandq_use_huge_pages(char *start, const char *end)
{
    if (getpagesize() != PAGE_BYTES)
        return;
    start += -(uintptr_t)start % HUGE_PAGE_BYTES;
    for (; end - start >= HUGE_PAGE_BYTES; start += HUGE_PAGE_BYTES)
        if (is_nearly_all_resident(start))
            madvise(start, HUGE_PAGE_BYTES, MADV_COLLAPSE);
}

enum { SIZE_STEP = 16, MAX_OBJECT_BYTES = 512, MAX_CACHED_BYTES = 1024 };
/* A run this long fits in the smallest pool of any version of Python. */
enum { RUN_BYTES = 3000 };
/* The most that is wasted on an allocator whose blocks never come in runs. */
enum { MAX_FILLED_BYTES = 2 << 20 };

/* Takes blocks of each size, for good, until they come one after another. */
static void fill_holes(void *(*allocate)(size_t size), size_t max_size)
{
    size_t filled_bytes = 0;
    for (size_t size = SIZE_STEP; size <= max_size; size += SIZE_STEP) {
        uintptr_t last = 0;
        for (size_t run_bytes = 0; run_bytes < RUN_BYTES; filled_bytes += size) {
            uintptr_t block = filled_bytes < MAX_FILLED_BYTES ? (uintptr_t)allocate(size) : 0;
            if (!block)
                return;
            run_bytes = block - last <= size + SIZE_STEP ? run_bytes + size : 0;
            last = block;
        }
    }
}

/* Loading leaves free blocks all over the heap. A job would be given those first, and copy a page
 * for each. Call this last: from here on, arenas come from Python's own allocator again. */
void sandq_fill_holes(void);
void sandq_fill_holes(void)
{
    fill_holes(PyObject_Malloc, MAX_OBJECT_BYTES);
    fill_holes(malloc, MAX_CACHED_BYTES);
    if (plain_allocator.alloc)
        PyObject_SetArenaAllocator(&plain_allocator);
}
