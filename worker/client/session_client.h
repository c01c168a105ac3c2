/* Opens and closes a session, and reads and writes its files, by sending jobs. */
#pragma once

#include "client/job_sender.h"

struct session_client {
    struct job_sender *sender;
    const char *name;
};

/* As job_sender_begin, for an operation such as "session.list", or NULL for a turn. */
struct buf session_client_begin(const struct session_client *session, const char *op,
                                const char *id);
/* For a file step, whose names must be put by the next function. They may then hold any bytes, and
 * come back percent-encoded. `member` is NULL in an array. */
struct buf session_client_begin_files(const struct session_client *session, const char *op);
void session_client_put_name(struct buf *job, const char *member, const char *name);
/* Whether a result says that its session is not there. */
bool session_client_is_gone(const struct result_view *result);

/* As job_sender_send, but any status other than `ok` is a failure, with the result's message:
 * ERR_NOT_FOUND if the session is gone, and ERR_INVALID if it refused a file. So are the functions
 * below. */
MUST_CHECK bool session_client_call(const struct session_client *session, struct buf *job,
                                    struct received_result *result, struct error *err);

/* `settings` is a checked object of further fields. */
MUST_CHECK bool session_client_open(const struct session_client *session, const char *language,
                                    struct span settings, struct error *err);
MUST_CHECK bool session_client_close(const struct session_client *session, struct error *err);

/* How much of a file one message can safely carry. */
size_t session_client_piece_bytes(const struct config *config);

struct file_piece {
    const char *path;
    uint64_t offset; /* To write at 0 replaces the file. */
    size_t length;   /* The most to read. */
    bool executable;
};
MUST_CHECK bool session_client_write(const struct session_client *session,
                                     const struct file_piece *piece, struct span content,
                                     struct error *err);
/* Replaces `content`, and sets `size` to the whole file's. */
MUST_CHECK bool session_client_read(const struct session_client *session,
                                    const struct file_piece *piece, struct buf *content,
                                    uint64_t *size, struct error *err);
