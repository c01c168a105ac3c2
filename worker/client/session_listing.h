/* Goes through a session's folder, in as many steps as that takes. */
#pragma once

#include "client/session_client.h"
#include "common/json.h"

enum { LISTING_ALL_LEVELS = 1000 };

/* Start with the first three members. */
struct session_listing {
    const struct session_client *session;
    const char *path;
    int64_t depth;

    /* Valid until the next call. Its path and its target are the names' own bytes. */
    struct file_view entry;
    struct span entry_json; /* There they are percent-encoded. */
    bool has_gaps;          /* Some entries of the folder itself could not be listed. */

    struct received_result page;
    struct json_members members;
    struct buf after;
    struct arena arena;
};

/* False at the end, where err->code stays ERR_NONE, and on failure. */
MUST_CHECK bool session_listing_next(struct session_listing *listing, struct error *err);
void session_listing_free(struct session_listing *listing);
#define AUTO_SESSION_LISTING __attribute__((cleanup(session_listing_free)))

/* The entry of a file, and not of what it links to. It lasts as long as `result`. */
MUST_CHECK bool session_stat(const struct session_client *session, const char *path,
                             struct received_result *result, struct file_view *entry,
                             struct error *err);
