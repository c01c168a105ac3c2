/* Whether a request is served at all. Each check that fails answers the request. */
#pragma once

#include "gateway/request.h"

/* By its headers: finds its route and its tenant. `path` must last as long as the request. */
bool admit_request(struct request *request, const char *method, const char *path);
/* Adds a piece to its body. */
void admit_body(struct request *request, struct span piece);
/* Whether there is room for one more request that waits. */
bool admit_work(struct request *request);
/* Whether there is room to hold a result until the client has read it. Answers nothing. */
bool has_room_for_result(const struct request *request, size_t bytes);
/* The same for that job's result, but it answers the request if there is none. */
bool admit_result(struct request *request, const char *id, size_t bytes);

/* Whether a refused request's body is so small that reading it beats closing the connection. */
bool body_is_worth_skipping(const struct request *request);
