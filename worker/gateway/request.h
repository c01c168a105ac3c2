/* One HTTP request, and the ways to answer it: at once, later, or as a stream of events. */
#pragma once

#include "common/buf.h"
#include "gateway/gateway.h"

struct request {
    struct gateway *gateway;
    struct MHD_Connection *connection;
    struct peer *peer;
    const struct route *route; /* NULL if there is none. */
    const char *id;            /* From the path, if the route has one there. */
    const char *tenant;        /* Lasts as long as the settings. NULL on an open route. */
    struct buf body;
    struct buf route_state;      /* What the route will need in order to word the result. */
    struct pending_job *pending; /* While it waits for a job. */
    bool in_session;             /* Its job is well formed, and is a session's step. */
    int64_t began_us;
    int64_t pad_at_ms; /* When it is next to be padded, while it waits; 0 for never. */

    unsigned status; /* 0 until it has an answer. */
    struct MHD_Response *response;
    struct buf events; /* Or a padded answer. From `events_sent` on, it is yet to be sent. */
    size_t events_sent, answer_bytes, charged_bytes;
    bool handled, suspended, dropped, streaming, padded, stream_ended;
};

struct request *request_create(struct gateway *gateway, struct MHD_Connection *connection,
                               struct peer *peer);
void request_free(struct request *request);

/* NULL if absent. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* Brings the gateway's count of buffered bytes up to date with this request's buffers. */
void request_recount(struct request *request);

/* Sets it aside until it is answered or dropped. Only within a call from the library. */
void request_suspend(struct request *request);
/* Ends it without an answer. */
void request_drop(struct request *request);

/* Each answers the request. The first two take the body over. */
void request_answer(struct request *request, unsigned status, const char *type, struct buf body);
void request_answer_json(struct request *request, unsigned status, struct buf body);
/* As request_answer_json, unless the route has errors of its own. */
void request_answer_error(struct request *request, unsigned status, struct buf body);
/* {"id","error":{"code","message"}}, with no id if that is NULL. In a stream, the last event. */
void request_fail(struct request *request, const char *id, unsigned status, const char *code,
                  const char *format, ...) PRINTF(5, 6);
/* 400, or 413 for ERR_TOO_LARGE. */
void request_refuse(struct request *request, const struct error *err);

/* Sends a space, which keeps a client from timing out. The first begins the answer, as 200 and
 * JSON, so any status that is given afterwards is lost. */
void request_pad(struct request *request);

/* These add to an answer that was given in the same turn of the loop. */
void request_add_header(struct request *request, const char *name, const char *value);
void request_add_location(struct request *request, const char *id);

/* Answers with server-sent events. */
void request_begin_events(struct request *request);
/* `json` must have passed json_check. Dropped if the client is far behind. */
void request_send_event(struct request *request, const char *name, struct span json);
/* Keeps proxies from closing a quiet stream. */
void request_send_comment(struct request *request);
/* The last event, which is never dropped. */
void request_end_events(struct request *request, const char *name, struct span json);
