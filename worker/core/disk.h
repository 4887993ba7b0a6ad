/* Watches whether the --state-dir takes files, makes room there, and holds the runs that need it.
 */
#pragma once

#include "worker/core/hold.h"

/* Until disk_watch(), no run waits for it: each fails with its own error. It must not move. */
struct disk {
    struct hold hold;
    struct error fault; /* What the last check found. */
    bool is_watched;
    bool has_shrunk; /* It has dropped cached trees for a run, which is to be tried again. */
    bool is_checking;
    struct task check, checked;

    struct chore chore; /* Owns what follows while it is under way. */
    struct error finding;
};

void disk_init(struct disk *disk, struct engine *engine);
void disk_watch(struct disk *disk);
/* The pool has stopped. */
void disk_done(struct disk *disk);

/* Whether it takes not even a small file. */
bool disk_is_failing(const struct disk *disk);
/* Why runs that need it would wait now, or NULL. */
const struct error *disk_trouble(const struct disk *disk);

/* Holds a run that needs the disk while disk_is_failing(). */
run_step disk_await_repair;
/* Whether a run that has failed for `cause` may succeed once the disk is mended, or has room. */
bool disk_has_caused(const struct disk *disk, const struct error *cause);
/* Holds such a run, and makes room for it. */
struct next disk_await_room(struct run *run, const struct error *cause);
