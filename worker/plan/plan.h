/* A plan is all that a backend sees of a request: a sandbox, and steps to run in it one after
 * another. An outcome is what came of it. */
#pragma once

#include "shared/record/mount.h"
#include "shared/record/request.h"
#include "worker/sandbox/protocol.h"

/* How much of a command's standard output, and of its standard error, is kept. */
#define STREAM_BYTES_MAX MIB

struct step {
    struct step_spec spec;
    struct buffer input;
    int input_fd, output_fd; /* Borrowed files that stand in for its pipes, or -1. */
    size_t output_limit;
    bool keeps_ends;  /* Of a stream that passes its limit, the end is kept instead of the start. */
    bool keeps_tails; /* Its end is kept besides the start, in the capture's `tail`. */
    bool runs_anyway; /* Also after a failure, provided that the main step has started. */
};

/* Of a plan whose main step is a resident; see resident.h. Zeroed, it is none. */
struct resident_plan {
    int64_t load_ms;
    struct digest key, family; /* As in sandbox_pool.h. "" if the sandbox is not to be kept. */
    struct buffer call;        /* The line for the run. The step's timeout is this call's. */
    size_t unaddressed_size;
    struct token id;
    size_t answer_limit;
};

/* One request's part of the input of a batch; see batch.h. Zeroed, it is empty. */
struct batch_entry {
    struct buffer input;
    struct buffer run; /* Its item of "runs", without the attempt and the closing brace. */
    int64_t attempt;
};

struct batch_plan {
    size_t size; /* 0 unless the unit takes batches. */
    struct token id;
    struct batch_entry own_entry; /* Of the request that the plan was compiled from. */
};

/* Zeroed, it is empty. */
struct plan {
    struct sandbox_spec sandbox;
    struct limits limits;
    struct step *steps;
    size_t step_count, step_room;
    size_t main_step;          /* The one that the request is about; the others only serve it. */
    size_t more_main_steps;    /* Steps after it that run the other blocks of `code`. */
    int64_t shared_timeout_ms; /* For all of its commands together; 0 if each has only its own. */
    bool is_for_container;
    struct resident_plan resident;
    struct batch_plan batch;

    /* What follows only says how to read the outcome. */
    enum request_kind kind;
    bool has_large_output;
    struct json *blocks;     /* As code_blocks() gives them, without their code. */
    struct strings scaffold; /* Folders that it makes in the workspace for its own needs. */
};

struct capture {
    struct buffer bytes;
    bool truncated;
    size_t printed_bytes; /* Kept or not. */
    /* Empty unless it is truncated and its step `keeps_tails`: at least the last half limit. */
    struct buffer tail;
};

struct step_outcome {
    struct step_exit exit;
    struct capture output;
    struct capture errors;
    int64_t wall_us;
    bool was_skipped;
};

enum call_progress {
    CALL_UNSENT, /* Or provably not read. */
    CALL_SENT,
    CALL_ANSWERED,
};

struct outcome {
    struct step_outcome *steps; /* One for each of the plan's. */
    size_t step_room;
    size_t step_count; /* Those that were seen to end, or were skipped. */
    struct sandbox_end end;
    int64_t wall_us;
    bool stopped;     /* The worker stopped the run. */
    bool interrupted; /* By a live watcher. No more commands start, but the other steps do. */
    bool is_late;     /* Likewise, as the shared timeout is over. */
    bool is_reused;   /* The sandbox has served an earlier run. */

    /* Of a resident. The streams of its step are those of the call, or before that of the load. */
    enum call_progress call;
    struct capture answer;
};

/* Starts a plan whose sandbox has these limits, which are resolved, and the files of `tree`. */
void plan_init(struct plan *plan, const struct limits *limits, const char *tree);
/* For more steps than a unit's plan has. It moves the steps. */
void plan_make_room(struct plan *plan, size_t more);

void plan_add_mount(struct plan *plan, const char *source, const char *target,
                    enum mount_mode mode);
/* Adds a step that moves the file `name`, and gives it. */
struct step *plan_add_helper(struct plan *plan, enum step_kind kind, const char *name,
                             const char *directory);
/* Adds the main step, and gives it. It has no arguments yet, and only the sandbox's variables. */
struct step *plan_add_command(struct plan *plan, const char *directory, const char *python);
/* Lowers its timeout to `seconds`, unless that is 0. */
void step_shorten(struct step *step, double seconds);

struct sandbox_spec plan_copy_sandbox(const struct plan *plan);
struct step step_copy(const struct step *original);

bool plan_is_resident(const struct plan *plan);
bool plan_is_main_step(const struct plan *plan, size_t index);
/* Whether a step is left to run. If so, `step_count` is its index: those before it are skipped. */
bool plan_goes_on(const struct plan *plan, struct outcome *outcome);

void plan_done(struct plan *plan);
void batch_entry_done(struct batch_entry *entry);
void capture_done(struct capture *capture);
void outcome_init(struct outcome *outcome, const struct plan *plan);
/* Of all its streams. */
size_t outcome_bytes(const struct outcome *outcome);
void outcome_done(struct outcome *outcome);
