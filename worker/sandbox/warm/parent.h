/* A slot's warm parents: interpreters that have started, and wait to be forked into the runs of one
 * tenant each.
 *
 * A parent is the keeper's child and has the slot's uid, seccomp filter, read-only root tree and
 * empty network. Of the keeper's capabilities it has the three that joining a run takes. Whatever
 * goes wrong with it, runs start cold, so nothing here fails. */
#pragma once

#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/warm/pool.h"
#include "worker/sandbox/warm/rules.h"

struct warm_parent {
    pid_t pid;
    int socket_fd;
    int complaints_fd;
};

/* The keeper sets the pointers, and zeroes the rest. */
struct warm_parents {
    const struct warm_pool *pool;
    const struct identity *identity;
    const struct root *root;
    const struct netns *netns;
    struct warm_slot slot;                           /* Init changes it too. */
    struct warm_parent items[WARM_PARENTS_PER_SLOT]; /* Each counts unless it is WARM_ABSENT. */
};

/* The keeper calls this before it drops its bounding set. Leaves the cause in errno. */
int warm_parent_reserve_capabilities(void);

/* Before a run: lets it use its tenant's parent. */
void warm_parents_offer(struct warm_parents *parents, struct guest *guest);
/* Between runs: stops and starts parents as the rules say, until `socket_fd` can be read. */
void warm_parents_tend(struct warm_parents *parents, int socket_fd);
void warm_parents_stop(struct warm_parents *parents);

/* In init: what warm_parents_offer() makes the guest's `start_warm`. */
pid_t warm_fork(const struct guest *guest, const struct step_spec *step,
                const int streams[STREAM_COUNT]);
