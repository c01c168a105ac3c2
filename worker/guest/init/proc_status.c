#include "guest/init/proc_status.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/init/folders.h"

static pid_t take_number(char **text)
{
    return (pid_t)strtol(*text, text, 10);
}

bool proc_status_read(pid_t pid, struct proc_status *status)
{
    char text[192];
    text_format(text, sizeof text, "%d/stat", pid);
    AUTO_FD int fd = openat(folder_fd(FOLDER_PROC), text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(got, 0)] = '\0';
    /* The state follows the name, which may itself hold a parenthesis. */
    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < strlen(") R "))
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
