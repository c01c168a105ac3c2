/* Runs the HTTP library from the gateway's own loop, and takes each request to its route. */
#pragma once

#include "gateway/services.h"

struct http;

/* Borrows the services, of which it uses only the settings before http_serve. */
MUST_CHECK struct http *http_start(struct gateway_services *services, struct error *err);
/* No request may be suspended. Accepts NULL. */
void http_stop(struct http *http);
void http_stop_listening(struct http *http);
const char *http_url(const struct http *http);

/* Call http_serve when the descriptor is readable, after the time, and after answering. */
int http_fd(const struct http *http);
int http_timeout_ms(const struct http *http, int most_ms);
void http_serve(struct http *http);
