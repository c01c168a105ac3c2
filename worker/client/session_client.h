/* A session, as its client sees it. */
#pragma once

#include "client/job_sender.h"

struct remote {
    struct courier *courier;
    const char *name;
};

/* As courier_begin, for an operation such as "session.list", or NULL for a turn. */
struct buf remote_begin(const struct remote *remote, const char *op, const char *id);
/* Whether a result says that its session is not there. */
bool remote_is_gone(struct span result);

/* As courier_send, but any status other than `ok` is a failure, with the result's message:
 * ERR_NOT_FOUND if the session is gone. So are the functions below. */
MUST_CHECK bool remote_ask(const struct remote *remote, struct buf *job, struct buf *result,
                           struct error *err);

/* `settings` is a checked object of further fields. */
MUST_CHECK bool remote_open(const struct remote *remote, const char *language, struct span settings,
                            struct error *err);
MUST_CHECK bool remote_close(const struct remote *remote, struct error *err);

/* How much of a file one message can safely carry. */
size_t remote_piece_bytes(const struct config *config);

struct file_piece {
    const char *path;
    uint64_t offset; /* To write at 0 replaces the file. */
    size_t length;   /* The most to read. */
    bool executable;
};
MUST_CHECK bool remote_write(const struct remote *remote, const struct file_piece *piece,
                             struct span content, struct error *err);
/* Replaces `content`, and sets `size` to the whole file's. */
MUST_CHECK bool remote_read(const struct remote *remote, const struct file_piece *piece,
                            struct buf *content, uint64_t *size, struct error *err);

/* Adds the members of a checked object to a job that is still open. */
void job_add_fields(struct buf *job, struct span fields);
