/* A plan is all that a backend sees of a request: a sandbox, and steps to run in it one after
 * another until one fails. An outcome is what came of it. */
#pragma once

#include "shared/unit/limits.h"
#include "worker/sandbox/protocol.h"

#define PLAN_STEPS_MAX 4
/* How much of a command's standard output, and of its standard error, is kept. */
#define STREAM_BYTES_MAX MIB

struct step {
    struct step_spec spec;
    struct buffer input;
    size_t output_limit;
    bool keeps_ends; /* Of a stream that passes its limit, the end is kept instead of the start. */
};

/* Zeroed, it is empty. */
struct plan {
    struct sandbox_spec sandbox;
    struct limits limits;
    struct step steps[PLAN_STEPS_MAX];
    size_t step_count;
    size_t main_step;          /* The one that the request is about; the others only serve it. */
    int64_t shared_timeout_ms; /* For all of its commands together; 0 if each has only its own. */
};

struct capture {
    struct buffer bytes;
    bool truncated;
};

struct step_outcome {
    struct step_exit exit;
    struct capture output;
    struct capture errors;
};

struct outcome {
    struct step_outcome steps[PLAN_STEPS_MAX];
    size_t step_count; /* Those that were seen to end. */
    struct sandbox_end end;
    int64_t wall_us;
    bool stopped; /* At the worker's wish. */
};

/* Starts a plan whose sandbox has these limits, which are resolved, and the files of `tree`. */
void plan_init(struct plan *plan, const struct limits *limits, const char *tree);

/* Adds a step that moves the file `name`, and gives it. */
struct step *plan_add_helper(struct plan *plan, enum step_kind kind, const char *name,
                             const char *directory);
/* Adds the main step, and gives it. It has no arguments yet, and only the sandbox's variables. */
struct step *plan_add_command(struct plan *plan, const char *directory, const char *python);

void plan_done(struct plan *plan);
void outcome_done(struct outcome *outcome);
