/* Reloads the config when asked, one reload at a time. For the loop's thread only. */
#pragma once

#include "worker/process/candidate.h"

/* The caller fills in `worker`, and zeroes the rest. It must not move. */
struct reload {
    struct worker worker;

    bool is_busy, is_asked_again;
    atomic_bool is_closed;
    struct pool *pool; /* NULL until the first reload. */
    struct task prepared, retired, cleaned;
    struct chore chore; /* Owns the next two while it is under way. */
    struct candidate *candidate;
    struct error failure;
};

/* If a reload is under way, one more follows it, as the files may have changed since it began. */
void reload_ask(struct reload *reload);
/* Call it when the worker begins to stop. No config is adopted from then on. */
void reload_close(struct reload *reload);
/* Waits for the step that is under way on another thread. */
void reload_stop(struct reload *reload);
/* Call it after reload_stop(), when the engine's pool has stopped too. */
void reload_done(struct reload *reload);
