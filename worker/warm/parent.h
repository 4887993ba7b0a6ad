/* A slot's warm parent: an interpreter that has started, and waits to be forked into runs.
 *
 * It is the keeper's child and has the slot's uid, seccomp filter, read-only root tree and empty
 * network. Of the keeper's capabilities it has the three that joining a run takes. Whatever goes
 * wrong with it, runs start cold, so nothing here fails. */
#pragma once

#include "worker/guest/guest.h"
#include "worker/warm/pool.h"
#include "worker/warm/rules.h"

/* The keeper sets the pointers, and zeroes the rest. */
struct warm_parent {
    const struct warm_pool *pool;
    const struct identity *identity;
    const struct root *root;
    const struct netns *netns;
    struct warm_state state; /* Init changes it too. */
    pid_t pid;               /* This and the rest count unless it is WARM_ABSENT. */
    int socket_fd;
    int complaints_fd;
};

/* The keeper calls this before it drops its bounding set. Leaves the cause in errno. */
int warm_parent_reserve_capabilities(void);

/* Before a run: lets it use the parent. */
void warm_parent_offer(struct warm_parent *parent, struct guest *guest);
/* Between runs: stops and starts parents as the rules say, until `socket_fd` can be read. */
void warm_parent_tend(struct warm_parent *parent, int socket_fd);
void warm_parent_stop(struct warm_parent *parent);

/* In init: what warm_parent_offer() makes the guest's `start_warm`. */
pid_t warm_fork(const struct guest *guest, const struct step_spec *step,
                const int streams[STREAM_COUNT]);
