#include "gateway/http.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/listener.h"
#include "common/log.h"
#include "gateway/metrics.h"
#include "gateway/pending_jobs.h"
#include "gateway/request_checks.h"
#include "gateway/routes.h"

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

static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode change)
{
    struct gateway *gateway = context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *peer = peers_add(&gateway->peers, fd);
        peer_allow(*peer, gateway->config->gateway.idle_timeout_s);
    } else {
        peers_remove(&gateway->peers, *peer);
    }
}

static enum MHD_Result send_answer(struct request *request)
{
    peer_allow(request->peer, request->gateway->config->gateway.transfer_timeout_s);
    return request->dropped
               ? MHD_NO
               : MHD_queue_response(request->connection, request->status, request->response);
}

static enum MHD_Result begin(struct gateway *gateway, struct MHD_Connection *connection,
                             const char *method, const char *path, void **state)
{
    struct peer *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request = *state = request_create(gateway, connection, peer);
    peer_allow(peer, gateway->config->gateway.transfer_timeout_s);
    if (admit_request(request, method, path) || body_is_worth_skipping(request))
        return MHD_YES;
    /* To answer before the body is to close the connection afterwards. */
    peer->still_sending = true;
    return send_answer(request);
}

static void handle(struct request *request)
{
    request->handled = true;
    if (admit_work(request))
        request->route->handle(request);
    buf_free(&request->body);
    request_recount(request);
    if (request->peer->gone)
        pending_job_abandon(request);
}

static enum MHD_Result on_request(void *gateway, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    (void)version;
    struct request *request = *state;
    if (!request)
        return begin(gateway, connection, method, path, state);
    if (*upload_size) {
        if (!request->status)
            admit_body(request, (struct span){upload, *upload_size});
        *upload_size = 0;
        return MHD_YES;
    }
    if (!request->status && !request->handled)
        handle(request);
    if (request->status || request->dropped)
        return send_answer(request);
    request_suspend(request);
    return MHD_YES;
}

static void on_completion(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode how)
{
    (void)connection, (void)how;
    struct gateway *gateway = context;
    struct request *request = *state;
    if (!request)
        return;
    pending_job_abandon(request);
    gateway_metrics_count(gateway->metrics, request);
    peer_allow(request->peer, gateway->config->gateway.idle_timeout_s);
    request_free(request);
    *state = NULL;
}

/* A %00 would cut the text short, and so name something else. 0xFF is in no valid name. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    size_t len = MHD_http_unescape(text);
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(text[i] ?: 0xFF);
    return len;
}

static bool read_pem(const char *setting, const char *path, struct buf *pem, struct error *err)
{
    pem->max = MIB;
    return buf_read_file(pem, path) ||
           error_set(err, ERR_INVALID, "gateway.%s: cannot read %s: %m", setting, path);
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

static bool start_daemon(struct http *http, struct gateway *gateway, bool tls, struct error *err)
{
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, http->certificate.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->private_key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    const struct gateway_config *config = &gateway->config->gateway;
    /* clang-format off */
    http->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
        on_request, gateway,
        MHD_OPTION_LISTEN_SOCKET, http->listener,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit(config),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, gateway,
        MHD_OPTION_NOTIFY_COMPLETED, on_completion, gateway,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    /* clang-format on */
    if (http->daemon)
        return true;
    return tls ? error_set(err, ERR_INVALID,
                           "cannot use %s with %s: they must be a PEM certificate and its key, "
                           "with no passphrase",
                           config->cert_file, config->key_file)
               : error_set(err, ERR_SYSTEM, "cannot start the HTTP server");
}

struct http *http_start(struct gateway *gateway, struct error *err)
{
    const struct gateway_config *config = &gateway->config->gateway;
    struct http *http = must_alloc(sizeof *http);
    bool tls = *config->cert_file || *config->key_file;
    char bound[LISTENER_NAME_SIZE];
    if ((tls && !load_tls(http, config, err)) ||
        (http->listener = listener_open(config->listen, bound, err)) < 0 ||
        !start_daemon(http, gateway, tls, err)) {
        http_stop(http);
        return NULL;
    }
    text_format(http->url, sizeof http->url, "%s://%s", tls ? "https" : "http", bound);
    return http;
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
