#include "gateway/api/ui.h"

#include <string.h>

#include "common/embedded.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/request.h"

#define FOLDER "ui/"

static const char page_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/* A job's HTML is shown inside frame.html, and inherits this. It may style itself, and no more. */
static const char frame_policy[] =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'";

static const char *type_of(const char *name)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        if (strcmp(strrchr(name, '.') ?: "", types[i].ending) == 0)
            return types[i].type;
    return "application/octet-stream";
}

static void serve_file(struct request *request, const struct gateway_services *services)
{
    (void)services;
    const char *name = is_set(request->path_id) ? request->path_id : "index.html";
    struct span content = embedded_find(FOLDER, name);
    if (!content.data) {
        request_fail(request, NULL, 404, "not_found", "the page has no such file; it is at /ui/");
        return;
    }
    struct buf body = {.max = content.len};
    buf_add_span(&body, content);
    request_answer(request, 200, type_of(name), body);

    bool is_frame = strcmp(name, "frame.html") == 0;
    request_add_header(request, "Content-Security-Policy", is_frame ? frame_policy : page_policy);
    request_add_header(request, "X-Frame-Options", is_frame ? "SAMEORIGIN" : "DENY");
    request_add_header(request, "X-Content-Type-Options", "nosniff");
    request_add_header(request, "X-DNS-Prefetch-Control", "off");
    request_add_header(request, "Referrer-Policy", "no-referrer");
}

static void redirect_to_folder(struct request *request, const struct gateway_services *services)
{
    (void)services;
    request_answer(request, 308, "text/plain", (struct buf){0});
    /* Relative, so that it keeps the prefix of a proxy. */
    request_add_header(request, "Location", FOLDER);
}

static const struct route routes[] = {
    {"GET", "/ui", AUTH_OPEN, WAITS_NEVER, redirect_to_folder},
    {"GET", "/ui/", AUTH_OPEN, WAITS_NEVER, serve_file},
    {"GET", "/ui/{id}", AUTH_OPEN, WAITS_NEVER, serve_file},
};

const struct protocol ui_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .find_key = sandq_find_key,
    .answer_error = sandq_answer_error,
};
