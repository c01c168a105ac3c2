#include "guest/init/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "guest/init/switch_user.h"
#include "guest/layout.h"

static bool open_ends(struct terminal *terminal)
{
    char path[64];
    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (terminal->master < 0 || unlockpt(terminal->master) != 0 ||
        ptsname_r(terminal->master, path, sizeof path) != 0)
        return false;
    terminal->slave = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return terminal->slave >= 0;
}

/* Or a backspace would take one byte of a character. */
static void expect_utf8(const struct terminal *terminal)
{
    struct termios settings;
    if (tcgetattr(terminal->slave, &settings) != 0)
        return;
    settings.c_iflag |= IUTF8;
    tcsetattr(terminal->slave, TCSANOW, &settings);
}

bool terminal_open(struct terminal *terminal, struct terminal_size size, struct error *err)
{
    /* A program can open its terminal by name only if its user owns that. */
    switch_user_for_files(JOB_USER);
    bool ok = open_ends(terminal) || error_set(err, ERR_SYSTEM, "cannot make a terminal: %m");
    switch_user_for_files(0);
    if (!ok)
        return false;
    expect_utf8(terminal);
    terminal_resize(terminal, size);
    return true;
}

void terminal_attach_self(const struct terminal *terminal)
{
    /* The kernel asks for a descriptor that can read, and no more. */
    ioctl(terminal->slave, TIOCSCTTY, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(terminal->slave, fd);
}

void terminal_resize(const struct terminal *terminal, struct terminal_size size)
{
    struct winsize window = {.ws_row = (unsigned short)size.rows,
                             .ws_col = (unsigned short)size.cols};
    ioctl(terminal->master, TIOCSWINSZ, &window);
}

void terminal_close(struct terminal *terminal)
{
    fd_release(&terminal->master);
    fd_release(&terminal->slave);
}
