/* Runs that wait until a fault is mended: those of one bound topic, or those that need the disk. */
#pragma once

#include "worker/loop/loop.h"

/* It is in force while it has runs. Others may read the first group of fields. */
struct hold {
    const char *topic; /* NULL for the disk's. */
    size_t runs;       /* Those that wait, and those that are being tried. */
    struct error cause;
    int64_t since_ms; /* On the monotonic clock. */

    struct engine *engine;
    bool is_costly; /* As fault_wait_ms() has it. */
    /* How long the fault took to show in a sandbox, or -1 if it showed before one was opened. */
    int64_t shows_after_ms;
    int64_t tried_ms;
    struct task review;
};

/* It needs no clean-up once its runs are gone. */
void hold_init(struct hold *hold, struct engine *engine, const char *topic);

/* Tries one of its runs now. */
void hold_try(struct hold *hold);
/* Tries all its runs that have not met the fault themselves. */
void hold_try_kept_back(struct hold *hold);
/* Lets all its runs go on, in the order in which they began. */
void hold_lift(struct hold *hold);
