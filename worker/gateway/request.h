/* One HTTP request, and the ways to answer it: at once, later, in pieces, or as a stream of events.
 */
#pragma once

#include "common/buf.h"
#include "config/config.h"
#include "gateway/connections.h"
#include "gateway/protocol.h"
#include "gateway/state.h"

struct request {
    const struct config *config;
    struct gateway_state *state;
    const struct gateway_services *services; /* For its route. */
    struct MHD_Connection *mhd_connection;
    struct connection *connection;
    int64_t began_us;

    /* Set by request_checks. */
    const struct protocol *protocol;
    const struct route *route;   /* NULL if there is none. */
    const char *path_id;         /* What {id} in the route's path stands for. */
    const char *second_path_id;  /* NULL unless the path has two. */
    const char *tenant;          /* Lasts as long as the settings. NULL on an open route. */
    const struct known_key *key; /* NULL if it came without one. */
    bool is_head;
    struct buf body;
    struct arena arena; /* For small things that last as long as it does. */
    void *looked_up;    /* What the protocol's look_up found, in the arena. */
    bool is_looking_up;

    /* Is given each piece of an upload, and then an empty one. If it returns false the request is
     * suspended, and a piece that was not empty comes again. */
    bool (*take_body)(struct request *request, struct span piece);
    bool takes_body_at_once; /* Otherwise the route first resumes the request. */
    bool body_is_held;       /* The route is still deciding whether to take it. */

    /* A route may set these before it submits a job. */
    bool stores_job;      /* Its queued row is written first, and holds the job. */
    bool calls_back;      /* With that: the job goes on without its client, and gets a callback. */
    int64_t max_stored;   /* With that: it is refused if its tenant has this many waiting. */
    int64_t job_delay_ms; /* Its next job is sent only after that long. */
    void *route_context;  /* The route's own. May be NULL. */
    void (*free_route_context)(void *context); /* May be NULL. */
    struct buf route_state;                    /* What it will need in order to write its answer. */
    size_t route_bytes;                        /* What its context holds, for request_recount. */
    int64_t pad_at_ms; /* When request_keep_alive is next to pad the answer; 0 for never. */
    struct blob_transfers *blob_transfers; /* If its answer may hold blobs. */

    struct pending_job *pending_job;     /* While it waits for one. */
    struct database_call *database_call; /* While it waits for one. */
    struct blob_transfer *transfer;      /* May be NULL. */
    struct websocket *websocket;         /* May be NULL. */
    /* In place of the protocol's, once it is a WebSocket. Until then NULL. */
    void (*answer_error)(struct request *request, const struct http_error *error);

    unsigned status; /* 0 until it has an answer. */
    struct MHD_Response *response;
    bool handled, suspended, dropped;
    size_t answer_bytes, counted_bytes;

    /* An answer that is sent in pieces is a stream, padded, or made as it is read. */
    void (*ask_for_piece)(struct request *request);
    void (*on_sent)(struct request *request);
    bool is_streaming, padded, stream_ended;
    const char *stream_type;
    struct span keep_alive;                         /* Of a stream. */
    void (*on_keep_alive)(struct request *request); /* May be NULL. Sends more with each. */
    struct buf stream; /* From `stream_sent` on, it is yet to be sent. */
    size_t stream_sent;
    int64_t kept_alive_ms;
};

struct request *request_create(const struct config *config, struct gateway_state *state,
                               struct MHD_Connection *mhd_connection,
                               struct connection *connection);
void request_free(struct request *request);

/* NULL if absent. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);
bool request_has_header_starting(const struct request *request, const char *prefix);
bool request_is_chunked(const struct request *request);
/* The length that it announces for its body. 0 if that is chunked. */
size_t request_declared_length(const struct request *request);
/* The most that its tenant may ask for. */
struct limits request_ceilings(const struct request *request);

/* Brings the gateway's count of buffered bytes up to date with this request's buffers. */
void request_recount(struct request *request);

/* Sets it aside until it is answered or dropped. Only within a call from the library. */
void request_suspend(struct request *request);
/* Lets a request that was set aside go on. */
void request_resume(struct request *request);
/* Ends it without an answer. */
void request_drop(struct request *request);

/* Each answers the request, and takes the body over. */
void request_answer(struct request *request, unsigned status, const char *type, struct buf body);
void request_answer_json(struct request *request, unsigned status, struct buf body);
/* Each has the request's protocol answer with an error. `job_id` may be NULL. */
void request_answer_error(struct request *request, struct http_error error);
void request_fail(struct request *request, const char *job_id, unsigned status, const char *code,
                  const char *format, ...) PRINTF(5, 6);
/* Adds to an answer that was given in the same turn of the loop. */
void request_add_header(struct request *request, const char *name, const char *value);

/* Answers 200 with that many bytes. Whenever the client has taken the last piece, the request is
 * suspended and `ask_for_piece` is called. The client has gateway.transfer_timeout_s for each. */
void request_answer_in_pieces(struct request *request, const char *type, uint64_t size,
                              void (*ask_for_piece)(struct request *request));
/* Takes the piece over. */
void request_send_piece(struct request *request, struct buf piece, bool is_last);

/* Answers 200 with a stream of any length. `keep_alive` is a constant that means nothing to the
 * client, and is sent now and then while the request has a pending job. */
void request_begin_stream(struct request *request, const char *type, struct span keep_alive);
/* The same, but the answer begins only with the first bytes or keep-alive. Until then its `status`
 * is 0, and it may be given any other answer. */
void request_plan_stream(struct request *request, const char *type, struct span keep_alive);
/* Nothing is left out: a client that falls too far behind is disconnected. */
void request_send_bytes(struct request *request, struct span bytes);
/* Calls back once the client has taken all of the stream so far, unless the client leaves. */
void request_await_sent(struct request *request, void (*on_sent)(struct request *request));
void request_end_stream(struct request *request);

/* A stream of server-sent events. */
void request_begin_events(struct request *request);
/* `json` must have passed json_check. Dropped if the client is far behind. */
void request_send_event(struct request *request, const char *name, struct span json);
/* The last event, which is never dropped. */
void request_end_events(struct request *request, const char *name, struct span json);

/* Keeps the client of a waiting request, and any proxy, from timing out. When one is due, it sends
 * a stream's `keep_alive`, or pads the answer with a space. The first space begins the answer, as
 * 200 and JSON, so any status that is given afterwards is lost. */
void request_keep_alive(struct request *request, int64_t now_ms);
bool request_is_due_for_padding(const struct request *request, int64_t now_ms);
