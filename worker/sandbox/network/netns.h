/* Network namespaces, made and set up from outside: without root, a process that entered one could
 * not come back to the host's. Every function blocks, and leaves the cause in errno. */
#pragma once

#include "worker/sandbox/network/range.h"

/* The namespace lasts while these are open or a process is in it. */
struct netns {
    int fd;
    int netlink_fd;
};

#define NETNS_NONE ((struct netns){ -1, -1 })

/* Makes a namespace with only a loopback, which is up. The namespace belongs to the user namespace
 * `owner_fd`, or to the caller's if that is -1. */
int netns_make(int owner_fd, struct netns *ret_netns);
/* Opens the existing namespace `fd`, which stays the caller's. */
int netns_open(int fd, struct netns *ret_netns);
void netns_done(struct netns *netns);

/* Removes the device of that name, if there is one, and every route that prohibits. */
int netns_clear(const struct netns *netns, const char *device_name);

/* Moves a device, and brings it up. Gives its index in `to`. */
int netns_move_device(const struct netns *from, const struct netns *to, const char *name,
                      unsigned mtu);

/* The address stands alone: it makes no neighbours reachable. */
int netns_add_address(const struct netns *netns, int device, struct in_addr address);

/* The narrowest range that holds an address decides, and of two equal ones the later. */
int netns_route(const struct netns *netns, struct range range, int device, struct in_addr gateway);
int netns_prohibit(const struct netns *netns, struct range range);
