/* One request on its way through the worker. For the files of this folder alone.
 *
 * A run is a state machine. A stage does its work and names the next. It may also start something,
 * and answer "later": the run's task then resumes it at `resume_at`. A run waits for one thing at a
 * time, so nothing else refers to it when it ends. */
#pragma once

#include "worker/run/engine.h"

/* More JSON than this would keep the loop for over a millisecond. */
#define HEAVY_BYTES (32 * KIB)

/* In the order of a guarded run that goes well. */
#define RUN_STAGES(X)                                                                              \
    X(STAGE_DECODE, stage_decode)                                                                  \
    X(STAGE_ADMIT, stage_admit)                                                                    \
    X(STAGE_CHECK, stage_check)                                                                    \
    X(STAGE_PREPARE, stage_prepare)                                                                \
    X(STAGE_PEEK, stage_peek)                                                                      \
    X(STAGE_PEEKED, stage_peeked)                                                                  \
    X(STAGE_PREPARED, stage_prepared)                                                              \
    X(STAGE_PLAN, stage_plan)                                                                      \
    X(STAGE_CLAIM, stage_claim)                                                                    \
    X(STAGE_CLAIMED, stage_claimed)                                                                \
    X(STAGE_START, stage_start)                                                                    \
    X(STAGE_STARTED, stage_started)                                                                \
    X(STAGE_EXECUTE, stage_execute)                                                                \
    X(STAGE_EXECUTED, stage_executed)                                                              \
    X(STAGE_CONCLUDE, stage_conclude)                                                              \
    X(STAGE_SETTLE, stage_settle)                                                                  \
    X(STAGE_SETTLED, stage_settled)                                                                \
    X(STAGE_RECORD, stage_record)                                                                  \
    X(STAGE_BURY, stage_bury)                                                                      \
    X(STAGE_BURIED, stage_buried)                                                                  \
    X(STAGE_PUBLISH, stage_publish)                                                                \
    X(STAGE_PUBLISHED, stage_published)                                                            \
    X(STAGE_GIVE_UP, stage_give_up)

enum stage {
#define X(name, function) name,
    RUN_STAGES(X)
#undef X
    STAGE_LATER,
    STAGE_FINISHED, /* The record is done with. */
    STAGE_LEFT,     /* It is left to the partition's next owner. */
};

enum guard {
    GUARD_NONE,
    GUARD_WANTED,  /* Its receipt has to be asked first. */
    GUARD_CLAIMED, /* It holds the receipt, and has to settle it. */
    GUARD_SETTLED,
};

struct run {
    struct engine *engine;
    struct ticket *ticket;
    const struct policy *policy;
    struct link in_engine, in_slot_queue;
    struct task task;
    enum stage resume_at;
    struct chore chore;
    void (*computation)(struct run *run);
    bool has_slot;
    bool is_parked; /* It waits for something that may take long, and can be woken to give up. */

    char *id;
    struct request request;
    bool is_undecodable;
    bool is_skipped;         /* Its topic's `when` passes it over. */
    const struct unit *unit; /* NULL for `exec`, and if there is none. */
    struct unit *inline_unit;
    struct digest record_digest, input_digest, operation_key, request_hash;
    struct error refusal; /* Why it does not run, if that is so. */
    int64_t received_ms, started_ms;
    int64_t attempt;

    enum guard guard;
    struct token owner;
    struct receipt_reply reply;
    struct task renewal;
    int64_t patience_ms;
    bool has_peeked;
    bool is_replay;

    struct requisition requisition;
    struct secrets secrets;
    struct plan plan;
    struct execution execution;
    bool was_executed;

    struct json *result;
    struct buffer result_bytes;
    struct json *finished_event;
    struct letter letter;
    size_t unpublished_bytes; /* What it has added to the engine's count; 0 before that. */
    unsigned refusals_for_size;
};

#define X(name, function) enum stage function(struct run *run);
RUN_STAGES(X)
#undef X

/* Owns the ticket. The run starts with a slot. */
void run_begin(struct engine *engine, struct ticket *ticket);
void run_free(struct run *run);

/* Each of these four gives what a stage then returns. */
/* Resumes at `stage` when whatever was given `&run->task` posts it. */
enum stage run_later(struct run *run, enum stage stage);
/* The same, for a wait that may be long: it gives up its slot, and may be woken early. */
enum stage run_park(struct run *run, enum stage stage);
/* Goes on at `stage` once the run has a slot. */
enum stage run_with_slot(struct run *run, enum stage stage);
/* Does `computation`, which touches only the run, and goes on at `stage`. If it is heavy, the pool
 * does it. */
enum stage run_compute(struct run *run, void (*computation)(struct run *run), bool is_heavy,
                       enum stage stage);

void run_release_slot(struct run *run);
/* Whether work on its record is heavy. */
bool run_is_large(const struct run *run);
/* Whether its partition is being handed over, so that it must not start. */
bool run_is_unwanted(const struct run *run);
/* Sets `refusal` if the request's deadline has passed. */
void run_check_deadline(struct run *run);

/* The records about a run. These touch only the run. */
/* Makes `result`, `result_bytes` and `finished_event`. */
void run_describe(struct run *run);
/* Makes the last two again, with the result at most `limit` bytes long. */
void run_describe_within(struct run *run, size_t limit);
/* An audit event with the fields that identify the run. */
struct json *run_event(const struct run *run, const char *name);
