/* A checkpoint's description: all that the worker itself must remember of the session, as JSON. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "common/error.h"
#include "session/saved_interpreters.h"

struct checkpoint_description {
    struct span request;  /* From open_request_keep. */
    struct span resolved; /* A JSON array of the exact versions of its packages, or absent. */
    struct span notes;    /* Any JSON, or absent. */
    struct strings named_packages, optional_packages, modules;
    struct strings other_packages; /* From session_list_other_resolved. */
    struct strings held_secrets;   /* From held_secrets_list. */
    const char *image_id, *image_fingerprint, *version, *fingerprint;
    const char *user_id, *agent_id; /* Each may be NULL. */
    struct span turns;              /* As in struct session. */
    struct saved_interpreters interpreters;
    int64_t replayed_run;
    uint32_t inner_work; /* As in struct variables_report. */
    bool needs_inspection, lost_variables;
};

void description_encode(const struct checkpoint_description *description, struct buf *out);
/* It borrows from the text and the arena. ERR_INVALID if it is damaged. */
MUST_CHECK bool description_decode(struct span text, struct checkpoint_description *description,
                                   struct arena *arena, struct error *err);
