#include "gateway/buffer_limit.h"

#define SMALL_RESULT_BYTES (16 * KIB)

static size_t limit_of(const struct config *config)
{
    return MAX(config->gateway.max_buffered_mb * MIB, config_max_message(config));
}

bool buffer_limit_check_body(struct request *request, size_t more_bytes)
{
    const struct config *config = request->config;
    if (more_bytes > config_max_message(config) - request->body.len) {
        request_fail(request, NULL, 413, "too_large",
                     "the body is larger than %u MiB; send less, or have the operator raise "
                     "queue.max_message_mb",
                     config->queue.max_message_mb);
        return false;
    }
    if (request->state->buffered_bytes + more_bytes > limit_of(config)) {
        request_fail(request, NULL, 429, "too_many_requests",
                     "the gateway holds as many bytes as gateway.max_buffered_mb allows; try again "
                     "shortly");
        return false;
    }
    return true;
}

/* Only results take the count past the limit, and then by one of them at most. A padded request
 * cannot be told to come back, so it may use a reserve as large as the limit. */
bool buffer_limit_allows_result(const struct request *request, size_t bytes)
{
    size_t most = limit_of(request->config) * (request->padded ? 2 : 1);
    return bytes <= SMALL_RESULT_BYTES || request->state->buffered_bytes <= most;
}

bool buffer_limit_check_result(struct request *request, const char *job_id, size_t bytes)
{
    if (buffer_limit_allows_result(request, bytes))
        return true;
    request_fail(request, job_id, 429, "too_many_requests",
                 "the job has its result, but the gateway holds as many bytes as "
                 "gateway.max_buffered_mb allows; fetch it from /v1/jobs/{id} shortly");
    return false;
}
