#include "session/hosts.h"

#include "common/json_write.h"
#include "common/log.h"
#include "db/audit_hosts.h"

bool session_audit_hosts(struct session *session, struct db_pool *db, const char *worker)
{
    if (!db || !session->proxy || !egress_proxy_has_new_hosts(session->proxy))
        return true;
    AUTO_BUF struct buf access = {.max = session->access.len + EGRESS_HOSTS_BYTES};
    buf_add_span(&access, session->access);
    egress_proxy_take_new_hosts(session->proxy, &access);
    json_close_object(&access);
    struct hosts_record record = {
        .worker = worker,
        .tenant = session->key.tenant,
        .session = session->key.name,
        .user_id = session->user_id,
        .agent_id = session->agent_id,
        .access = buf_span(&access),
    };
    struct error err = {0};
    if (audit_add_hosts(db, &record, &err))
        return true;
    egress_proxy_renew_hosts(session->proxy);
    log_warn("cannot audit the hosts that the session \"%s\" has reached: %s", session->key.name,
             err.message);
    return false;
}
