#include "guest/init/volumes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest/frame.h"
#include "guest/layout.h"

static bool is_empty(const char *path)
{
    DIR *dir = opendir(path);
    int entries = 0;
    while (dir && entries <= 2 && readdir(dir))
        entries++;
    if (dir)
        closedir(dir);
    return entries == 2;
}

bool volumes_prepare(struct span fields, struct error *err)
{
    struct span rest = fields;
    /* A volume with content has the owner and mode that its operator chose. */
    for (const char *path = frame_field_next(&rest, FIELD_WRITABLE); path;
         path = frame_field_next(&rest, FIELD_WRITABLE))
        if (is_empty(path))
            chmod(path, 0777);
    for (const char *path = frame_field_next(&fields, FIELD_FILLED); path;
         path = frame_field_next(&fields, FIELD_FILLED)) {
        AUTO_FD int folder = open(path, O_PATH | O_CLOEXEC);
        if (faccessat(folder, COMPLETE_MARK, F_OK, 0) != 0)
            return error_set(err, ERR_CONFLICT, "the volume at %s has been removed", path);
    }
    return true;
}

bool volumes_mark_filled(struct span fields, struct error *err)
{
    for (const char *path = frame_field_next(&fields, FIELD_FILLED); path;
         path = frame_field_next(&fields, FIELD_FILLED)) {
        AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        AUTO_FD int mark = -1;
        if (folder >= 0 && syncfs(folder) == 0)
            mark = openat(folder, COMPLETE_MARK, O_RDONLY | O_CREAT | O_CLOEXEC, 0444);
        if (mark < 0)
            return error_set(err, ERR_SYSTEM, "cannot mark %s as complete: %m", path);
    }
    return true;
}
