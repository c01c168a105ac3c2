#include "sandbox/live_names.h"

#include <search.h>
#include <string.h>

#include "common/thread.h"

/* A search tree. */
static void *live_names;
static pthread_mutex_t live_names_mutex = PTHREAD_MUTEX_INITIALIZER;

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* A name that is a lock may be in the tree twice: for its holder, and for one who tries to take it.
 * Their addresses tell the two apart. */
static int compare_names_and_addresses(const void *left, const void *right)
{
    return compare_names(left, right)
               ?: ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

void live_names_add(const char *name)
{
    HOLD(&live_names_mutex);
    tsearch(name, &live_names, compare_names_and_addresses);
}

void live_names_remove(const char *name)
{
    HOLD(&live_names_mutex);
    tdelete(name, &live_names, compare_names_and_addresses);
}

bool live_names_have(const char *name)
{
    HOLD(&live_names_mutex);
    return tfind(name, &live_names, compare_names);
}
