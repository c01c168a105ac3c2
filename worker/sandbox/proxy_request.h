/* Reads what a program asks of an HTTP proxy. */
#pragma once

#include "common/address.h"
#include "common/buf.h"

enum { MAX_PROXY_HEAD = 32 * 1024 };

struct proxy_request {
    struct host_pattern target; /* One host, with its port. */
    bool is_connect;
};

/* `head` is the request line and headers, with their blank line. For a plain request, adds to
 * `onward` the head to send to the server, which asks it to close after this one answer. */
MUST_CHECK bool proxy_request_parse(struct span head, struct proxy_request *request,
                                    struct buf *onward, struct error *err);
