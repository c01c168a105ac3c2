#include "broker/connection.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { FRAME_MAX = 131072, CONNECT_TIMEOUT_S = 5, CALL_TIMEOUT_S = 30, MAX_ADDRESSES = 32 };

/* Which address to try first, modulo their number. */
static atomic_size_t preferred_address;

amqp_table_entry_t table_entry_text(const char *key, const char *value)
{
    return (amqp_table_entry_t){
        .key = amqp_cstring_bytes(key),
        .value = {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes(value)},
    };
}

amqp_table_entry_t table_entry_number(const char *key, int64_t value)
{
    return (amqp_table_entry_t){
        .key = amqp_cstring_bytes(key),
        .value = {.kind = AMQP_FIELD_KIND_I64, .value.i64 = value},
    };
}

static amqp_table_entry_t table_entry_true(const char *key)
{
    return (amqp_table_entry_t){
        .key = amqp_cstring_bytes(key),
        .value = {.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true},
    };
}

static amqp_table_entry_t table_entry_table(const char *key, amqp_table_t value)
{
    return (amqp_table_entry_t){
        .key = amqp_cstring_bytes(key),
        .value = {.kind = AMQP_FIELD_KIND_TABLE, .value.table = value},
    };
}

void copy_short_string(char out[BROKER_NAME_SIZE], amqp_bytes_t name)
{
    text_format(out, BROKER_NAME_SIZE, "%.*s", (int)name.len,
                name.len ? (const char *)name.bytes : "");
}

bool broker_check_status(struct broker *broker, int status, struct error *err)
{
    if (status == AMQP_STATUS_OK)
        return true;
    /* A node that has gone silent would take seconds to fail again, so it is tried last. */
    size_t own = broker->address;
    if (status == AMQP_STATUS_HEARTBEAT_TIMEOUT)
        atomic_compare_exchange_strong(&preferred_address, &own, own + 1);
    broker->healthy = false;
    return error_set(err, ERR_UNAVAILABLE, "%s", amqp_error_string2(status));
}

/* No client is told the limit, but for these words: "... is larger than configured max size N". */
static size_t find_exceeded_size(const char *reason)
{
    static const char label[] = " max size ";
    const char *at = strstr(reason, "message size ") ? strstr(reason, label) : NULL;
    return at ? strtoul(at + strlen(label), NULL, 10) : 0;
}

static enum error_code error_code_of(uint16_t reply_code)
{
    if (reply_code == AMQP_NOT_FOUND)
        return ERR_NOT_FOUND;
    if (reply_code == AMQP_PRECONDITION_FAILED)
        return ERR_CONFLICT;
    return ERR_UNAVAILABLE;
}

bool broker_report_close(struct broker *broker, const amqp_method_t *method, struct error *err)
{
    uint16_t code = 0;
    char reason[BROKER_NAME_SIZE] = "no reason given";
    if (method->id == AMQP_CHANNEL_CLOSE_METHOD) {
        const amqp_channel_close_t *close = method->decoded;
        code = close->reply_code;
        copy_short_string(reason, close->reply_text);
    } else if (method->id == AMQP_CONNECTION_CLOSE_METHOD) {
        const amqp_connection_close_t *close = method->decoded;
        copy_short_string(reason, close->reply_text);
    }
    broker->healthy = false;
    broker->was_denied = code == AMQP_ACCESS_REFUSED;
    broker->exceeded_size = code == AMQP_PRECONDITION_FAILED ? find_exceeded_size(reason) : 0;
    return error_set(err, error_code_of(code), "the broker said: %s", reason);
}

static bool check_rpc_reply(struct broker *broker, amqp_rpc_reply_t reply, struct error *err)
{
    if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION)
        return broker_report_close(broker, &reply.reply, err);
    if (reply.reply_type == AMQP_RESPONSE_NORMAL)
        return true;
    return broker_check_status(broker, reply.library_error ?: AMQP_STATUS_UNEXPECTED_STATE, err);
}

