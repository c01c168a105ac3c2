/* The HTTP library, driven by the gateway's own loop. */
#pragma once

#include "gateway/gateway.h"

struct http;

MUST_CHECK struct http *http_start(struct gateway *gateway, struct error *err);
/* No request may be suspended. Accepts NULL. */
void http_stop(struct http *http);
void http_stop_listening(struct http *http);
const char *http_url(const struct http *http);

/* Call http_serve when the descriptor is readable, after the time, and after answering. */
int http_fd(const struct http *http);
int http_timeout_ms(const struct http *http, int most_ms);
void http_serve(struct http *http);
