#include "common/embedded.h"

#include <string.h>

struct span embedded_find(const char *folder, const char *name)
{
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        if (starts_with(file->name, folder) && strcmp(file->name + strlen(folder), name) == 0)
            return file->content;
    return (struct span){0};
}
