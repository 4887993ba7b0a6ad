/* The worker's messages about one sandbox. Making a container takes long. The first step waits here
 * meanwhile, so that a stop that follows it is still read. */
#pragma once

#include "worker/sandbox/network/netns.h"
#include "worker/sandbox/protocol.h"

struct worker_link {
    int socket_fd;
    struct message spawn; /* The waiting step, if its `fd_count` is not 0. */
    uint64_t signals;     /* For that step, and not yet passed on; signal 1 is the lowest bit. */
    struct terminal_size window; /* A size not yet passed on, unless it has 0 rows. */
    bool is_killed;              /* One of the signals was SIGKILL. */
    bool is_closed;
    bool wants_measure, measure_precedes_call; /* A MEASURE has come, and waits. */
    struct message join; /* A JOIN that is not served yet, if its `fd_count` is not 0. */
    bool takes_joins;
    bool is_gone;              /* The worker has hung up, or said what cannot be obeyed. */
    struct strings denied;     /* The newest DENY list. The link's owner releases it. */
    const struct netns *netns; /* Once this is set, each DENY takes effect in it as it is read. */
};

/* Takes one message, and returns whether one came in time. A timeout of -1 waits for ever. */
bool worker_link_read(struct worker_link *worker, int timeout_ms);
/* Reads all waiting messages, and returns whether the worker still wants the step. */
bool worker_link_is_wanted(void *worker);
/* Waits that long, or until a message comes. Fails with ERR_CANCELLED if the step is no longer
 * wanted. */
int worker_link_pause(struct worker_link *worker, int timeout_ms, struct error *err);

/* Closes the step's streams, and makes room for the next. */
void worker_link_end_step(struct worker_link *worker);
