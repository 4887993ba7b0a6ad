/* slirp4netns, which turns one run's packets into ordinary sockets of the host.
 *
 * It parses what the run sends, so it has only the run's uid, in a PID namespace of its own and
 * under the slot's seccomp filter, and adds its own sandbox and filter. That sandbox takes being
 * root in a user namespace. The run's network cannot belong to that namespace, as a run with the
 * uid of its owner could then change the routes. So slirp4netns opens its device in an
 * otherwise unused network namespace, and the keeper moves the device into the run's.
 *
 * Every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/sandbox/isolation/identity.h"
#include "worker/sandbox/network/netns.h"

#define SLIRP_DEVICE "tap0"
#define SLIRP_MTU 65520
/* Link-local, which no run may reach anyway, so that these hide no real address. */
#define SLIRP_SUBNET "169.254.77.0/24"
#define SLIRP_GATEWAY "169.254.77.2"
#define SLIRP_NAME_SERVER "169.254.77.3"
#define SLIRP_GUEST "169.254.77.100"

/* The namespaces in which a slot's slirp4netns processes start. No state passes between them. */
struct slirp_base {
    const struct identity *identity;
    int user_fd; /* A user namespace whose root is the runs' user. */
    struct netns netns;
    const struct buffer *filter; /* For a caller that is not under the slot's filter itself. */
};

/* Zeroed, it is not running. */
struct slirp {
    pid_t pid;
    int lifeline_fd; /* slirp4netns ends when this is closed, as at the keeper's death. */
};

/* Lasts as long as the process. Without root, call it while the process is dumpable. */
int slirp_base_make(struct identity *identity, struct slirp_base *ret_base, struct error *err);

/* Blocks until SLIRP_DEVICE is in the base's namespace. Call slirp_stop() even after a failure. */
int slirp_start(const struct slirp_base *base, struct slirp *slirp, struct error *err);

/* Gives slirp4netns a moment to pass on what the run sent last, then kills it and waits. Returns
 * false if it had already died. */
bool slirp_stop(struct slirp *slirp);
