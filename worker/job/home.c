#include "job/home.h"

#include <string.h>

#include "common/glob.h"
#include "guest/layout.h"
#include "job/path.h"

bool home_check(const char *path, struct error *err)
{
    const char *name = starts_with(path, HOME_PARENT) ? path + strlen(HOME_PARENT) : "";
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    if (len == 0 || len > MAX_HOME_NAME || name[len])
        return error_set(err, ERR_INVALID,
                         "must be " HOME_PARENT
                         " and a name of up to %d small letters, digits, _ and -, such as "
                         "\"/home/user\"",
                         MAX_HOME_NAME);
    if (strcmp(path, HOME_FOLDER) == 0)
        return error_set(err, ERR_INVALID,
                         "every sandbox has " HOME_FOLDER " already; choose another name");
    return true;
}

/* "~" has become HOME_FOLDER by now. */
static const char *relative_to_home(const char *path, const char *home)
{
    const char *folder = path_is_within(path, HOME_FOLDER) ? HOME_FOLDER : home;
    if (!path_is_within(path, folder))
        return path;
    return path[strlen(folder)] ? path + strlen(folder) + 1 : ".";
}

void home_apply(struct job *step, const char *home)
{
    if (!is_set(home))
        return;
    step->home = arena_copy(&step->arena, span_of(home));
    for (size_t i = 0; i < step->file_count; i++)
        step->files[i].path = relative_to_home(step->files[i].path, home);
    for (size_t i = 0; i < step->paths.count; i++)
        step->paths.items[i] = relative_to_home(step->paths.items[i], home);
    if (step->op == OP_LIST)
        step->paths.items[1] =
            path_in_listing(relative_to_home(step->after, home), step->paths.items[0]);
    const char *cwd = step->process.cwd;
    if (cwd && path_is_within(cwd, WORK_FOLDER))
        step->process.cwd = arena_printf(&step->arena, "%s%s", home, cwd + strlen(WORK_FOLDER));
}
