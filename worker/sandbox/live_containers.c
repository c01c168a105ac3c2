#include "sandbox/live_containers.h"

#include <search.h>
#include <string.h>

#include "common/thread.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *names;

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* A name that is a lock may be here twice: for its holder, and for one who tries to take it. */
static int compare_entries(const void *left, const void *right)
{
    return compare_names(left, right)
               ?: ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

void live_containers_add(const char *name)
{
    HOLD(&mutex);
    tsearch(name, &names, compare_entries);
}

void live_containers_remove(const char *name)
{
    HOLD(&mutex);
    tdelete(name, &names, compare_entries);
}

bool live_containers_has(const char *name)
{
    HOLD(&mutex);
    return tfind(name, &names, compare_names);
}
