#include "worker/files/transfers.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/store/reclaim.h"

#define THREADS 4
#define SWEEP_INTERVAL_MS (600 * MS_PER_SECOND)

/* Only the first worker that wakes in an interval reclaims blobs. */
static int reclaim_if_due(const struct transfers *transfers, struct error *err)
{
    DONE(blob_store_done) struct blob_store blobs = { 0 };
    DONE(redis_reply_done) struct redis_reply turn = { 0 };
    AUTO(redis_free) struct redis *heads = NULL;
    AUTO_FREE char *key = blob_store_key(transfers->fleet, "reclaimed");
    struct digits rest = text_of_integer(SWEEP_INTERVAL_MS * 9 / 10);
    if (blob_store_open(transfers->blobs, transfers->fleet, "", &blobs, err) < 0 ||
        redis_call(blobs.redis, REDIS_WORDS("SET", key, "1", "NX", "PX", rest.text), &turn, err) <
            0)
        return -1;
    if (!*redis_reply_text(&turn, 0))
        return 0;
    if (redis_connect(transfers->heads, &heads, err) < 0)
        return -1;
    return reclaim(&blobs, &(struct workspaces){ heads, transfers->fleet }, err);
}

static void sweep(struct chore *chore)
{
    struct error err;
    if (reclaim_if_due(CONTAINER_OF(chore, struct transfers, sweep_chore), &err) < 0)
        log_warning("blobs are not reclaimed for now: %s", err.message);
}

static void begin_sweep(struct task *task)
{
    struct transfers *transfers = CONTAINER_OF(task, struct transfers, sweep);
    pool_submit(transfers->pool, &transfers->sweep_chore);
}

static void schedule_sweep(struct task *task)
{
    struct transfers *transfers = CONTAINER_OF(task, struct transfers, swept);
    loop_post_after(transfers->loop, &transfers->sweep, SWEEP_INTERVAL_MS);
}

int transfers_start(struct transfers *transfers, struct error *err)
{
    transfers->leases.loop = transfers->loop;
    transfers->sweep.run = begin_sweep;
    transfers->swept.run = schedule_sweep;
    transfers->sweep_chore = (struct chore){ .work = sweep, .done = &transfers->swept };
    return pool_new(transfers->loop, THREADS, &transfers->pool, err);
}

int transfers_connect(struct transfers *transfers, int64_t budget, int64_t lease_ms,
                      struct error *err)
{
    transfers->leases.fleet = transfers->fleet;
    transfers->leases.lease_ms = lease_ms;

    DONE(blob_store_done) struct blob_store blobs = { 0 };
    if (blob_store_open(transfers->blobs, transfers->fleet, "", &blobs, err) < 0)
        return -1;
    if (blob_store_set_terms(&blobs, budget, transfers->keep_ms, err) < 0)
        log_warning("commands cannot learn this worker's --blob-mb: %s", err->message);
    schedule_sweep(&transfers->swept);
    const struct pipeline_options pipeline = { transfers->loop, transfers->heads, workspace_script,
                                               "Runs on workspaces wait until Redis is back" };
    return pipeline_open(&pipeline, &transfers->leases.pipeline, err);
}

void transfers_stop(struct transfers *transfers)
{
    pool_free(TAKE(transfers->pool));
}

void transfers_done(struct transfers *transfers)
{
    task_cancel(&transfers->sweep);
    task_cancel(&transfers->swept);
    leases_done(&transfers->leases);
}
