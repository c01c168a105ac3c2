#include "guest/init/routing_tables.h"

#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

enum { LOOPBACK_INDEX = 1, MAX_GATEWAYS = 8, MAX_ADDRESS_BYTES = 16, DUMP_BYTES = 32 * 1024 };

struct routing_state {
    struct {
        char bytes[MAX_ADDRESS_BYTES];
        size_t len;
    } gateways[MAX_GATEWAYS];
    size_t gateway_count;
    bool has_exception, has_neighbour;
};

/* Attributes follow a header of `header_size` bytes. */
static struct span find_attribute(const struct nlmsghdr *message, size_t header_size, int type)
{
    const struct rtattr *attribute =
        (const void *)((const char *)message + NLMSG_SPACE(header_size));
    int64_t left = (int64_t)message->nlmsg_len - (int64_t)NLMSG_SPACE(header_size);
    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        if (attribute->rta_type == type)
            return (struct span){RTA_DATA(attribute), attribute->rta_len - RTA_LENGTH(0)};
    return (struct span){0};
}

static bool is_gateway(const struct routing_state *state, struct span address)
{
    for (size_t i = 0; address.data && i < state->gateway_count; i++)
        if (state->gateways[i].len == address.len &&
            memcmp(state->gateways[i].bytes, address.data, address.len) == 0)
            return true;
    return false;
}

static void note_route(struct routing_state *state, const struct nlmsghdr *message)
{
    const struct rtmsg *route = NLMSG_DATA(message);
    if (route->rtm_flags & RTM_F_CLONED)
        state->has_exception = true;
    struct span gateway = find_attribute(message, sizeof *route, RTA_GATEWAY);
    if (!gateway.data || gateway.len > MAX_ADDRESS_BYTES || state->gateway_count == MAX_GATEWAYS)
        return;
    memcpy(state->gateways[state->gateway_count].bytes, gateway.data, gateway.len);
    state->gateways[state->gateway_count++].len = gateway.len;
}

/* The loopback has one entry for each version of IP, whatever the addresses used. */
static void note_neighbour(struct routing_state *state, const struct nlmsghdr *message)
{
    const struct ndmsg *neighbour = NLMSG_DATA(message);
    if (neighbour->ndm_ifindex != LOOPBACK_INDEX &&
        !is_gateway(state, find_attribute(message, sizeof *neighbour, NDA_DST)))
        state->has_neighbour = true;
}

/* Asks for a whole table, in all address families. */
static bool read_table(int fd, uint16_t request_type, struct routing_state *state)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg any_family;
    } request = {.header = {.nlmsg_len = sizeof request,
                            .nlmsg_type = request_type,
                            .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
    if (send(fd, &request, sizeof request, 0) < 0)
        return false;
    /* The kernel writes each piece during the call before, so there is nothing to wait for. */
    struct nlmsghdr piece[DUMP_BYTES / sizeof(struct nlmsghdr)];
    for (;;) {
        ssize_t left = recv(fd, piece, sizeof piece, MSG_DONTWAIT);
        if (left <= 0)
            return false;
        for (const struct nlmsghdr *at = piece; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
            if (at->nlmsg_type == RTM_NEWROUTE)
                note_route(state, at);
            else if (at->nlmsg_type == RTM_NEWNEIGH)
                note_neighbour(state, at);
            else
                return at->nlmsg_type == NLMSG_DONE;
        }
    }
}

bool routing_tables_check_clean(struct error *err)
{
    struct routing_state state = {0};
    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || !read_table(fd, RTM_GETROUTE, &state) || !read_table(fd, RTM_GETNEIGH, &state))
        return error_set(err, ERR_SYSTEM, "cannot list the routes and neighbours");
    if (state.has_exception)
        return error_set(err, ERR_SYSTEM, "a route's exception outlived the job");
    if (state.has_neighbour)
        return error_set(err, ERR_SYSTEM, "a neighbour's address outlived the job");
    return true;
}
