/* Turns tickets into runs while there are slots for them. All of it lives on the loop's thread. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/record/topics.h"
#include "shared/unit/catalog.h"
#include "worker/core/cancels.h"
#include "worker/core/disk.h"
#include "worker/core/lead.h"
#include "worker/core/load.h"
#include "worker/core/meter.h"
#include "worker/environment/environments.h"
#include "worker/environment/registry.h"
#include "worker/environment/vault.h"
#include "worker/executor/sandbox.h"
#include "worker/files/transfers.h"
#include "worker/kafka/sink.h"
#include "worker/live/broadcast.h"
#include "worker/loop/pool.h"
#include "worker/redis/journal.h"
#include "worker/redis/receipts.h"

/* Its owner fills in the first group of fields, which it keeps alive, and calls engine_init(). */
struct engine {
    struct loop *loop;
    struct pool *pool;
    struct sandboxes *sandboxes;
    struct receipts *receipts;
    struct sink *sink;
    struct journal *journal; /* NULL without Redis. */
    const struct catalog *catalog;
    struct registry *registry; /* NULL if no signer is trusted. */
    struct environments *environments;
    struct transfers *transfers;
    struct broadcaster *broadcaster; /* NULL without Redis. */
    const struct vault *vault;
    const struct strings *variables; /* Those of the worker's own that some policy grants. */
    const struct policies *policies;
    const char *worker_name;
    const char *python;
    bool has_containers; /* The backend is Docker. */
    struct topic_name dead_topic, deferred_topic;
    size_t slots;
    struct window window;
    struct cancels cancels;

    struct task *on_progress; /* The source's: posted whenever the window may have changed. */

    struct list runs;
    struct list slot_queue; /* Runs that waited for something else, and now for a slot. */
    size_t slots_taken;
    struct lead lead;
    struct load load;
    bool has_passed_queue; /* A new run has, since `slot_queue` was last empty. */
    struct meter meter;
    size_t unpublished_runs;
    size_t unpublished_bytes;
    size_t stranded_runs; /* They have ended, and wait for the blob store without a slot. */
    bool is_stopping;
    struct task schedule;
    struct list aside; /* The tasks of runs that are put aside. */
    struct task take_up;

    struct hold *topic_holds; /* One for each policy. */
    struct disk disk;

    struct run *suspect;  /* The one run with a slot whose record may have killed a worker. */
    struct list suspects; /* Those that wait for one. */

    struct task sweep;
    int64_t sweeps_until_ms;

    struct task show;
    struct digest shown;
    int64_t shown_ms;
};

void engine_init(struct engine *engine);
/* Drops the runs that are left. The pool has stopped, and the loop will not run again. */
void engine_done(struct engine *engine);

/* Adds the topics that have a policy. It also runs the records of `deferred_topic`. */
void engine_list_topics(const struct engine *engine, struct strings *topics);

/* Call it when there may be new tickets. */
void engine_wake(struct engine *engine);

/* Call it when `cancels` has grown. */
void engine_heed_cancels(struct engine *engine);

/* Call it when partitions have stopped being active. Their runs that have not started give up. Once
 * a partition is closed, its unguarded runs are killed, and its guarded ones finish their receipts.
 */
void engine_reconsider(struct engine *engine);
/* Kills every run. The guarded ones become ambiguous. */
void engine_stop(struct engine *engine);

struct waiting {
    int64_t count;
    int64_t oldest_ms; /* The earliest of their timestamps; INT64_MAX if there is none. */
};

/* The requests in hand that have not started. */
struct waiting engine_waiting(const struct engine *engine);
/* How long the oldest result has been waiting for Kafka. */
int64_t engine_longest_publishing_ms(const struct engine *engine);
