/* Copies files of any size, and folders, into and out of a session, in pieces of `piece_bytes`. */
#pragma once

#include "client/session_client.h"

struct session_transfer {
    const struct session_client *session;
    const char *path; /* In the session. */
    size_t piece_bytes;
    struct strings excluded; /* Shell patterns for the names in a folder that are left out. */
};

/* For each, a local name of "-" is the standard stream. */
MUST_CHECK bool session_transfer_upload(const struct session_transfer *transfer, const char *source,
                                        struct error *err);
/* An earlier file of that name stays as it is until the copy is whole. */
MUST_CHECK bool session_transfer_download(const struct session_transfer *transfer,
                                          const char *target, struct error *err);
/* ERR_INVALID if the fault lies with that file alone. */
MUST_CHECK bool session_transfer_read(const struct session_transfer *transfer, int fd,
                                      struct error *err);

/* Each adds to the folder that is there, and replaces files and links of the same names. */
MUST_CHECK bool session_transfer_put_folder(const struct session_transfer *transfer,
                                            const char *source, struct error *err);
/* It writes only below the open folder `top`. */
MUST_CHECK bool session_transfer_get_folder(const struct session_transfer *transfer, int top,
                                            struct error *err);
