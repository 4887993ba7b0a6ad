/* The core as the rest of the worker sees it. The engine takes records from its window, and sees
 * each through the stages that run.h lists. All of it lives on the loop's thread. */
#pragma once

#include "shared/record/pause.h"
#include "shared/record/topics.h"
#include "worker/core/cancels.h"
#include "worker/core/disk.h"
#include "worker/core/gather.h"
#include "worker/core/generation.h"
#include "worker/core/keep_alive.h"
#include "worker/core/key_order.h"
#include "worker/core/limiter.h"
#include "worker/core/meter.h"
#include "worker/core/parking.h"
#include "worker/core/ports.h"
#include "worker/core/presence.h"
#include "worker/core/sandbox_pool.h"
#include "worker/core/scheduler.h"
#include "worker/core/schema_cache.h"
#include "worker/core/survey.h"
#include "worker/core/ticker.h"

/* Its owner fills in the first two groups of fields, keeps them alive, and calls engine_init(). */
struct engine {
    const struct ports *ports;
    struct receipts *receipts;
    struct limiter *limiter;
    struct sink *sink;
    struct schedule_log *schedule_log; /* NULL without Kafka. */
    struct loop *loop;
    struct pool *pool;
    struct sandboxes *sandboxes;
    struct environments *environments;
    struct transfers *transfers;
    struct schema_fetcher *schema_fetcher;
    struct registry *registry;       /* NULL if no signer is trusted. */
    struct journal *journal;         /* NULL without Redis. */
    struct broadcaster *broadcaster; /* NULL without Redis. */
    struct task *on_progress; /* The source's. It is posted whenever the window may have changed. */

    struct generation *generation; /* The current one. engine_reload() replaces it. */
    const char *worker_name;
    const char *python;
    bool has_containers; /* The backend is Docker. */
    struct topic_name dead_topic, deferred_topic, delayed_topic;
    size_t slots;
    struct window window;

    /* Those of `generation`. A reload frees them, so keep state by the names of topics. */
    const struct policies *policies;
    struct list runs;
    struct scheduler scheduler;
    struct sandbox_pool kept_sandboxes;
    struct map resident_groups; /* By key; see resident.h. */
    struct kept_workspaces kept_workspaces;
    struct batches batches;
    struct parking parking;
    struct cancels cancels;
    struct pauses pauses;
    struct map topic_holds; /* Of struct hold, by topic. */
    struct disk disk;
    struct key_order key_order;
    struct schema_cache schemas;
    struct presence presence;
    struct survey survey;
    struct meter meter;
    struct ticker ticker;
    size_t unpublished_runs, unpublished_bytes; /* Results that Kafka has yet to take. */
    size_t stranded_runs; /* They have ended, and wait for the blob store without a slot. */
    bool is_stopping;
    bool delayed_topic_deletes; /* It would lose a copy with time, so none is written. */
    int64_t delay_warned_ms;    /* When a request last had to wait for want of a copy. */
    struct task cancel_sweep;
    int64_t sweeps_until_ms, ledgers_swept_ms;
    bool awaits_cancelled; /* Parked records that may be cancelled are being fetched again. */
};

void engine_init(struct engine *engine);
/* Drops the runs that are left. The pool has stopped, and the loop will not run again. */
void engine_done(struct engine *engine);

/* Makes `generation` the current one; the caller keeps holding it. Every run that has not started
 * is judged again under its policies, and each held topic is tried at once. */
void engine_reload(struct engine *engine, struct generation *generation);

/* Call it when there may be new tickets. */
void engine_wake(struct engine *engine);
/* Call it when `cancels` has grown. */
void engine_heed_cancels(struct engine *engine);
/* Takes a record of the pauses topic. */
void engine_heed_pause(struct engine *engine, const struct kafka_record *record);
/* Logs whether `topic` is paused. */
void engine_log_pause(const struct engine *engine, const char *topic);
/* The record that has paused `topic`, with its "time", "operator" and "reason"; or NULL. */
const struct json *engine_find_pause(const struct engine *engine, const char *topic);
/* Call it when partitions have stopped being active. Their runs that have not started give up. Once
 * a partition is closed, its unguarded runs are killed, and its guarded ones finish their receipts.
 */
void engine_reconsider(struct engine *engine);
/* Kills the runs that no receipt guards, or `only` that ticket's. They may run again elsewhere. */
void engine_stop_unguarded(struct engine *engine, const struct ticket *only);
/* Kills every run. The guarded ones become ambiguous. */
void engine_stop(struct engine *engine);

/* The guarded runs that have started, and whose outcomes are not in their receipts yet. Each would
 * become ambiguous if the worker ended now. */
size_t engine_count_unsettled(const struct engine *engine);

/* How long the oldest result has been waiting for Kafka. */
int64_t engine_longest_publishing_ms(const struct engine *engine);

/* Short names for the ports that the core uses most. */

static inline int64_t engine_now_ms(const struct engine *engine)
{
    return engine->ports->timers.monotonic_ms();
}

static inline int64_t engine_unix_ms(const struct engine *engine)
{
    return engine->ports->timers.unix_ms();
}

static inline void engine_post(const struct engine *engine, struct task *task)
{
    engine->ports->timers.post(engine->loop, task);
}

static inline void engine_post_after(const struct engine *engine, struct task *task, int64_t ms)
{
    engine->ports->timers.post_after(engine->loop, task, ms);
}

#define engine_log(engine, level, ...) (engine)->ports->log.line(LOG_LEVEL_##level, __VA_ARGS__)
