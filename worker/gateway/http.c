#include "gateway/http.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "common/listener.h"
#include "common/log.h"
#include "gateway/blob_transfers.h"
#include "gateway/buffer_limit.h"
#include "gateway/database_call.h"
#include "gateway/metrics.h"
#include "gateway/pending_jobs.h"
#include "gateway/request_checks.h"
#include "gateway/websocket.h"

#define MAX_SKIPPED_BODY_BYTES (64 * KIB)

enum {
    /* For headers and a piece of the body. It is most of what a waiting request costs. */
    CONNECTION_BYTES = 16 * 1024,
    /* Beyond those that wait: idle ones, and those that are being told 429. */
    SPARE_CONNECTIONS = 2048,
    OTHER_DESCRIPTORS = 384,
};

struct http {
    struct MHD_Daemon *daemon;
    int listener;
    char url[LISTENER_NAME_SIZE + 8];
    struct buf certificate, private_key;
};

static void on_connection(void *context, struct MHD_Connection *mhd_connection, void **connection,
                          enum MHD_ConnectionNotificationCode change)
{
    const struct gateway_services *services = context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd =
            MHD_get_connection_info(mhd_connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *connection = connections_add(services->connections, fd);
        connection_set_timeout(*connection, services->config->gateway.idle_timeout_s);
    } else {
        connections_remove(services->connections, *connection);
    }
}

static enum MHD_Result send_answer(struct request *request)
{
    connection_set_timeout(request->connection, request->config->gateway.transfer_timeout_s);
    if (request->dropped)
        return MHD_NO;
    return MHD_queue_response(request->mhd_connection, request->status, request->response);
}

/* Whether a refused request's body is so small that reading it beats closing the connection. */
static bool body_is_worth_skipping(const struct request *request)
{
    return !request_is_chunked(request) &&
           request_declared_length(request) <= MAX_SKIPPED_BODY_BYTES &&
           !request_header(request, MHD_HTTP_HEADER_EXPECT);
}

/* Has the library go on to the body, and tell a client that asks to send it. */
static enum MHD_Result take_or_refuse_body(struct request *request)
{
    request->body_is_held = false;
    if (!request->status || body_is_worth_skipping(request))
        return MHD_YES;
    /* To answer before the body is to close the connection afterwards. */
    request->connection->still_sending = true;
    return send_answer(request);
}

static enum MHD_Result suspend_unless_dropped(struct request *request)
{
    if (request->dropped)
        return MHD_NO;
    request_suspend(request);
    return MHD_YES;
}

static enum MHD_Result begin_body(struct request *request)
{
    request->is_looking_up = false;
    if (!request->status && request->route->waits == WAITS_FOR_UPLOAD)
        request->route->handle(request, request->services);
    if (!request->take_body || request->takes_body_at_once)
        return take_or_refuse_body(request);
    request->body_is_held = true;
    return suspend_unless_dropped(request);
}

static enum MHD_Result on_headers(const struct gateway_services *services,
                                  struct MHD_Connection *mhd_connection, const char *method,
                                  const char *path, void **request_pointer)
{
    struct connection *connection =
        MHD_get_connection_info(mhd_connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request =
        request_create(services->config, services->state, mhd_connection, connection);
    request->services = services;
    *request_pointer = request;
    connection_set_timeout(connection, services->config->gateway.transfer_timeout_s);
    if (request_check_headers(request, services, method, path) && request->protocol->look_up)
        request->protocol->look_up(request);
    if (!request->database_call)
        return begin_body(request);
    request->is_looking_up = true;
    return suspend_unless_dropped(request);
}

/* Returns false if the piece must come again. */
static bool on_body_piece(struct request *request, struct span piece)
{
    if (request->take_body && !request->status)
        return request->take_body(request, piece);
    if (request->status || request->route->waits != WAITS_FOR_JOB)
        return true;
    if (buffer_limit_check_body(request, piece.len))
        buf_add_span(&request->body, piece);
    else
        buf_free(&request->body);
    request_recount(request);
    return true;
}

static void on_body_end(struct request *request, const struct gateway_services *services)
{
    request->handled = true;
    if (request->take_body)
        request->take_body(request, span_of(""));
    else if (request_check_capacity(request, services))
        request->route->handle(request, services);
    buf_free(&request->body);
    request_recount(request);
    if (request->connection->gone)
        pending_job_abandon(request);
}

/* The library calls this for the headers, for each piece of the body, at its end, and each time
 * that the request is resumed. */
static enum MHD_Result on_request(void *services, struct MHD_Connection *mhd_connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **request_pointer)
{
    (void)version;
    struct request *request = *request_pointer;
    if (!request)
        return on_headers(services, mhd_connection, method, path, request_pointer);
    if (request->dropped)
        return MHD_NO;
    if (request->is_looking_up)
        return begin_body(request);
    if (request->body_is_held)
        return take_or_refuse_body(request);
    if (*upload_size) {
        if (!on_body_piece(request, (struct span){upload, *upload_size}))
            return suspend_unless_dropped(request);
        *upload_size = 0;
        return MHD_YES;
    }
    if (!request->status && !request->handled)
        on_body_end(request, services);
    if (request->status || request->dropped)
        return send_answer(request);
    request_suspend(request);
    return MHD_YES;
}

static void on_completion(void *context, struct MHD_Connection *mhd_connection,
                          void **request_pointer, enum MHD_RequestTerminationCode how)
{
    (void)mhd_connection;
    (void)how;
    const struct gateway_services *services = context;
    struct request *request = *request_pointer;
    if (!request)
        return;
    pending_job_abandon(request);
    database_call_abandon(request);
    blob_transfer_end(request->transfer);
    websocket_free(request->websocket);
    gateway_metrics_count(services->metrics, request);
    connection_set_timeout(request->connection, services->config->gateway.idle_timeout_s);
    request_free(request);
    *request_pointer = NULL;
}

/* A %00 would cut the text short, and so name something else. 0xFF is in no valid name. */
static size_t unescape(void *context, struct MHD_Connection *mhd_connection, char *text)
{
    (void)context;
    (void)mhd_connection;
    size_t len = MHD_http_unescape(text);
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(text[i] ?: 0xFF);
    return len;
}

static bool read_pem(const char *setting, const char *path, struct buf *pem, struct error *err)
{
    pem->max = MIB;
    if (!buf_read_file(pem, path))
        return error_set(err, ERR_INVALID, "gateway.%s: cannot read %s: %m", setting, path);
    return true;
}

static bool load_tls(struct http *http, const struct gateway_config *config, struct error *err)
{
    if (!*config->cert_file || !*config->key_file)
        return error_set(err, ERR_INVALID,
                         "HTTPS needs both gateway.cert_file and gateway.key_file");
    return read_pem("cert_file", config->cert_file, &http->certificate, err) &&
           read_pem("key_file", config->key_file, &http->private_key, err);
}

/* Past the limit, new connections wait in the kernel's backlog. */
static unsigned connection_limit(const struct gateway_config *config)
{
    rlim_t wanted = (rlim_t)config->max_waiting + SPARE_CONNECTIONS;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted + OTHER_DESCRIPTORS)
        return (unsigned)wanted;
    unsigned limit = (unsigned)(files.rlim_cur - MIN(OTHER_DESCRIPTORS, files.rlim_cur / 2));
    log_warn("the limit on open files leaves room for only %u connections; raise it to %u", limit,
             (unsigned)wanted + OTHER_DESCRIPTORS);
    return limit;
}

