#include "guest/init/lineage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "guest/init/folders.h"

/* Far from any limit that someone would set. */
#define FIRST_MARK (UINT64_C(1) << 40)
#define LAST_MARK (2 * FIRST_MARK)

void lineage_mark_self(uint64_t serial)
{
    struct rlimit limit = {.rlim_cur = FIRST_MARK + serial, .rlim_max = FIRST_MARK + serial};
    setrlimit(RLIMIT_LOCKS, &limit);
}

uint64_t lineage_of(pid_t pid)
{
    static const char label[] = "Max file locks";
    char text[2048];
    text_format(text, sizeof text, "%d/limits", pid);
    AUTO_FD int fd = openat(folder_fd(FOLDER_PROC), text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(got, 0)] = '\0';
    const char *line = strstr(text, label);
    uint64_t mark = line ? strtoull(line + strlen(label), NULL, 10) : 0;
    return mark > FIRST_MARK && mark < LAST_MARK ? mark - FIRST_MARK : 0;
}
