/* Reads what a program asks of an HTTP proxy, and the head of the server's response. */
#pragma once

#include "common/address.h"
#include "common/buf.h"

enum { MAX_PROXY_HEAD = 32 * 1024 };

struct proxy_request {
    struct host_pattern target; /* One host, with its port. */
    bool is_connect;
};

/* `head` is the request line and headers, with their blank line. For a plain request, adds to
 * `onward` the head to send to the server, which asks it to close after this one response. */
MUST_CHECK bool proxy_request_parse(struct span head, struct proxy_request *request,
                                    struct buf *onward, struct error *err);

/* Start zeroed, and free `held`. */
struct proxy_response {
    struct buf held;
    bool past_head;
};

/* Passes a server's response to a plain request on, in pieces of any size; an empty one ends it.
 * Its head gains "Connection: close", or a client would send its next request, perhaps for another
 * host, down the same connection. `out` needs space for the piece and twice MAX_PROXY_HEAD. */
void proxy_response_add(struct proxy_response *response, struct span piece, struct buf *out);
