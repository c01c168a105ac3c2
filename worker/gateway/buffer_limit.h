/* Keeps the bytes that the gateway holds within gateway.max_buffered_mb. */
#pragma once

#include "gateway/request.h"

/* Whether the request's body may grow by that much. If not, it answers the request. */
bool buffer_limit_check_body(struct request *request, size_t more_bytes);

/* Whether a result may be held until the client has read it. Answers nothing. */
bool buffer_limit_allows_result(const struct request *request, size_t bytes);
/* The same, but if not, it answers the request. */
bool buffer_limit_check_result(struct request *request, const char *job_id, size_t bytes);