bool broker_check_reply(struct broker *broker, struct error *err)
{
    return check_rpc_reply(broker, amqp_get_rpc_reply(broker->state), err);
}

static amqp_socket_t *new_tls_socket(const struct broker *broker, struct error *err)
{
    const struct amqp_config *config = &broker->config->amqp;
    amqp_socket_t *socket = amqp_ssl_socket_new(broker->state);
    if (!socket)
        error_format(err, ERR_SYSTEM, "cannot set up TLS");
    else if (amqp_ssl_socket_set_cacert(socket, config->ca_file) != AMQP_STATUS_OK)
        error_format(err, ERR_INVALID, "cannot read certificates from %s (amqp.ca_file)",
                     config->ca_file);
    else if (*config->cert_file &&
             amqp_ssl_socket_set_key(socket, config->cert_file, config->key_file) != AMQP_STATUS_OK)
        error_format(err, ERR_INVALID, "cannot use amqp.cert_file with amqp.key_file");
    else
        return socket;
    return NULL;
}

static bool open_socket(struct broker *broker, const struct amqp_connection_info *address,
                        struct error *err)
{
    amqp_socket_t *socket =
        address->ssl ? new_tls_socket(broker, err) : amqp_tcp_socket_new(broker->state);
    if (!socket)
        return false;
    int status = amqp_socket_open_noblock(socket, address->host, address->port,
                                          &(struct timeval){.tv_sec = CONNECT_TIMEOUT_S});
    if (status == AMQP_STATUS_SOCKET_ERROR)
        return error_set(err, ERR_UNAVAILABLE, "nothing answers there");
    if (!broker_check_status(broker, status, err)) {
        if (address->ssl)
            error_suffix(err, " (is its certificate for that name, and signed by amqp.ca_file?)");
        return false;
    }
    fcntl(amqp_get_sockfd(broker->state), F_SETFD, FD_CLOEXEC);
    broker->socket = fcntl(amqp_get_sockfd(broker->state), F_DUPFD_CLOEXEC, 0);
    return true;
}

static bool open_channel(struct broker *broker, struct error *err)
{
    amqp_channel_open(broker->state, CHANNEL);
    if (!broker_check_reply(broker, err))
        return false;
    broker->published = 0;
    amqp_confirm_select(broker->state, CHANNEL);
    return broker_check_reply(broker, err);
}

bool broker_reopen_channel(struct broker *broker, struct error *err)
{
    int status = amqp_send_method(broker->state, CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD,
                                  &(amqp_channel_close_ok_t){0});
    broker->healthy = broker_check_status(broker, status, err) && open_channel(broker, err);
    return broker->healthy;
}

/* 0 if the broker does not say. */
static long read_major_version(const struct broker *broker)
{
    const amqp_table_t *properties = amqp_get_server_properties(broker->state);
    char version[BROKER_NAME_SIZE] = "";
    for (int i = 0; i < properties->num_entries; i++) {
        const amqp_table_entry_t *entry = &properties->entries[i];
        if (span_is((struct span){entry->key.bytes, entry->key.len}, "version") &&
            entry->value.kind == AMQP_FIELD_KIND_UTF8)
            copy_short_string(version, entry->value.value.bytes);
    }
    return strtol(version, NULL, 10);
}

static bool log_in(struct broker *broker, const struct amqp_connection_info *address,
                   const char *role, struct error *err)
{
    /* Without these, a deleted queue or a full broker would look like silence. */
    amqp_table_entry_t capabilities[] = {table_entry_true("consumer_cancel_notify"),
                                         table_entry_true("connection.blocked")};
    amqp_table_entry_t properties[] = {
        table_entry_text("connection_name", role),
        table_entry_table("capabilities", TABLE_OF(capabilities)),
    };
    amqp_set_rpc_timeout(broker->state, &(struct timeval){.tv_sec = CALL_TIMEOUT_S});
    amqp_rpc_reply_t reply = amqp_login_with_properties(
        broker->state, address->vhost, 0, FRAME_MAX, (int)broker->config->amqp.heartbeat_s,
        &TABLE_OF(properties), AMQP_SASL_METHOD_PLAIN, address->user, address->password);
    if (!check_rpc_reply(broker, reply, err))
        return false;
    text_format(broker->user, sizeof broker->user, "%s", address->user);
    broker->major_version = read_major_version(broker);
    return open_channel(broker, err);
}

