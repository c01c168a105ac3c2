/* Sends HTTP requests to the engine. It is for this folder alone. */
#pragma once

#include <cjson/cJSON.h>
#include <curl/curl.h>

#include "docker/docker.h"

enum { REQUEST_TIMEOUT_S = 60 };

struct engine_request {
    const char *method, *path;
    struct span body;
    const char *header; /* Optional. A body is JSON unless this says otherwise. */
    long timeout_s;     /* 0 means REQUEST_TIMEOUT_S. */
    bool unversioned;
    bool keep_only_end; /* For an endless response, of which the end matters. */
    const _Atomic bool *stop;
};

/* `response` may be NULL. 404 is ERR_NOT_FOUND and 409 ERR_CONFLICT, with the engine's message. */
MUST_CHECK bool http_send(struct docker *docker, const struct engine_request *request,
                          struct buf *response, struct error *err);
/* The same, for a response in JSON. NULL on failure. */
MUST_CHECK cJSON *http_fetch_json(struct docker *docker, const struct engine_request *request,
                                  struct error *err);

/* Also learns which version of the API to speak. */
MUST_CHECK bool http_ping(struct docker *docker, struct error *err);

/* A connection for a request written by hand, whose path must start with *version. */
MUST_CHECK CURL *http_connect(struct docker *docker, char version[16], struct error *err);

const struct docker_config *http_config(const struct docker *docker);
/* What info.c has learnt of the engine. It becomes 0 whenever the engine cannot be reached. */
_Atomic unsigned *http_known_traits(struct docker *docker);

/* Adds text to a URL, escaped. */
void url_add_escaped(struct buf *url, const char *text);

/* The member's text, or "". */
const char *member_text(const cJSON *object, const char *name);
void cjson_release(cJSON **json);
#define AUTO_JSON __attribute__((cleanup(cjson_release)))
