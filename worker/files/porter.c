#include "worker/files/porter.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/redis/reclaim.h"

#define THREADS 4
#define SWEEP_INTERVAL_MS (600 * MS_PER_SECOND)

/* Of all the workers that wake in an interval, the first does it. */
static int reclaim_if_due(const struct porter *porter, struct error *err)
{
    DONE(stash_done) struct stash stash = { 0 };
    DONE(redis_reply_done) struct redis_reply turn = { 0 };
    AUTO(redis_free) struct redis *heads = NULL;
    AUTO_FREE char *key = string_format("%s:stash:reclaimed", porter->fleet);
    AUTO_FREE char *rest = string_format("%d", (int)(SWEEP_INTERVAL_MS * 9 / 10));
    if (stash_open(porter->blobs, porter->fleet, "", &stash, err) < 0 ||
        redis_call(stash.redis, REDIS_WORDS("SET", key, "1", "NX", "PX", rest), &turn, err) < 0)
        return -1;
    if (!*redis_reply_text(&turn, 0))
        return 0;
    if (redis_connect(porter->heads, &heads, err) < 0)
        return -1;
    return reclaim(&stash, &(struct workspaces){ heads, porter->fleet }, err);
}

static void sweep(struct chore *chore)
{
    struct error err;
    if (reclaim_if_due(CONTAINER_OF(chore, struct porter, sweeping), &err) < 0)
        log_warning("blobs are not reclaimed for now: %s", err.message);
}

static void begin_sweep(struct task *task)
{
    struct porter *porter = CONTAINER_OF(task, struct porter, sweep);
    pool_submit(porter->pool, &porter->sweeping);
}

static void schedule_sweep(struct task *task)
{
    struct porter *porter = CONTAINER_OF(task, struct porter, swept);
    loop_post_after(porter->loop, &porter->sweep, SWEEP_INTERVAL_MS);
}

int porter_start(struct porter *porter, struct error *err)
{
    porter->leases.loop = porter->loop;
    porter->sweep.run = begin_sweep;
    porter->swept.run = schedule_sweep;
    porter->sweeping = (struct chore){ .work = sweep, .done = &porter->swept };
    return pool_new(porter->loop, THREADS, &porter->pool, err);
}

int porter_connect(struct porter *porter, const struct porter_options *options, struct error *err)
{
    porter->blobs = options->blobs;
    porter->heads = options->heads;
    porter->fleet = porter->leases.fleet = options->fleet;
    porter->budget = options->budget;
    porter->keep_ms = options->keep_ms;
    porter->leases.lease_ms = options->lease_ms;

    DONE(stash_done) struct stash stash = { 0 };
    if (stash_open(options->blobs, options->fleet, "", &stash, err) < 0)
        return -1;
    if (stash_set_terms(&stash, options->budget, options->keep_ms, err) < 0)
        log_warning("commands cannot learn this worker's --blob-mb: %s", err->message);
    schedule_sweep(&porter->swept);
    const struct line_options line = {
        porter->loop,
        options->heads,
        workspace_script,
        "Runs on workspaces wait until Redis is back",
    };
    return line_open(&line, &porter->leases.line, err);
}

void porter_stop(struct porter *porter)
{
    pool_free(TAKE(porter->pool));
}

void porter_done(struct porter *porter)
{
    task_cancel(&porter->sweep);
    task_cancel(&porter->swept);
    leases_done(&porter->leases);
}
