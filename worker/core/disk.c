/* There are two ways to learn of a full disk. A check that fails keeps back every run that needs
 * the disk. A run whose own files do not fit waits alone, as smaller ones may. */
#include "worker/core/disk.h"

#include "worker/core/fault.h"
#include "worker/core/run.h"

#define CHECK_INTERVAL_MS 2000
#define FAILING_CHECK_INTERVAL_MS 500
/* Dropped trees are removed in the background. */
#define REMOVAL_MS 100

static void look(struct chore *chore)
{
    struct disk *disk = CONTAINER_OF(chore, struct disk, chore);
    struct error err;
    const struct engine *engine = disk->hold.engine;
    bool has_failed = engine->ports->disk.check(engine->environments, &err) < 0;
    disk->finding = has_failed && fault_is_disks(&err) ? err : (struct error){ 0 };
}

static void check(struct task *task)
{
    struct disk *disk = CONTAINER_OF(task, struct disk, check);
    disk->is_checking = true;
    disk->hold.engine->ports->offload(disk->hold.engine->pool, &disk->chore);
}

/* On a disk that is read-only or broken, the cache is worth more than ever. */
static bool make_room(struct disk *disk, const struct error *cause)
{
    const struct engine *engine = disk->hold.engine;
    return fault_is_full_disk(cause) && engine->ports->disk.shrink_cache(engine->environments);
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
            engine_log(disk->hold.engine, WARNING,
                       "%s. Runs that need the --state-dir wait, and the others go on; make room "
                       "there, or mend the disk",
                       disk->fault.message);
        wait_ms = make_room(disk, &disk->fault) ? REMOVAL_MS : FAILING_CHECK_INTERVAL_MS;
    } else if (was_failing) {
        engine_log(disk->hold.engine, INFO, "the --state-dir takes files again");
        hold_try_kept_back(&disk->hold);
    }
    if (disk->has_shrunk && !disk_is_failing(disk)) {
        disk->has_shrunk = false;
        hold_try(&disk->hold);
    }
    engine_post_after(disk->hold.engine, &disk->check, wait_ms);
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
    engine_post(disk->hold.engine, &disk->check);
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

struct next disk_await_repair(struct run *run)
{
    struct disk *disk = &run->engine->disk;
    struct next next = hold_run(run, &disk->hold, NULL);
    disk->hold.cause = disk->fault;
    return next;
}

bool disk_has_caused(const struct disk *disk, const struct error *cause)
{
    return disk->is_watched && fault_is_disks(cause) && !fault_is_small_disk(cause);
}

struct next disk_await_room(struct run *run, const struct error *cause)
{
    struct disk *disk = &run->engine->disk;
    parking_leave_line(run); /* Its files may never fit, so it goes behind the parked runs. */
    /* This frees what the run had written, and may free the run. */
    struct next next = hold_run(run, &disk->hold, cause);
    disk->has_shrunk |= make_room(disk, &disk->hold.cause);
    if (!disk->is_checking && !disk_is_failing(disk))
        engine_post_after(disk->hold.engine, &disk->check, REMOVAL_MS);
    return next;
}
