#include "worker/sandbox/network/netns.h"

#include <assert.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/isolation/child.h"

#define LOOPBACK_INDEX 1
#define REQUEST_BYTES_MAX 128
#define DUMP_PART_BYTES (32 * KIB) /* The kernel makes no part of a dump larger. */

union request {
    struct nlmsghdr header;
    char bytes[REQUEST_BYTES_MAX];
};

static void append(union request *request, const void *bytes, size_t size)
{
    assert(request->header.nlmsg_len + NLMSG_ALIGN(size) <= sizeof request->bytes);
    memcpy(request->bytes + request->header.nlmsg_len, bytes, size);
    request->header.nlmsg_len += (uint32_t)NLMSG_ALIGN(size);
}

static void begin(union request *request, uint16_t type, uint16_t flags, const void *body,
                  size_t size)
{
    memset(request, 0, sizeof *request);
    request->header.nlmsg_len = NLMSG_HDRLEN;
    request->header.nlmsg_type = type;
    request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    append(request, body, size);
}

static void add_attribute(union request *request, uint16_t type, const void *value, size_t size)
{
    append(request, &(struct rtattr){ (uint16_t)RTA_LENGTH(size), type }, sizeof(struct rtattr));
    append(request, value, size);
}

/* With the address spelled out, the kernel asks only for the sender's capabilities, and not also
 * for those of the process that opened the socket. */
static int submit(const struct netns *netns, const union request *request)
{
    const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr verdict;
    } answer = { .verdict.error = -EPROTO };
    if (sendto(netns->netlink_fd, request, request->header.nlmsg_len, 0,
               (const struct sockaddr *)&kernel, sizeof kernel) < 0 ||
        recv(netns->netlink_fd, &answer, sizeof answer, 0) < 0)
        return -1;
    errno = answer.header.nlmsg_type == NLMSG_ERROR ? -answer.verdict.error : EPROTO;
    return errno == 0 ? 0 : -1;
}

