/* One request to /mcp, from its message to its answer. It is the request's route_context. */
#pragma once

#include "db/mcp_sessions.h"
#include "gateway/pending_jobs.h"
#include "mcp/call.h"
#include "mcp/folder_copy.h"

#define MCP_SESSION_HEADER "Mcp-Session-Id"

/* A session's id, or a sandbox's handle: whoever has it and a key of the tenant has the sandbox. */
enum { MCP_SECRET_SIZE = 48 };

struct mcp_exchange;
typedef void mcp_step_handler(struct mcp_exchange *exchange, const struct result_view *result);

/* Its messages are served one at a time, and their responses are sent together. */
struct mcp_batch {
    struct mcp_line rest;
    struct buf responses;                              /* An open array. */
    void (*serve_next)(struct mcp_exchange *exchange); /* NULL unless a batch is being served. */
};

struct mcp_exchange {
    struct request *request;
    struct mcp_message message;
    struct mcp_offer offer;
    char secret[MCP_SECRET_SIZE];
    struct mcp_session session; /* Where the revision has none, only its sandbox. */
    struct mcp_batch batch;

    /* For a call of a tool. */
    struct mcp_call call;
    mcp_step_handler *on_result; /* For the step that is under way. */
    char job_id[UUID_SIZE]; /* For the step that may wait, if a notification can cancel that. */
    bool is_calling;        /* From then on, a failure is the tool's, for the model to read. */
    bool has_untold_handle; /* It has opened a sandbox, and has yet to say so. */
    bool is_cancelled_by_client;
    bool workers_were_full; /* They refused its first open. */
    bool had_sandbox;       /* Its handle was once good. */
    int64_t progress_count;
    struct buf notes;
    /* For code that runs outside the sandbox. */
    struct carried_files files;
    struct folder_copy copy;
    struct mcp_step step;
};

struct mcp_exchange *mcp_exchange_create(struct request *request);
/* Forgets the call of the message before it. */
void mcp_exchange_begin_message(struct mcp_exchange *exchange, struct mcp_message message);
bool mcp_exchange_is_stateless(const struct mcp_exchange *exchange);

/* Both name the sandbox, by a hash of the secret. */
void mcp_exchange_make_secret(struct mcp_exchange *exchange);
void mcp_exchange_use_secret(struct mcp_exchange *exchange, const char *secret);

/* Who the client says is asking, in a form that the audit takes. Each may be NULL. */
const char *mcp_exchange_user(const struct mcp_exchange *exchange);
const char *mcp_exchange_agent(const struct mcp_exchange *exchange);
/* An open object that says who asks: a step of the sandbox, or for OP_RUN a plain job. */
struct buf mcp_exchange_begin_job(struct mcp_exchange *exchange, enum op op);

/* Takes the response over, which is empty if the message gets none. It is the last event, if events
 * have begun. In a batch, the next message begins. */
void mcp_exchange_answer(struct mcp_exchange *exchange, unsigned status, struct buf response);
void mcp_exchange_refuse(struct mcp_exchange *exchange, unsigned status, enum mcp_code code,
                         const char *reason);
/* With 404, which tells a client to begin another. */
void mcp_exchange_refuse_session(struct mcp_exchange *exchange);
/* Without `text` it is a sign of life. */
void mcp_exchange_send_progress(struct mcp_exchange *exchange, struct span text);
