/* Tells when a file's status vouches for its content, so that the file need not be read again.
 *
 * A write changes a file's times, but not within the clock's tick, and not through a mapping.
 * Making a mapping does change the time of access, where the folder is mounted with `strictatime`.
 * So what remains is the files that were touched just now, and those that are still mapped. */
#pragma once

#include <sys/stat.h>

#include "common/buf.h"
#include "guest/init/proc.h"

/* All that changes with a file. It has no padding, so it can be compared as bytes. */
struct file_stamp {
    uint64_t device, inode, links;
    int64_t size, changed_ns, accessed_ns;
};

struct file_stamp file_stamp_of(const struct stat *status);

struct stamp_survey {
    int64_t began_ns;
    struct proc_list processes; /* Those that are left to look at. */
    struct buf mapped_inodes;
    bool has_gaps; /* A file may have been mapped without its knowing. */
};

/* Call these two as the job's user. The second looks at one process, and is false at the end. */
struct stamp_survey stamp_survey_begin(void);
bool stamp_survey_continue(struct stamp_survey *survey);
void stamp_survey_free(struct stamp_survey *survey);

/* Whether the file could change, while it is read or later, and keep this stamp. */
bool stamp_may_hide_change(const struct stamp_survey *survey, const struct file_stamp *stamp);
/* Whether the content is sure to be the same whenever this stamp is seen again. */
bool stamp_vouches(const struct stamp_survey *survey, const struct file_stamp *stamp);
