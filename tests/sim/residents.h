/* Resident units: which units a seed makes resident, how their processes fare, the checks on their
 * reuse, and their scenarios. sandbox.c has their sandboxes. */
#pragma once

#include "tests/sim/job.h"
#include "worker/plan/plan.h"

/* The process of a resident, as the world sees it. */
struct resident {
    const struct plan *plan; /* The one that it was started with. */
    int calls;
    bool has_loaded, is_called;
};

enum load_fate {
    LOAD_SUCCEEDS,
    LOAD_FAILS,
    LOAD_HANGS,
};

/* Without this call, no unit is resident. */
void residents_choose(void);
void residents_add_to_manifest(struct json *manifest);

enum load_fate resident_begin_load(int64_t *ret_duration_us);
/* Whether a resident dies by itself at one of the moments at which it could. */
bool resident_meets_death(const struct resident *resident);
/* Call it as the resident reads the job's call. */
void check_call(struct resident *resident, const struct job *job);
/* Whether a load has failed, or a resident has died before its first call. */
bool residents_have_failed(void);

void prepare_resident_faults(void);
void prepare_resident_burst(void);
void verify_resident_burst(void);
void prepare_resident_backlog(void);
void prepare_slow_load(void);
void prepare_failed_load(void);
void verify_failed_load(void);
void prepare_residents_give_way(void);
void prepare_residents_die(void);
