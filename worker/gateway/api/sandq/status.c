/* /v1/status gives the workers and the queues. They serve all tenants, so it has only totals. */
#include "broker/topology.h"
#include "common/json_write.h"
#include "common/log.h"
#include "db/reports.h"
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/handlers.h"

static void put_queues(const struct config *config, bool has_broker, struct buf *out)
{
    struct queue_depths depths;
    struct error err = {0};
    if (!has_broker || !topology_read_depths(config, "sandq gateway status", &depths, &err)) {
        if (has_broker)
            log_warn("%s", err.message);
        json_put_text(out, "queues", NULL);
        return;
    }
    json_open_array(out, "queues");
    for (enum destination queue = QUEUE_JOBS; queue < QUEUE_OVERFLOW; queue++) {
        json_open_object(out, NULL);
        json_put_text(out, "name", topology_short_name(queue));
        json_put_int(out, "waiting", depths.of[queue].messages);
        json_put_int(out, "consumers", depths.of[queue].consumers);
        json_close_object(out);
    }
    json_close_array(out);
}

/* The workers come last, since listing them may take locks until the transaction ends. */
static bool read_status(struct audit_call *call, struct error *err)
{
    struct worker_list workers;
    json_open_object(call->out, NULL);
    put_queues(call->config, *(bool *)call->context, call->out);
    if (!worker_list_read(call->db, call->config->queue.prefix, &workers, call->arena, err))
        return false;
    worker_list_put(&workers, call->out);
    json_close_object(call->out);
    return true;
}

void serve_status(struct request *request, const struct gateway_services *services)
{
    struct audit_call *call = audit_call_create(request, sizeof(bool));
    *(bool *)call->context = services->state->has_broker;
    call->read = read_status;
    audit_call_start(call);
}
