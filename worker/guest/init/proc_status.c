#include "guest/init/proc_status.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/init/folders.h"

enum { STAT_BYTES = 320 };

static pid_t take_number(char **text)
{
    return (pid_t)strtol(*text, text, 10);
}

/* Replaces the path in `text` with the file. Returns where the process's name ends, or NULL. */
static char *read_stat(char text[static STAT_BYTES])
{
    AUTO_FD int fd = openat(folder_fd(FOLDER_PROC), text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, STAT_BYTES - 1);
    text[MAX(got, 0)] = '\0';
    /* The state follows the name, which may itself hold a parenthesis. */
    char *rest = strrchr(text, ')');
    return rest && strlen(rest) >= strlen(") R ") ? rest : NULL;
}

bool proc_status_read(pid_t pid, struct proc_status *status)
{
    char text[STAT_BYTES];
    text_format(text, sizeof text, "%d/stat", pid);
    char *rest = read_stat(text);
    if (!rest)
        return false;
    char state = rest[strlen(") ")];
    rest += strlen(") R");
    *status = (struct proc_status){
        .pid = pid, .is_stopped = strchr("Tt", state), .is_dead = strchr("ZX", state)};
    status->parent = take_number(&rest);
    status->group = take_number(&rest);
    status->session = take_number(&rest);
    take_number(&rest); /* The terminal's device. */
    status->foreground_group = take_number(&rest);
    return true;
}

int64_t proc_status_cpu_us(pid_t pid)
{
    enum { NUMBERS_BEFORE_TIMES = 10, TIMES = 4 };
    char text[STAT_BYTES];
    text_format(text, sizeof text, "%d/task/%d/stat", pid, pid);
    char *rest = read_stat(text);
    if (!rest)
        return 0;
    rest += strlen(") R");
    for (int i = 0; i < NUMBERS_BEFORE_TIMES; i++)
        take_number(&rest);
    int64_t ticks = 0;
    for (int i = 0; i < TIMES; i++)
        ticks += strtoll(rest, &rest, 10);
    return ticks * 1000000 / sysconf(_SC_CLK_TCK);
}