static struct broker *connect_to(const struct config *config,
                                 const struct amqp_connection_info *address, const char *role,
                                 struct error *err)
{
    struct broker *broker = must_alloc(sizeof *broker);
    *broker = (struct broker){.state = amqp_new_connection(), .config = config, .socket = -1};
    broker->healthy = open_socket(broker, address, err) && log_in(broker, address, role, err);
    if (broker->healthy)
        return broker;
    error_prefix(err, "cannot reach the broker at %s:%d", address->host, address->port);
    error_suffix(err, ". Start RabbitMQ, or correct SANDQ_AMQP_URL");
    broker_close(broker);
    return NULL;
}

/* Splits `urls` in place. Returns 0 if any is malformed. */
static size_t parse_addresses(char *urls, struct amqp_connection_info addresses[MAX_ADDRESSES])
{
    size_t count = 0;
    char *rest = NULL;
    for (char *url = strtok_r(urls, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest)) {
        if (count == MAX_ADDRESSES || amqp_parse_url(url, &addresses[count]) != AMQP_STATUS_OK)
            return 0;
        /* A bare last slash means the empty vhost, but most clients take it for the default. */
        if (!*addresses[count].vhost)
            addresses[count].vhost = "/";
        count++;
    }
    return count;
}

struct broker *broker_connect(const struct config *config, const char *role, struct error *err)
{
    struct amqp_connection_info addresses[MAX_ADDRESSES];
    AUTO_FREE char *urls = must_strdup(config->amqp.url);
    size_t count = parse_addresses(urls, addresses);
    if (count == 0)
        error_format(
            err, ERR_INVALID,
            "%s: set SANDQ_AMQP_URL or amqp.url to amqp://user:password@host:5672, with "
            "no query and with %%-escapes in the password (for a private broker: "
            "`scripts/dev up`, then `eval \"$(scripts/dev env)\"`; otherwise see docs/install.md)",
            *config->amqp.url ? "the broker's address is malformed" : "no broker is set");
    size_t first = preferred_address;
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        struct broker *broker = connect_to(config, &addresses[index], role, err);
        if (broker) {
            broker->address = index;
            preferred_address = index;
            return broker;
        }
    }
    return NULL;
}

void broker_close(struct broker *broker)
{
    if (!broker)
        return;
    /* A broker that blocks the connection does not read it, so it would never answer. */
    if (broker->healthy && !broker->blocked) {
        /* The channel first, so that the broker acts on all that was sent on it. */
        amqp_set_rpc_timeout(broker->state, &(struct timeval){.tv_sec = CONNECT_TIMEOUT_S});
        if (amqp_channel_close(broker->state, CHANNEL, AMQP_REPLY_SUCCESS).reply_type ==
            AMQP_RESPONSE_NORMAL)
            amqp_connection_close(broker->state, AMQP_REPLY_SUCCESS);
    }
    amqp_destroy_connection(broker->state);
    fd_release(&broker->socket);
    buf_free(&broker->arriving.message.body);
    free(broker);
}

bool broker_was_denied(const struct broker *broker)
{
    return broker->was_denied;
}

size_t broker_exceeded_size(const struct broker *broker)
{
    return broker->exceeded_size;
}

const char *broker_user(const struct broker *broker)
{
    return broker->user;
}

void broker_interrupt(const struct broker *broker)
{
    shutdown(broker->socket, SHUT_RDWR);
}

bool broker_is_blocked(const struct broker *broker)
{
    return broker->blocked;
}
