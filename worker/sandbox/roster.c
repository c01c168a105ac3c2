#include "sandbox/roster.h"

#include <search.h>
#include <string.h>

#include "common/thread.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *names;

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

void roster_add(const char *name)
{
    HOLD(&mutex);
    tsearch(name, &names, compare_names);
}

void roster_remove(const char *name)
{
    HOLD(&mutex);
    tdelete(name, &names, compare_names);
}

bool roster_has(const char *name)
{
    HOLD(&mutex);
    return tfind(name, &names, compare_names);
}
