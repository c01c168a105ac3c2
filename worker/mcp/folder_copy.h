/* Copies a session's working folder into carried files, for a language that runs elsewhere. It does
 * no I/O: send each step that it gives, and hand it the result. */
#pragma once

#include "client/carried_files.h"
#include "mcp/step.h"

/* Start with the first three. */
struct folder_copy {
    const struct config *config;
    struct carried_files *files;
    uint64_t bytes_left; /* A file that would pass it is left out. */
    bool left_out;

    bool is_listed;
    struct file_view *wanted;
    size_t count, next;
    struct arena arena;
};

/* Returns false once the copy is done. */
MUST_CHECK bool folder_copy_next(struct folder_copy *copy, struct mcp_step *step);
/* Files that could not be read are left out. */
void folder_copy_take(struct folder_copy *copy, const struct result_view *result);
void folder_copy_free(struct folder_copy *copy);
#define AUTO_FOLDER_COPY __attribute__((cleanup(folder_copy_free)))
