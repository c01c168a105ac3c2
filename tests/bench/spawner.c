/* usage: spawner AT_ONCE GAP_MS <COMMANDS
 * Runs a command a line, whose words tabs separate, and prints "START_US END_US" for each. It
 * stops at the first that fails. This is the bare subprocess, timed from inside its container. */
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

enum { MAX_AT_ONCE = 1024, MAX_WORDS = 64, LINE_SIZE = 4096 };

struct child {
    pid_t pid;
    int64_t start_us;
};

static bool start(struct child *child, char *line, const posix_spawn_file_actions_t *streams)
{
    char *argv[MAX_WORDS + 1] = {0};
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = 0; i < MAX_WORDS && line; i++)
        argv[i] = strsep(&line, "\t");
    child->start_us = clock_us();
    int failure = posix_spawnp(&child->pid, argv[0], streams, NULL, argv, environ);
    if (failure)
        fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(failure));
    return !failure;
}

static bool reap(struct child *children, size_t *count)
{
    int status = 0;
    pid_t pid = wait(&status);
    int64_t end_us = clock_us();
    for (size_t i = 0; status == 0 && i < *count; i++) {
        if (children[i].pid != pid)
            continue;
        printf("%" PRId64 " %" PRId64 "\n", children[i].start_us, end_us);
        children[i] = children[--*count];
        return true;
    }
    fprintf(stderr, "a command failed, with the wait status %d\n", status);
    return false;
}

int main(int argc, char **argv)
{
    size_t at_once = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    if (at_once == 0 || at_once > MAX_AT_ONCE) {
        fputs("usage: spawner AT_ONCE GAP_MS <COMMANDS\n", stderr);
        return 2;
    }
    int64_t gap_ms = strtol(argv[2], NULL, 10);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    struct child children[MAX_AT_ONCE];
    size_t count = 0;
    bool ok = true;
    for (char line[LINE_SIZE]; ok && fgets(line, sizeof line, stdin);) {
        ok = count < at_once || reap(children, &count);
        if (gap_ms)
            clock_sleep_ms(gap_ms);
        ok = ok && start(&children[count++], line, &streams);
    }
    while (ok && count)
        ok = reap(children, &count);
    posix_spawn_file_actions_destroy(&streams);
    return !ok;
}
