/* Decides whether a request is served at all: it needs a route, a key, and a gateway that is not
 * full. Each check that fails answers the request. */
#pragma once

#include "gateway/request.h"
#include "gateway/services.h"

/* Sets the request's protocol, route and tenant. `path` must last as long as the request. */
bool request_check_headers(struct request *request, const struct gateway_services *services,
                           const char *method, const char *path);
/* Whether one more request may wait. The headers' check includes this, but the answer may have
 * changed by the time that the body has come. */
bool request_check_capacity(struct request *request, const struct gateway_services *services);
