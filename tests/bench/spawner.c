/* usage: spawner AT_ONCE GAP_MS <COMMANDS
 * Runs a command a line: the file for its stdin, then its words, with tabs between them. As each
 * ends it prints "NUMBER START_US END_US SIZE", and that many bytes of the command's stdout. It
 * stops at the first that fails. */
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

enum { MAX_AT_ONCE = 1024, MAX_WORDS = 128, LINE_SIZE = 8192 };

struct child {
    size_t number;
    pid_t pid;
    int output;
    int64_t start_us;
};

static bool start(struct child *child, size_t number, char *line)
{
    char *argv[MAX_WORDS + 1] = {0};
    line[strcspn(line, "\n")] = '\0';
    const char *input = strsep(&line, "\t");
    for (size_t i = 0; i < MAX_WORDS && line; i++)
        argv[i] = strsep(&line, "\t");
    if (!argv[0] || line) {
        fputs("a command has no words, or too many\n", stderr);
        return false;
    }
    /* Unlike a pipe, a file needs no reader while the clock runs. */
    *child = (struct child){.number = number, .output = memfd_create("stdout", MFD_CLOEXEC)};
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, input, O_RDONLY, 0);
    int failure = posix_spawn_file_actions_adddup2(&streams, child->output, STDOUT_FILENO);
    child->start_us = clock_us();
    if (!failure)
        failure = posix_spawnp(&child->pid, argv[0], &streams, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&streams);
    if (failure)
        fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(failure));
    return !failure;
}

static void report(const struct child *child, int64_t end_us)
{
    intmax_t size = lseek(child->output, 0, SEEK_END);
    printf("%zu %" PRId64 " %" PRId64 " %jd\n", child->number, child->start_us, end_us, size);
    char bytes[BUFSIZ];
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(child->output, bytes, sizeof bytes, at)) > 0; at += got)
        fwrite(bytes, 1, (size_t)got, stdout);
    close(child->output);
}

static bool reap(struct child *children, size_t *count)
{
    int status = 0;
    pid_t pid = wait(&status);
    int64_t end_us = clock_us();
    for (size_t i = 0; status == 0 && i < *count; i++) {
        if (children[i].pid != pid)
            continue;
        report(&children[i], end_us);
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
    struct child children[MAX_AT_ONCE];
    size_t count = 0;
    size_t number = 0;
    bool ok = true;
    for (char line[LINE_SIZE]; ok && fgets(line, sizeof line, stdin);) {
        ok = count < at_once || reap(children, &count);
        if (gap_ms)
            clock_sleep_ms(gap_ms);
        ok = ok && start(&children[count++], number++, line);
    }
    while (ok && count)
        ok = reap(children, &count);
    return !ok;
}
