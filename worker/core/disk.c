/* There are two ways to learn of a full disk. A check that fails keeps back every run that needs
 * the disk. A run whose own files do not fit waits alone, as smaller ones may. */
#include "worker/core/disk.h"

#include "shared/base/log.h"
#include "worker/core/run.h"

#define CHECK_INTERVAL_MS 2000
#define FAILING_CHECK_INTERVAL_MS 500
/* Dropped trees are removed in the background. */
#define REMOVAL_MS 100

static void look(struct chore *chore)
{
    struct disk *disk = CONTAINER_OF(chore, struct disk, chore);
    struct error err;
    bool has_failed = store_check(disk->hold.engine->environments->store, &err) < 0;
    disk->finding = has_failed && store_is_at_fault(&err) ? err : (struct error){ 0 };
}

static void check(struct task *task)
{
    struct disk *disk = CONTAINER_OF(task, struct disk, check);
    disk->is_checking = true;
    pool_submit(disk->hold.engine->pool, &disk->chore);
}

/* On a disk that is read-only or broken, the cache is worth more than ever. */
static bool make_room(struct disk *disk, const struct error *cause)
{
    return store_is_full(cause) && tree_cache_shrink(&disk->hold.engine->environments->tree_cache);
}

static void on_checked(struct task *task)
{
    struct disk *disk = CONTAINER_OF(task, struct disk, checked);
    bool was_failing = disk_is_failing(disk);
    disk->is_checking = false;
    disk->fault = disk->finding;
    int64_t wait_ms = CHECK_INTERVAL_MS;
    if (disk_is_failing(disk)) {
        if (!was_failing)
            log_warning("%s. Runs that need the --state-dir wait, and the others go on; make room "
                        "there, or mend the disk",
                        disk->fault.message);
        wait_ms = make_room(disk, &disk->fault) ? REMOVAL_MS : FAILING_CHECK_INTERVAL_MS;
    } else if (was_failing) {
        log_info("the --state-dir takes files again");
        hold_try_kept_back(&disk->hold);
    }
    if (disk->has_shrunk && !disk_is_failing(disk)) {
        disk->has_shrunk = false;
        hold_try(&disk->hold);
    }
    loop_post_after(disk->hold.engine->loop, &disk->check, wait_ms);
}

void disk_init(struct disk *disk, struct engine *engine)
{
    *disk = (struct disk){
        .check.run = check,
        .checked.run = on_checked,
        .chore = { .work = look, .done = &disk->checked },
    };
    hold_init(&disk->hold, engine, NULL);
}

void disk_watch(struct disk *disk)
{
    disk->is_watched = true;
    loop_post(disk->hold.engine->loop, &disk->check);
}

void disk_done(struct disk *disk)
{
    task_cancel(&disk->check);
    task_cancel(&disk->checked);
}

bool disk_is_failing(const struct disk *disk)
{
    return disk->fault.code != ERR_NONE;
}

const struct error *disk_trouble(const struct disk *disk)
{
    if (disk_is_failing(disk))
        return &disk->fault;
    return disk->hold.runs > 0 ? &disk->hold.cause : NULL;
}

enum stage run_await_disk(struct run *run)
{
    struct disk *disk = &run->engine->disk;
    enum stage stage = run_keep_back(run, &disk->hold);
    disk->hold.cause = disk->fault;
    return stage;
}

bool run_was_failed_by_disk(const struct run *run, const struct error *cause)
{
    return run->engine->disk.is_watched && store_is_at_fault(cause) && !store_is_too_small(cause);
}

enum stage run_await_room(struct run *run, const struct error *cause)
{
    struct disk *disk = &run->engine->disk;
    enum stage stage = run_hold(run, &disk->hold, cause); /* It gives back what it had written. */
    disk->has_shrunk |= make_room(disk, &disk->hold.cause);
    if (!disk->is_checking && !disk_is_failing(disk))
        loop_post_after(run->engine->loop, &disk->check, REMOVAL_MS);
    return stage;
}
