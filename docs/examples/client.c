/* usage: client LANGUAGE CODE
 * build: cc -o client client.c -lrabbitmq -lcjson */
#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "cannot %s\n", what);
        exit(1);
    }
}

static amqp_connection_state_t connect_to(const char *url)
{
    struct amqp_connection_info to;
    char *parts = strdup(url ? url : "");
    require(parts && amqp_parse_url(parts, &to) == 0 && !to.ssl, "use SANDQ_AMQP_URL: amqp://...");
    amqp_connection_state_t broker = amqp_new_connection();
    require(amqp_socket_open(amqp_tcp_socket_new(broker), to.host, to.port) == 0, "connect");
    amqp_rpc_reply_t login = amqp_login(broker, to.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0,
                                        AMQP_SASL_METHOD_PLAIN, to.user, to.password);
    require(login.reply_type == AMQP_RESPONSE_NORMAL && amqp_channel_open(broker, 1), "log in");
    free(parts);
    return broker;
}

static cJSON *call(amqp_connection_state_t broker, amqp_bytes_t queue, const char *job)
{
    require(amqp_queue_declare(broker, 1, queue, 1, 0, 0, 0, amqp_empty_table) != NULL,
            "find the job queue");
    amqp_queue_declare_ok_t *replies =
        amqp_queue_declare(broker, 1, amqp_empty_bytes, 0, 0, 1, 1, amqp_empty_table);
    require(replies && amqp_basic_consume(broker, 1, replies->queue, amqp_empty_bytes, 0, 1, 1,
                                          amqp_empty_table),
            "make a reply queue");
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG,
        .reply_to = replies->queue,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
    };
    require(amqp_basic_publish(broker, 1, amqp_empty_bytes, queue, 0, 0, &properties,
                               amqp_cstring_bytes(job)) == 0,
            "publish");
    amqp_envelope_t reply;
    require(amqp_consume_message(broker, &reply, NULL, 0).reply_type == AMQP_RESPONSE_NORMAL,
            "receive the result");
    cJSON *result = cJSON_ParseWithLength(reply.message.body.bytes, reply.message.body.len);
    require(result != NULL, "read the result");
    amqp_destroy_envelope(&reply);
    return result;
}

int main(int argc, char **argv)
{
    require(argc == 3, "run without a language and code");
    const char *prefix = getenv("SANDQ_QUEUE_PREFIX");
    unsigned long long random[2];
    char queue[256], id[33];
    require(getentropy(random, sizeof random) == 0, "make an id");
    snprintf(id, sizeof id, "%016llx%016llx", random[0], random[1]);
    snprintf(queue, sizeof queue, "%s.jobs", prefix ? prefix : "sandq");
    cJSON *job = cJSON_CreateObject();
    cJSON_AddStringToObject(job, "id", id);
    cJSON_AddStringToObject(job, "language", argv[1]);
    cJSON_AddStringToObject(job, "code", argv[2]);

    amqp_connection_state_t broker = connect_to(getenv("SANDQ_AMQP_URL"));
    cJSON *result = call(broker, amqp_cstring_bytes(queue), cJSON_PrintUnformatted(job));
    amqp_connection_close(broker, AMQP_REPLY_SUCCESS);

    fputs(cJSON_GetStringValue(cJSON_GetObjectItem(result, "stdout")), stdout);
    fputs(cJSON_GetStringValue(cJSON_GetObjectItem(result, "stderr")), stderr);
    cJSON *message = cJSON_GetObjectItem(cJSON_GetObjectItem(result, "error"), "message");
    if (message)
        fprintf(stderr, "%s\n", message->valuestring);
    cJSON *exit_code = cJSON_GetObjectItem(result, "exit_code");
    return cJSON_IsNumber(exit_code) ? exit_code->valueint : 125;
}
