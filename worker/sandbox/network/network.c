#include "worker/sandbox/network/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define RESOLVER_FILE_BYTES_MAX (64 * KIB)

static char *always_denied[] = {
    "0.0.0.0/8",
    /* A socket that is bound to the device passes the run's own loopback by, and slirp4netns would
     * deliver to the host's. */
    "127.0.0.0/8", "169.254.0.0/16", /* Link-local, where clouds serve credentials. */
    "224.0.0.0/3",                   /* Multicast, reserved and broadcast. */
};

int network_check_denied(const struct strings *ranges, struct error *err)
{
    if (ranges->count > DENIED_RANGES_MAX)
        return error_set(err, ERR_USAGE,
                         "--deny-network: that is more than %d ranges; use wider ones",
                         DENIED_RANGES_MAX);

    for (size_t i = 0; i < ranges->count; i++)
        if (range_parse(ranges->items[i], &(struct range){ 0 }, err) < 0)
            return error_wrap(err, ERR_USAGE, "--deny-network");
    return 0;
}

static struct in_addr address_of(const char *constant)
{
    return (struct in_addr){ inet_addr(constant) };
}

/* A server that the worker knows as localhost may listen on all of them. */
int network_deny_host(const struct netns *netns)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return -1;
    int status = 0;
    for (const struct ifaddrs *each = all; each && status == 0; each = each->ifa_next) {
        const struct sockaddr_in *own = (const void *)each->ifa_addr;
        if (own && own->sin_family == AF_INET &&
            ntohl(own->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET)
            status = netns_prohibit(netns, (struct range){ own->sin_addr, ADDRESS_BITS });
    }
    freeifaddrs(all);
    return status;
}

/* In this order, denying everything replaces the default route, and nothing denies DNS. */
static int add_routes(const struct netns *netns, int device, const struct strings *denied,
                      struct error *err)
{
    const struct in_addr gateway = address_of(SLIRP_GATEWAY);
    const struct range everything = { 0 };
    const struct range name_server = { address_of(SLIRP_NAME_SERVER), ADDRESS_BITS };
    const struct strings special = { always_denied, ARRAY_LENGTH(always_denied) };
    if (netns_route(netns, everything, device, gateway) < 0 || network_deny_host(netns) < 0)
        return error_unavailable(err, "set the run's routes");
    if (network_deny(netns, &special, err) < 0 || network_deny(netns, denied, err) < 0)
        return -1;
    return netns_route(netns, name_server, device, gateway) < 0
               ? error_unavailable(err, "set the run's routes")
               : 0;
}

int network_open(const struct slirp_base *base, const struct strings *denied,
                 struct network *network, struct error *err)
{
    if (netns_make(-1, &network->netns) < 0)
        return error_unavailable(err, "make the run's network namespace");
    return network_attach(base, denied, network, err);
}

int network_attach(const struct slirp_base *base, const struct strings *denied,
                   struct network *network, struct error *err)
{
    const struct netns *netns = &network->netns;
    if (slirp_start(base, &network->slirp, err) < 0)
        return -1;

    int device = netns_move_device(&base->netns, netns, SLIRP_DEVICE, SLIRP_MTU);
    if (device < 0 || netns_add_address(netns, device, address_of(SLIRP_GUEST)) < 0)
        return error_unavailable(err, "give the run its network device");
    return add_routes(netns, device, denied, err);
}

int network_deny(const struct netns *netns, const struct strings *ranges, struct error *err)
{
    for (size_t i = 0; i < ranges->count; i++) {
        struct range range;
        if (range_parse(ranges->items[i], &range, err) < 0)
            return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "the backend got a malformed plan");
        if (netns_prohibit(netns, range) < 0)
            return error_unavailable(err, "keep the run from %s", ranges->items[i]);
    }
    return 0;
}

bool network_close(struct network *network)
{
    bool lasted = slirp_stop(&network->slirp);
    netns_done(&network->netns);
    return lasted;
}

char *network_resolver_file(const struct strings *servers, const char *hosts_own)
{
    static const char *const kept[] = { "search", "domain", "options", NULL };
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, hosts_own, '\n');

    struct buffer text = { 0 };
    /* slirp4netns passes queries on to the host's name server, wherever that is. */
    if (servers->count == 0)
        buffer_add_text(&text, "nameserver " SLIRP_NAME_SERVER "\n");
    for (size_t i = 0; i < servers->count; i++)
        buffer_printf(&text, "nameserver %s\n", servers->items[i]);
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_FREE char *keyword = memory_copy(lines.items[i], strcspn(lines.items[i], " \t"));
        if (text_choice(keyword, kept) >= 0)
            buffer_printf(&text, "%s\n", lines.items[i]);
    }
    return buffer_take_text(&text);
}

char *network_make_resolver_file(const struct strings *servers)
{
    struct error absent;
    AUTO_BUFFER struct buffer hosts_own = { 0 };
    if (file_read(AT_FDCWD, "/etc/resolv.conf", RESOLVER_FILE_BYTES_MAX, &hosts_own, &absent) < 0)
        buffer_truncate(&hosts_own, 0); /* A host need not have one. */
    return network_resolver_file(servers, buffer_text(&hosts_own));
}
