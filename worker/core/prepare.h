/* The second stage: gets all that a run needs, and compiles its plan. */
#pragma once

#include "worker/core/ports.h"
#include "worker/core/step.h"

enum files_state {
    FILES_WANTED,
    FILES_LEASED, /* The run has its workspace's lease, or needs none. */
    FILES_LOADED,
};

struct preparation {
    struct tree_request tree;
    struct run_files *files; /* NULL unless the request moves files. */
    enum files_state files_state;
    struct error load_failure;
    struct secrets secrets;
    struct plan plan;
};

/* Gets the first thing that the run still lacks. With all in hand, it goes on to guard_begin(). */
run_step prepare_next;
/* For the lead of a batch, which has its slot. Sets its plan, or its refusal. */
struct next prepare_compile(struct run *run, run_step *then);
void prepare_done(struct run *run);

/* Gives back the lease, the files and the plan that names them. prepare_next() gets them again. */
void prepare_drop_files(struct run *run);
/* Frees all but the secrets, which a result that has to be cut still needs. */
void prepare_release(struct run *run);
/* Gives the plan, once it tells the unit which attempt this is. */
const struct plan *prepare_plan_for(struct run *run, int64_t attempt);
/* The workspace's next revision. Its key is NULL unless the run has changed a workspace. */
struct commit prepare_commit(const struct run *run);
