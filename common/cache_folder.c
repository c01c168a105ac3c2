#include "common/cache_folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/buf.h"

bool cache_folder_find(const char *name, char path[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (is_set(cache))
        return text_format(path, PATH_MAX, "%s/sandq/%s", cache, name);
    return is_set(home) && text_format(path, PATH_MAX, "%s/.cache/sandq/%s", home, name);
}

void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
}
