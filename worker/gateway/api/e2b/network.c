#include "gateway/api/e2b/network.h"

#include <string.h>

#include "common/address.h"
#include "common/json_write.h"

#define ALL_TRAFFIC "0.0.0.0/0"

enum { MOST_RULES = 100 };
enum { ALLOW, DENY, PUBLIC_TRAFFIC, LOCALHOST_PORTS, FIRST_UNSUPPORTED };
static const char *const rule_names[] = {
    "allowOut",   "denyOut",     "allowPublicTraffic", "exposeLocalhostPorts",
    "dnsServers", "egressProxy", "maskRequestHost",    "httpsPorts",
    "rules",
};

static bool read_list(const struct field_reader *in, const struct span *values, int which,
                      struct strings *list)
{
    size_t count = 0;
    if (field_count(in, values[which], JSON_ARRAY, MOST_RULES, &count) &&
        field_texts(in, values[which], list))
        return true;
    return error_wrap(in->err, "%s", rule_names[which]);
}

static bool read_rules(const struct field_reader *in, struct span rules, struct strings *allowed,
                       struct strings *denied)
{
    struct span values[ARRAY_LEN(rule_names)] = {0};
    if (rules.data && !field_split_object(in, rules, rule_names, values, ARRAY_LEN(rule_names)))
        return false;
    for (size_t i = PUBLIC_TRAFFIC; i < ARRAY_LEN(rule_names); i++)
        if (values[i].data && (i >= FIRST_UNSUPPORTED || !span_is(values[i], "false")))
            return error_set(
                in->err, ERR_INVALID,
                "%s is not supported: a sandbox has no public ports, and only allowOut "
                "and denyOut shape what it reaches; leave it out",
                rule_names[i]);
    return read_list(in, values, ALLOW, allowed) && read_list(in, values, DENY, denied);
}

/* Adds to an open array what both the wish and the grant allow. */
static bool put_granted_part(const struct field_reader *in, const char *wish,
                             struct strings granted, struct buf *hosts)
{
    const char *slash = strchr(wish, '/');
    if (slash && (strcmp(slash, "/32") != 0 || strchr(wish, ':')))
        return error_set(in->err, ERR_INVALID,
                         "allowOut: the range \"%.64s\" is not supported; name hosts", wish);
    const char *host = arena_copy(in->arena, (struct span){wish, strcspn(wish, "/")});
    struct host_pattern wanted;
    if (!host_pattern_parse(host, &wanted, in->err))
        return error_wrap(in->err, "allowOut");
    if (host_patterns_cover(granted, &wanted)) {
        json_put_text(hosts, NULL, host);
        return true;
    }
    for (size_t i = 0; i < granted.count; i++) {
        struct host_pattern grant;
        if (host_pattern_parse(granted.items[i], &grant, in->err) &&
            host_pattern_covers(&wanted, &grant))
            json_put_text(hosts, NULL, granted.items[i]);
    }
    return true;
}

static bool put_common_hosts(const struct field_reader *in, struct strings wanted,
                             struct strings granted, struct buf *step)
{
    AUTO_BUF struct buf hosts = {.max = step->max};
    json_open_array(&hosts, NULL);
    for (size_t i = 0; i < wanted.count; i++)
        if (!put_granted_part(in, wanted.items[i], granted, &hosts))
            return false;
    json_close_array(&hosts);
    if (hosts.overflowed || span_is(buf_span(&hosts), "[]")) {
        json_put_text(step, "network", "none");
        return true;
    }
    json_open_object(step, "network");
    json_put_raw(step, "allow", buf_span(&hosts));
    json_close_object(step);
    return true;
}

static void put_whole_grant(const struct tenant *tenant, struct buf *step)
{
    if (tenant->open_network) {
        json_put_text(step, "network", "open");
        return;
    }
    json_open_object(step, "network");
    json_put_texts(step, "allow", tenant->hosts);
    json_close_object(step);
}

bool e2b_put_network(const struct field_reader *in, struct e2b_network_wish wish,
                     const struct tenant *tenant, struct buf *step)
{
    struct strings allowed = {0};
    struct strings denied = {0};
    if (!read_rules(in, wish.rules, &allowed, &denied))
        return false;
    if (wish.is_closed || !(tenant->open_network || tenant->hosts.count))
        json_put_text(step, "network", "none");
    else if (!denied.count || strings_have(allowed, ALL_TRAFFIC))
        put_whole_grant(tenant, step);
    else if (strings_have(denied, ALL_TRAFFIC))
        return put_common_hosts(in, allowed, tenant->hosts, step);
    else
        return error_set(in->err, ERR_INVALID,
                         "denyOut is supported only with \"" ALL_TRAFFIC
                         "\"; deny that, and name in allowOut what may be reached");
    return true;
}
