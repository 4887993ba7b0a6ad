/* One step in a container: its streams and signals go through the tunnel until it has ended. */
#pragma once

#include "worker/sandbox/docker/tunnel.h"
#include "worker/sandbox/docker/worker_link.h"

/* How long after a step's timeout, or after SIGKILL, the guest has to report its end. */
#define RELAY_GRACE_MS 3000
/* How long it has to answer a MEASURE. It shares the resident's part of the CPU. */
#define RELAY_MEASURE_MS 30000

struct relay {
    struct tunnel *tunnel;
    struct worker_link *worker;
    const struct message *spawn;
    bool is_ours; /* The helper's own step. Of the worker's signals, only SIGKILL reaches it. */
    /* Only for a resident. The first is called before each MEASURE is passed on, and may block. The
     * second is called with the guest's answer, once the worker has all the output before that. */
    void (*before_measure)(struct relay *relay);
    void (*on_measured)(struct relay *relay, const struct guest_usage *usage);

    /* Results. */
    struct step_exit exit;
    struct guest_usage usage;
};

/* Blocks, and makes the streams non-blocking. After a failure the step may still be running, and
 * only the container's removal ends it: that is ERR_TIMEOUT if the guest overstayed the step's
 * timeout, ERR_CANCELLED if the worker no longer wants the step, and else ERR_SYSTEM. */
int relay_run(struct relay *relay, struct error *err);
