/* Sends one job at a time to the queue, or through a pipeline in this process, and waits for its
 * result. Use from one thread at a time. */
#pragma once

#include "client/blob_client.h"
#include "job/input_router.h"
#include "job/result_view.h"

struct job_sender_options {
    const char *tenant, *user, *agent; /* Each may be NULL. */
    bool local;
    bool could_be_local; /* The command has --local, so an error may suggest it. */
    /* A job's large inputs go as blobs, so it may be larger than a message. */
    bool uploads_inputs;
    void (*on_upload)(const struct upload_progress *progress); /* May be NULL. */
    /* The job under way is cancelled when this becomes readable. The caller empties it. */
    int cancel_fd;
    struct input_router *input_router; /* For a live job that is local. May be NULL. */
    /* The broker is back, and any output that was sent meanwhile is lost. May be NULL. */
    void (*on_reconnect)(void *context);
    void *context;
};

/* One `output` message, borrowed for the call. */
struct output_piece {
    int64_t seq;
    int stream;       /* STREAM_STDOUT or STREAM_STDERR */
    struct span text; /* Absent in a live job's event. */
    struct span json; /* The whole message. */
};
/* `message` must have passed json_check. */
struct output_piece output_piece_decode(struct span message, struct arena *arena);

/* `on_piece` may block, and may be called on another thread, but only during job_sender_send. */
struct output_listener {
    void (*on_piece)(void *context, const struct output_piece *piece);
    void *context;
};

/* A result and its view. Start with {0}. */
struct received_result {
    struct result_view view; /* If no result came it is all zeros, so look at `json` first. */
    struct buf text;
    struct arena arena;
};
void received_result_free(struct received_result *result);
#define AUTO_RECEIVED_RESULT __attribute__((cleanup(received_result_free)))

struct job_sender;

/* Borrows the settings and the options' strings. Connects to nothing until the first job. */
struct job_sender *job_sender_create(const struct config *config,
                                     const struct job_sender_options *options);
/* The sessions of a local sender end with it. */
void job_sender_release(struct job_sender **sender);
#define AUTO_JOB_SENDER __attribute__((cleanup(job_sender_release)))

/* For the same tenant and store as its jobs. It lasts as long as the sender. */
struct blob_client *job_sender_blobs(const struct job_sender *sender);

/* Returns an open JSON object that says who asks, for the caller to add fields to and free.
 * NULL for `id` makes a new one. */
struct buf job_sender_begin(const struct job_sender *sender, const char *id);

/* Adds the members of a checked object to a job that is still open. */
void job_add_fields(struct buf *job, struct span fields);

/* Closes the object, sends it, and replaces `result`. `listener` may be NULL; otherwise the job is
 * streamed to it. A cancelled job has its result too, unless that is slow to come: ERR_CONFLICT. */
MUST_CHECK bool job_sender_send(struct job_sender *sender, struct buf *job,
                                const struct output_listener *listener,
                                struct received_result *result, struct error *err);

/* Cancels a job that another process sent, and does not wait. Only after a job has come back
 * through the queue. */
MUST_CHECK bool job_sender_cancel_earlier(struct job_sender *sender, const char *id,
                                          struct error *err);

/* The lines of session_notes.h that results have brought. Empty it once the user has them. */
struct buf *job_sender_session_notes(struct job_sender *sender);

/* Whether the latest job_sender_send failed after its job had gone out, so that it may have run. */
bool job_sender_left_job_unanswered(const struct job_sender *sender);

/* For a client that is ending. Some seconds from now it stops waiting for workers: sending then
 * fails with ERR_UNAVAILABLE, and the job stays queued. */
void job_sender_prepare_to_exit(struct job_sender *sender);

enum { JOB_SENDER_KEEP_ALIVE_MS = 1000 };
/* Call about that often between jobs, so that the broker keeps the connection. */
void job_sender_keep_alive(struct job_sender *sender);
/* Keeps the connection alive until `fd` or the options' `cancel_fd` is readable. */
void job_sender_idle_until_readable(struct job_sender *sender, int fd);
