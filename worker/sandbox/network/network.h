/* The network of a run that is granted one: a namespace and a slirp4netns that serve no other run,
 * and routes that prohibit what it must not reach. A run has no capability to change them. */
#pragma once

#include "shared/base/strings.h"
#include "worker/sandbox/network/slirp.h"

#define DENIED_RANGES_MAX 1024
#define RUN_HOST_NAME "runfleet"
#define RUN_HOSTS_FILE "127.0.0.1 localhost " RUN_HOST_NAME "\n::1 localhost\n"

struct network {
    struct netns netns;
    struct slirp slirp;
};

#define NETWORK_NONE ((struct network){ .netns = NETNS_NONE })

/* Checks the ranges of --deny-network. Fails with ERR_USAGE. */
int network_check_denied(const struct strings *ranges, struct error *err);

/* Makes a run's network, which also denies the special ranges and the addresses that the host has
 * now. Fails with ERR_ISOLATION_UNAVAILABLE. Call network_close() even after a failure. */
int network_open(const struct slirp_base *base, const struct strings *denied,
                 struct network *network, struct error *err);
/* The same for a namespace with only a loopback, which the caller has put into `network`. */
int network_attach(const struct slirp_base *base, const struct strings *denied,
                   struct network *network, struct error *err);
/* Denies the addresses of the caller's own network namespace. Leaves the cause in errno. */
int network_deny_host(const struct netns *netns);
/* Denies more, at any time. A connection that is open to one of them carries nothing further. Fails
 * with ERR_ISOLATION_UNAVAILABLE. */
int network_deny(const struct netns *netns, const struct strings *ranges, struct error *err);
/* Returns false if the network had broken down. */
bool network_close(struct network *network);

/* A run's resolv.conf, given the host's. Without `servers` it names slirp4netns. The caller frees
 * it. */
char *network_resolver_file(const struct strings *servers, const char *hosts_own);
/* Calls network_resolver_file() with the host's /etc/resolv.conf. */
char *network_make_resolver_file(const struct strings *servers);
