/* Why a request failed, before a protocol has put that in its own form; and which results and
 * errors of the rest of sandq count as which HTTP error. */
#pragma once

#include "common/error.h"
#include "job/result_view.h"

/* Borrows all that it points to. */
struct http_error {
    unsigned status;
    const char *code, *message;
    const char *job_id;               /* NULL unless the client can use it. */
    const struct result_view *result; /* The `invalid` result that is the error, or NULL. */
};

/* For a request that is malformed or too large. */
struct http_error http_error_of_bad_request(const struct error *err);
/* For a database request about that job. */
struct http_error http_error_of_database(const struct error *err, const char *job_id);
/* An `invalid` result is an HTTP error in every protocol. `is_session_step` says that the job
 * passed the gateway's checks, and names a session. */
struct http_error http_error_of_invalid_result(const struct result_view *result,
                                               bool is_session_step);

/* Whether the result is no fault of the job's, but one that sending it again may well get past. */
bool result_is_transient_fault(const struct result_view *result);
