#include "guest/init/routing_tables.h"

#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

enum { LOOPBACK_INDEX = 1, MAX_GATEWAYS = 8, MAX_ADDRESS_BYTES = 16, DUMP_BYTES = 32 * 1024 };

struct survey {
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

static bool is_gateway(const struct survey *survey, struct span address)
{
    for (size_t i = 0; address.data && i < survey->gateway_count; i++)
        if (survey->gateways[i].len == address.len &&
            memcmp(survey->gateways[i].bytes, address.data, address.len) == 0)
            return true;
    return false;
}

static void note_route(struct survey *survey, const struct nlmsghdr *message)
{
    const struct rtmsg *route = NLMSG_DATA(message);
    if (route->rtm_flags & RTM_F_CLONED)
        survey->has_exception = true;
    struct span gateway = find_attribute(message, sizeof *route, RTA_GATEWAY);
    if (!gateway.data || gateway.len > MAX_ADDRESS_BYTES || survey->gateway_count == MAX_GATEWAYS)
        return;
    memcpy(survey->gateways[survey->gateway_count].bytes, gateway.data, gateway.len);
    survey->gateways[survey->gateway_count++].len = gateway.len;
}

/* The loopback has one entry for each version of IP, whatever the addresses used. */
static void note_neighbour(struct survey *survey, const struct nlmsghdr *message)
{
    const struct ndmsg *neighbour = NLMSG_DATA(message);
    if (neighbour->ndm_ifindex != LOOPBACK_INDEX &&
        !is_gateway(survey, find_attribute(message, sizeof *neighbour, NDA_DST)))
        survey->has_neighbour = true;
}

/* Asks for a whole table, in all address families. */
static bool read_table(int fd, uint16_t request_type, struct survey *survey)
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
    for (ssize_t left; (left = recv(fd, piece, sizeof piece, MSG_DONTWAIT)) > 0;) {
        for (const struct nlmsghdr *at = piece; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
            if (at->nlmsg_type == RTM_NEWROUTE)
                note_route(survey, at);
            else if (at->nlmsg_type == RTM_NEWNEIGH)
                note_neighbour(survey, at);
            else
                return at->nlmsg_type == NLMSG_DONE;
        }
    }
    return false;
}

bool routes_check_clean(struct error *err)
{
    struct survey survey = {0};
    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || !read_table(fd, RTM_GETROUTE, &survey) || !read_table(fd, RTM_GETNEIGH, &survey))
        return error_set(err, ERR_SYSTEM, "cannot list the routes and neighbours");
    if (survey.has_exception)
        return error_set(err, ERR_SYSTEM, "a route's exception outlived the job");
    if (survey.has_neighbour)
        return error_set(err, ERR_SYSTEM, "a neighbour's address outlived the job");
    return true;
}
