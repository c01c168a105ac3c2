/* Copies files of any size into and out of a session, in pieces of `piece_bytes`. */
#pragma once

#include "client/session_client.h"

struct session_transfer {
    const struct session_client *session;
    const char *path; /* In the session. */
    size_t piece_bytes;
};

/* For each, a local name of "-" is the standard stream. */
MUST_CHECK bool session_transfer_upload(const struct session_transfer *transfer, const char *source,
                                        struct error *err);
/* An earlier file of that name stays as it is until the copy is whole. */
MUST_CHECK bool session_transfer_download(const struct session_transfer *transfer,
                                          const char *target, struct error *err);
