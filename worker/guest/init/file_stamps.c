#include "guest/init/file_stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "guest/init/folders.h"

static int64_t nanoseconds(struct timespec time)
{
    /* A program may set any time of access, so this may wrap. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct file_stamp file_stamp_of(const struct stat *status)
{
    return (struct file_stamp){.device = status->st_dev,
                               .inode = status->st_ino,
                               .links = status->st_nlink,
                               .size = status->st_size,
                               .changed_ns = nanoseconds(status->st_ctim),
                               .accessed_ns = nanoseconds(status->st_atim)};
}

/* Without `strictatime`, a time of access that lies in the future stays as it is. */
static bool mappings_leave_a_trace(void)
{
    enum { AHEAD_S = 3600 };
    struct timespec times[2] = {{.tv_sec = time(NULL) + AHEAD_S}, {.tv_nsec = UTIME_OMIT}};
    AUTO_FD int fd = openat(folder_fd(FOLDER_TMP), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || futimens(fd, times) != 0)
        return false;
    void *mapping = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    struct stat status;
    return mapping != MAP_FAILED && munmap(mapping, 1) == 0 && fstat(fd, &status) == 0 &&
           status.st_atim.tv_sec < times[0].tv_sec;
}

struct stamp_survey stamp_survey_begin(void)
{
    static bool sees_mappings;
    sees_mappings = sees_mappings || mappings_leave_a_trace();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct proc_list processes = proc_list_processes();
    return (struct stamp_survey){.began_ns = nanoseconds(now),
                                 .processes = processes,
                                 .mapped_inodes.max = 64 * KIB,
                                 .has_gaps = !sees_mappings || !processes.folder};
}

/* A line has the addresses, the permissions, an offset, a device, the inode and a path. A shared
 * mapping that is not writable can be made so. */
static void add_mapping(struct stamp_survey *survey, const char *line)
{
    const char *field = strchr(line, ' ');
    if (!field || strlen(field) < sizeof " rw-s" || field[4] != 's')
        return;
    for (int i = 0; i < 3 && field; i++)
        field = strchr(field + 1, ' ');
    uint64_t inode = field ? strtoull(field, NULL, 10) : 0;
    if (!buf_add(&survey->mapped_inodes, &inode, sizeof inode))
        survey->has_gaps = true;
}

static void add_mappings(struct stamp_survey *survey, pid_t pid)
{
    char path[32];
    text_format(path, sizeof path, "%d/maps", pid);
    int fd = openat(folder_fd(FOLDER_PROC), path, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps) {
        survey->has_gaps |= errno != ENOENT && errno != ESRCH;
        fd_release(&fd);
        return;
    }
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    while (getline(&line, &size, maps) > 0)
        add_mapping(survey, line);
    fclose(maps);
}

static int compare_inodes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint64_t));
}

bool stamp_survey_continue(struct stamp_survey *survey)
{
    if (proc_list_next(&survey->processes)) {
        add_mappings(survey, survey->processes.id);
        return true;
    }
    struct buf *inodes = &survey->mapped_inodes;
    if (inodes->len)
        qsort(inodes->data, inodes->len / sizeof(uint64_t), sizeof(uint64_t), compare_inodes);
    return false;
}

void stamp_survey_free(struct stamp_survey *survey)
{
    proc_list_close(&survey->processes);
    buf_free(&survey->mapped_inodes);
}

bool stamp_may_hide_change(const struct stamp_survey *survey, const struct file_stamp *stamp)
{
    const struct buf *inodes = &survey->mapped_inodes;
    return MAX(stamp->changed_ns, stamp->accessed_ns) >= survey->began_ns ||
           bsearch(&stamp->inode, buf_text(inodes), inodes->len / sizeof(uint64_t),
                   sizeof(uint64_t), compare_inodes);
}

bool stamp_vouches(const struct stamp_survey *survey, const struct file_stamp *stamp)
{
    return !survey->has_gaps && !stamp_may_hide_change(survey, stamp);
}
