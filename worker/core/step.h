/* A run advances in steps. Each step does a little work, and then either names the next step or
 * makes the run wait. A run waits for one thing at a time, and always says what that is. */
#pragma once

#include <stdbool.h>

struct run;

/* What a step returns: go_to(), or whatever run_wait() has returned. */
struct next {
    struct next (*step)(struct run *run); /* NULL if the run waits, or is over. */
};

typedef struct next run_step(struct run *run);

static inline struct next go_to(run_step *step)
{
    return (struct next){ step };
}

enum wait {
    WAIT_NOTHING,

    /* These end only with their answer. */
    WAIT_THREAD,   /* Work that was offloaded. */
    WAIT_REPLY,    /* A call to Redis. */
    WAIT_KAFKA,    /* Kafka has yet to take an audit record, a result or a dead letter. */
    WAIT_SANDBOX,  /* The run itself. */
    WAIT_TO_STORE, /* Redis or the blob store is away, and the run keeps its outcome. */
    WAIT_KEY,      /* An earlier record of the same key runs, or publishes, first. */

    /* These come before the start and may be long. A cancellation or a handover ends them early. */
    WAIT_SLOT,   /* Also for a free slot to be admitted for. */
    WAIT_MEMORY, /* It has no slot, but keeps its place in the queue for one. */
    WAIT_REGISTRY,
    WAIT_BATCH, /* For the other members of its batch. */
    WAIT_LOAD,  /* For a resident, or for a kept sandbox to give way. */
    /* During the rest, the run leaves its slot to others. */
    WAIT_BUILD,
    WAIT_WORKSPACE,
    WAIT_OWNER,  /* Another run has the receipt. */
    WAIT_REDIS,  /* Or the blob store, which is a Redis too. */
    WAIT_SCHEMA, /* From the schema registry. */
    WAIT_OPERATOR,
    WAIT_DISK,
    WAIT_THROTTLE,
    WAIT_CONCURRENCY,
    WAIT_TIME,
    WAIT_PAUSE,
    WAIT_RETRY,
};

#define WAIT_COUNT (WAIT_RETRY + 1)

static inline bool wait_is_long(enum wait wait)
{
    return wait >= WAIT_SLOT;
}

static inline bool wait_frees_slot(enum wait wait)
{
    return wait >= WAIT_BUILD;
}
