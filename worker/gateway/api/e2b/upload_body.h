/* Decodes the body of an upload as it arrives: one file, plain or gzipped, or a multipart form of
 * several. It holds a bounded amount, however far the body expands. */
#pragma once

#include "gateway/request.h"

/* Each may fail, and so ends the decoding. */
struct upload_sink {
    /* `name` is absent if the body gives none. */
    bool (*begin_file)(void *context, struct span name, struct error *err);
    bool (*add_content)(void *context, struct span bytes, struct error *err);
    void *context;
};

struct upload_body;

/* Goes by the request's headers. NULL if they name a form that it does not know. */
struct upload_body *upload_body_create(const struct request *request, struct upload_sink sink,
                                       struct error *err);
/* Accepts NULL. */
void upload_body_free(struct upload_body *body);

/* Whether it has bytes left to decode. It takes more only when it has none. */
bool upload_body_has_more(const struct upload_body *body);
void upload_body_add(struct upload_body *body, struct span bytes);
/* Gives the sink some of them: at most 64 KiB of content. */
MUST_CHECK bool upload_body_decode(struct upload_body *body, struct error *err);
/* Once all is decoded. Fails if the body was cut short. */
MUST_CHECK bool upload_body_end(struct upload_body *body, struct error *err);