static bool start_daemon(struct http *http, struct gateway_services *services, bool tls,
                         struct error *err)
{
    struct MHD_OptionItem tls_options[] = {
        {.option = MHD_OPTION_HTTPS_MEM_CERT, .ptr_value = http->certificate.data},
        {.option = MHD_OPTION_HTTPS_MEM_KEY, .ptr_value = http->private_key.data},
        {.option = MHD_OPTION_HTTPS_PRIORITIES,
         .ptr_value = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {.option = MHD_OPTION_END},
    };
    struct MHD_OptionItem no_options[] = {{.option = MHD_OPTION_END}};
    const struct gateway_config *config = &services->config->gateway;
    /* clang-format off */
    http->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | (tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, services,
        MHD_OPTION_LISTEN_SOCKET, http->listener,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit(config),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, services,
        MHD_OPTION_NOTIFY_COMPLETED, on_completion, services,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_ARRAY, tls ? tls_options : no_options,
        MHD_OPTION_END);
    /* clang-format on */
    if (http->daemon)
        return true;
    if (tls)
        return error_set(err, ERR_INVALID,
                         "cannot use %s with %s: they must be a PEM certificate and its key, "
                         "with no passphrase",
                         config->cert_file, config->key_file);
    return error_set(err, ERR_SYSTEM, "cannot start the HTTP server");
}

static bool start(struct http *http, struct gateway_services *services, struct error *err)
{
    const struct gateway_config *config = &services->config->gateway;
    bool tls = is_set(config->cert_file) || is_set(config->key_file);
    if (tls && !load_tls(http, config, err))
        return false;
    char bound[LISTENER_NAME_SIZE];
    http->listener = listener_open(config->listen, bound, err);
    if (http->listener < 0)
        return false;
    text_format(http->url, sizeof http->url, "%s://%s", tls ? "https" : "http", bound);
    return start_daemon(http, services, tls, err);
}

struct http *http_start(struct gateway_services *services, struct error *err)
{
    struct http *http = must_alloc(sizeof *http);
    if (start(http, services, err))
        return http;
    http_stop(http);
    return NULL;
}

void http_stop_listening(struct http *http)
{
    http->listener = MHD_quiesce_daemon(http->daemon);
    fd_release(&http->listener);
}

void http_stop(struct http *http)
{
    if (!http)
        return;
    if (http->daemon) {
        http_serve(http); /* Takes back the requests that were resumed last. */
        MHD_stop_daemon(http->daemon);
    }
    buf_free(&http->certificate);
    buf_free(&http->private_key);
    free(http);
}

const char *http_url(const struct http *http)
{
    return http->url;
}

int http_fd(const struct http *http)
{
    return MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int http_timeout_ms(const struct http *http, int most_ms)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    if (MHD_get_timeout(http->daemon, &timeout_ms) == MHD_YES && timeout_ms < (unsigned)most_ms)
        return (int)timeout_ms;
    return most_ms;
}

void http_serve(struct http *http)
{
    MHD_run(http->daemon);
}