static void begin_bringing_up(union request *request, int device)
{
    struct ifinfomsg link = { .ifi_index = device, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
    begin(request, RTM_SETLINK, 0, &link, sizeof link);
}

static int open_netlink(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
}

struct visit {
    int namespace_fd; /* The one to enter, or the user namespace that is to own a new one. */
    int netlink_fd;   /* Is replaced by one from inside: a socket stays where it was made. */
};

static int replace_netlink(const struct visit *visit)
{
    AUTO_CLOSE int inside = open_netlink();
    return inside < 0 ? -1 : dup3(inside, visit->netlink_fd, O_CLOEXEC);
}

static int make_and_visit(const void *context)
{
    const struct visit *visit = context;
    if ((visit->namespace_fd >= 0 && setns(visit->namespace_fd, CLONE_NEWUSER) < 0) ||
        unshare(CLONE_NEWNET) < 0)
        return -1;
    /* Or a port that one run used could be busy for the next. Containers may mask this file. */
    file_overwrite(AT_FDCWD, "/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
    return replace_netlink(visit);
}

static int enter_and_visit(const void *context)
{
    const struct visit *visit = context;
    return setns(visit->namespace_fd, CLONE_NEWNET) < 0 ? -1 : replace_netlink(visit);
}

int netns_open(int fd, struct netns *ret_netns)
{
    DONE(netns_done) struct netns netns = { fcntl(fd, F_DUPFD_CLOEXEC, 0), open_netlink() };
    if (netns.fd < 0 || netns.netlink_fd < 0 ||
        child_run_sharing_fds(enter_and_visit, &(struct visit){ fd, netns.netlink_fd }) < 0)
        return -1;
    *ret_netns = (struct netns){ fd_take(&netns.fd), fd_take(&netns.netlink_fd) };
    return 0;
}

int netns_make(int owner_fd, struct netns *ret_netns)
{
    DONE(netns_done) struct netns netns = { -1, open_netlink() };
    const struct visit visit = { owner_fd, netns.netlink_fd };
    if (netns.netlink_fd < 0 || child_run_sharing_fds(make_and_visit, &visit) < 0)
        return -1;

    union request request;
    begin_bringing_up(&request, LOOPBACK_INDEX);
    netns.fd = ioctl(netns.netlink_fd, SIOCGSKNS);
    if (netns.fd < 0 || submit(&netns, &request) < 0)
        return -1;
    *ret_netns = (struct netns){ fd_take(&netns.fd), fd_take(&netns.netlink_fd) };
    return 0;
}

void netns_done(struct netns *netns)
{
    fd_close(&netns->fd);
    fd_close(&netns->netlink_fd);
}

int netns_move_device(const struct netns *from, const struct netns *to, const char *name,
                      unsigned mtu)
{
    struct ifreq device = { 0 };
    strncpy(device.ifr_name, name, sizeof device.ifr_name - 1);

    union request request;
    begin_bringing_up(&request, 0);
    add_attribute(&request, IFLA_IFNAME, device.ifr_name, sizeof device.ifr_name);
    add_attribute(&request, IFLA_NET_NS_FD, &to->fd, sizeof to->fd);
    add_attribute(&request, IFLA_MTU, &mtu, sizeof mtu);
    if (submit(from, &request) < 0 || ioctl(to->netlink_fd, SIOCGIFINDEX, &device) < 0)
        return -1;
    return device.ifr_ifindex;
}

int netns_add_address(const struct netns *netns, int device, struct in_addr address)
{
    struct ifaddrmsg body = {
        .ifa_family = AF_INET,
        .ifa_prefixlen = ADDRESS_BITS,
        .ifa_index = (unsigned)device,
    };
    union request request;
    begin(&request, RTM_NEWADDR, NLM_F_CREATE, &body, sizeof body);
    add_attribute(&request, IFA_LOCAL, &address, sizeof address);
    return submit(netns, &request);
}

static void begin_route(union request *request, struct range range, unsigned char type,
                        unsigned flags)
{
    struct rtmsg route = {
        .rtm_family = AF_INET,
        .rtm_dst_len = range.prefix_bits,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_type = type,
        .rtm_flags = flags,
    };
    begin(request, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &route, sizeof route);
    add_attribute(request, RTA_DST, &range.first, sizeof range.first);
}

int netns_route(const struct netns *netns, struct range range, int device, struct in_addr gateway)
{
    union request request;
    begin_route(&request, range, RTN_UNICAST, RTNH_F_ONLINK);
    add_attribute(&request, RTA_OIF, &device, sizeof device);
    add_attribute(&request, RTA_GATEWAY, &gateway, sizeof gateway);
    return submit(netns, &request);
}

int netns_prohibit(const struct netns *netns, struct range range)
{
    union request request;
    begin_route(&request, range, RTN_PROHIBIT, 0);
    return submit(netns, &request);
}

static struct range destination_of(struct nlmsghdr *message)
{
    struct rtmsg *route = NLMSG_DATA(message);
    struct range range = { .prefix_bits = route->rtm_dst_len };
    ssize_t left = (ssize_t)RTM_PAYLOAD(message);
    for (struct rtattr *each = RTM_RTA(route); RTA_OK(each, left); each = RTA_NEXT(each, left))
        if (each->rta_type == RTA_DST)
            memcpy(&range.first, RTA_DATA(each), sizeof range.first);
    return range;
}

/* Adds a struct range for each. */
static int list_prohibited(const struct netns *netns, struct buffer *ranges)
{
    union request request;
    begin(&request, RTM_GETROUTE, NLM_F_DUMP, &(struct rtmsg){ .rtm_family = AF_INET },
          sizeof(struct rtmsg));
    if (send(netns->netlink_fd, &request, request.header.nlmsg_len, 0) < 0)
        return -1;
    AUTO_FREE struct nlmsghdr *part = memory_zeroed(1, DUMP_PART_BYTES);
    for (ssize_t left; (left = recv(netns->netlink_fd, part, DUMP_PART_BYTES, 0)) > 0;) {
        for (struct nlmsghdr *each = part; NLMSG_OK(each, left); each = NLMSG_NEXT(each, left)) {
            errno = EPROTO;
            if (each->nlmsg_type != RTM_NEWROUTE)
                return each->nlmsg_type == NLMSG_DONE ? 0 : -1;
            const struct range range = destination_of(each);
            if (((struct rtmsg *)NLMSG_DATA(each))->rtm_type == RTN_PROHIBIT)
                buffer_add(ranges, &range, sizeof range);
        }
    }
    return -1;
}

int netns_clear(const struct netns *netns, const char *device_name)
{
    union request request;
    begin(&request, RTM_DELLINK, 0, &(struct ifinfomsg){ 0 }, sizeof(struct ifinfomsg));
    add_attribute(&request, IFLA_IFNAME, device_name, strlen(device_name) + 1);
    AUTO_BUFFER struct buffer ranges = { 0 };
    if ((submit(netns, &request) < 0 && errno != ENODEV) || list_prohibited(netns, &ranges) < 0)
        return -1;

    for (size_t at = 0; at < ranges.size; at += sizeof(struct range)) {
        struct range range;
        memcpy(&range, ranges.data + at, sizeof range);
        begin_route(&request, range, RTN_PROHIBIT, 0);
        request.header.nlmsg_type = RTM_DELROUTE;
        request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
        if (submit(netns, &request) < 0)
            return -1;
    }
    return 0;
}
