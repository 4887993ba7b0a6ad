/* One request on its way through the worker. For the files of this folder alone.
 *
 * A run is a state machine. A stage does its work and names the next. It may also start something,
 * and answer "later": the run's task then resumes it at `resume_at`. A run waits for one thing at a
 * time, so nothing else refers to it when it ends. */
#pragma once

#include "worker/core/engine.h"
#include "worker/core/provenance.h"
#include "worker/core/publication.h"
#include "worker/files/run_files.h"
#include "worker/plan/verdict.h"

/* More JSON than this would keep the loop for over a millisecond. */
#define HEAVY_BYTES (32 * KIB)

/* In the order of a guarded run that goes well. */
#define RUN_STAGES(X)                                                                              \
    X(STAGE_VET, stage_vet)                                                                        \
    X(STAGE_DECODE, stage_decode)                                                                  \
    X(STAGE_ADMIT, stage_admit)                                                                    \
    X(STAGE_CHECK, stage_check)                                                                    \
    X(STAGE_PREPARE, stage_prepare)                                                                \
    X(STAGE_PEEK, stage_peek)                                                                      \
    X(STAGE_PEEKED, stage_peeked)                                                                  \
    X(STAGE_PREPARED, stage_prepared)                                                              \
    X(STAGE_LEASE, stage_lease)                                                                    \
    X(STAGE_LEASED, stage_leased)                                                                  \
    X(STAGE_LOAD, stage_load)                                                                      \
    X(STAGE_LOADED, stage_loaded)                                                                  \
    X(STAGE_PLAN, stage_plan)                                                                      \
    X(STAGE_CLAIM, stage_claim)                                                                    \
    X(STAGE_CLAIMED, stage_claimed)                                                                \
    X(STAGE_START, stage_start)                                                                    \
    X(STAGE_STARTED, stage_started)                                                                \
    X(STAGE_ANNOUNCED, stage_announced)                                                            \
    X(STAGE_EXECUTE, stage_execute)                                                                \
    X(STAGE_EXECUTED, stage_executed)                                                              \
    X(STAGE_UNLOAD, stage_unload)                                                                  \
    X(STAGE_UNLOADED, stage_unloaded)                                                              \
    X(STAGE_CONCLUDE, stage_conclude)                                                              \
    X(STAGE_DESCRIBE, stage_describe)                                                              \
    X(STAGE_SETTLE, stage_settle)                                                                  \
    X(STAGE_SETTLED, stage_settled)                                                                \
    X(STAGE_CATCH_UP, stage_catch_up)                                                              \
    X(STAGE_RECORD, stage_record)                                                                  \
    X(STAGE_BURY, stage_bury)                                                                      \
    X(STAGE_BURIED, stage_buried)                                                                  \
    X(STAGE_PUBLISH, stage_publish)                                                                \
    X(STAGE_PUBLISHED, stage_published)                                                            \
    X(STAGE_RETRY, stage_retry)                                                                    \
    X(STAGE_BACK_OFF, stage_back_off)                                                              \
    X(STAGE_HOLD, stage_hold)                                                                      \
    X(STAGE_HELD, stage_held)                                                                      \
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
    GUARD_WANTED,   /* Its receipt has to be asked first. */
    GUARD_CLAIMED,  /* It holds the receipt, and has to settle it. */
    GUARD_RETRYING, /* It will not start again, and has to complete the receipt that it deferred. */
    GUARD_SETTLED,
};

struct run {
    struct engine *engine;
    struct ticket *ticket;
    struct provenance provenance;
    const struct policy *policy; /* The one that it is answered under. */
    struct link in_engine, in_slot_queue;
    struct task task;
    enum stage resume_at;
    struct chore chore;
    void (*computation)(struct run *run);
    bool has_slot;
    bool is_ahead;    /* As lead.h has it. */
    bool was_granted; /* It is about to resume with a slot that it has waited for. */
    bool is_parked;   /* It waits for something that may take long, and can be woken to give up. */

    struct hold *hold; /* NULL unless it waits until a fault is mended. */
    bool is_tried;     /* It has left that wait to find out whether the fault is still there. */
    bool is_kept_back; /* It has not met the fault itself. */
    int64_t held_ms;

    bool is_marked; /* The journal holds a death against its record. */

    char *id;
    bool is_identified;          /* From then on `id` never changes, so the loop may read it. */
    struct json *cancellation;   /* The control record. */
    struct broadcast *broadcast; /* NULL unless it is live, and has started. */
    int64_t received_ms, retry_at_ms;

    /* What follows belongs to one attempt. */
    struct request request;
    bool is_undecodable;
    bool is_skipped;         /* Its topic's `when` passes it over. */
    const struct unit *unit; /* NULL if it has none, or that is not found. */
    struct unit *inline_unit;
    struct digest record_digest, input_digest, operation_key, request_hash;
    struct digest collect_digest; /* "" without `collect`. */
    struct error refusal;         /* Why it does not run, if that is so. */
    int64_t started_ms, finished_ms;
    int64_t attempt, earlier_attempts;

    enum guard guard;
    struct token owner;
    char *about; /* What its receipt tells operators. */
    enum receipt_action asked;
    struct receipt_reply reply;
    struct task renewal;
    int64_t patience_ms;
    int64_t stale_at_ms; /* 0 unless it has been ahead. */
    bool has_peeked;
    bool is_replay;
    bool is_overdue; /* Its partition's next owner has given it up for ambiguous. */

    struct run_files *run_files; /* NULL unless it moves files. */
    struct error setback;        /* Of the last transfer. */
    struct json *unloaded;       /* Its result so far, with its files. */
    bool is_loaded, is_stranded;
    bool may_wait; /* For the blob store, once it has ended. */

    struct tree_request tree_request;
    bool has_secrets; /* Known from admission on, and so before they are read. */
    struct secrets secrets;
    struct plan plan;
    struct execution execution;
    bool was_executed;
    bool was_cut_short; /* By its cancellation. */

    bool is_concluded;
    bool is_dead_letter;
    bool is_to_be_held;    /* It never started, by an operator's fault, and gets no result. */
    int64_t retry_wait_ms; /* -1 unless another attempt follows. */
    struct buffer result_bytes;
    struct json *finished_event;
    struct letter letter;
    size_t unpublished_bytes; /* What it has added to the engine's count; 0 before that. */
    int64_t recorded_ms;
    struct kafka_header result_headers[4];
    struct token next_run_id; /* For the unit that its results topic is bound to. */
    struct publication publication;
};

#define X(name, function) enum stage function(struct run *run);
RUN_STAGES(X)
#undef X

/* Owns the ticket. The run starts with a slot. */
void run_begin(struct engine *engine, struct ticket *ticket);
void run_free(struct run *run);
/* Forgets the attempt. */
void run_rewind(struct run *run);
/* Ends the wait of a run that is parked. */
void run_wake(struct run *run);

/* Whether so many results wait for Kafka that no run should begin. */
bool engine_is_congested(const struct engine *engine);
/* Whether runs are short and queue for the cores, so that saving CPU beats being prompt. */
bool engine_is_crowded(struct engine *engine);
/* Keeps the journal's list of runs fresh for as long as there are any. */
void engine_show_soon(struct engine *engine);

/* Each of these six gives what a stage then returns. */
/* Resumes at `stage` when whatever was given `&run->task` posts it. */
enum stage run_later(struct run *run, enum stage stage);
/* The same, for a wait that may be long: it gives up its slot, and may be woken early. */
enum stage run_park(struct run *run, enum stage stage);
/* Gives up its slot, and goes on at `stage` in a moment, with the others that are put aside. In a
 * row, a stage finds its code in the processor's caches, from which any sandbox drives it. */
enum stage run_put_aside(struct run *run, enum stage stage);
/* Goes on at `stage` once the run has a slot. */
enum stage run_with_slot(struct run *run, enum stage stage);
/* Does `computation`, which touches only the run, and goes on at `stage`. If it is heavy, the pool
 * does it. */
enum stage run_compute(struct run *run, void (*computation)(struct run *run), bool is_heavy,
                       enum stage stage);
/* The same, always on `pool`. */
enum stage run_delegate(struct run *run, struct pool *pool, void (*computation)(struct run *run),
                        enum stage stage);

/* Posts the run's task after a wait that grows with each call. */
void run_post_patiently(struct run *run, int64_t longest_ms);
/* Gives its broadcast, which it makes if need be, or NULL unless it is live. */
struct broadcast *run_broadcast(struct run *run);
/* Gives its lease and its files back. */
void run_drop_run_files(struct run *run);
/* Whether its receipt's completion is to move a workspace on. */
bool run_has_commit(const struct run *run);
void run_release_slot(struct run *run);
/* Lets a run that has sent its claim do without its slot for now, if that is due. */
void run_go_ahead(struct run *run);
void run_fall_in(struct run *run);
/* Fills in `request`, and returns as binding_read() or request_decode() does. */
int run_read_request(struct run *run, struct error *err);
/* Whether work on its record is heavy. */
bool run_is_large(const struct run *run);
/* Whether its partition is being handed over, so that it must not start. */
bool run_is_unwanted(const struct run *run);
/* If not, its task is posted once it does. It keeps its slot: that is a round trip or an outage. */
bool run_knows_registry(struct run *run);
/* Whether the unit that it was admitted with has been revoked since, which is final. */
bool run_is_revoked(const struct run *run, struct error *ret_cause);
/* Deals with a unit that was revoked while its run waited, and with a refusal that holds its topic.
 * Gives STAGE_CLAIM if the run may go on. */
enum stage run_recheck_unit(struct run *run);
/* Sets `cancellation`, if there is one and it is not too late. */
void run_note_cancel(struct run *run);
/* Gives whether it has a `refusal`, after setting that if it is cancelled or past its deadline. */
bool run_is_refused(struct run *run);
/* Fails with ERR_TOO_MANY_CRASHES if its record has been in hand at `limit` deaths. */
int run_check_deaths(const struct run *run, int64_t limit, struct error *err);
bool run_is_suspect(const struct run *run);
/* Takes the suspect that may have a slot now out of its queue, or gives NULL. */
struct run *engine_next_suspect(struct engine *engine);
/* Whether a suspect has, or waits to have, the worker to itself. */
bool engine_is_reserved(const struct engine *engine);
/* Counts a death in advance, if that is due. Gives true if so, and then posts the run's task. */
bool run_accuse(struct run *run);
/* Takes back the death that was counted in advance, and all earlier ones if an attempt `has_ended`.
 */
void run_acquit(struct run *run, bool has_ended);
/* Adds an attempt that has ended to the engine's figures. */
void run_count_attempt(const struct run *run);
enum progress run_progress(const struct run *run);
/* What `retry_wait_ms` is to be, once the run is described. */
int64_t run_retry_wait(const struct run *run);

/* Holds. Those that give a stage forget the attempt if they hold the run. */
enum stage run_hold(struct run *run, struct hold *hold, const struct error *cause);
/* The same for a run that has not met the fault itself. */
enum stage run_keep_back(struct run *run, struct hold *hold);
/* Gives `stage` unless its topic is held. */
enum stage run_heed_topic_hold(struct run *run, enum stage stage);
/* Gives `stage` unless its `refusal` is one that holds its topic. */
enum stage run_hold_if_refused(struct run *run, enum stage stage);
/* For a run that needs the disk while disk_is_failing(). */
enum stage run_await_disk(struct run *run);
/* Whether it may succeed once the disk is mended, or has more room. */
bool run_was_failed_by_disk(const struct run *run, const struct error *cause);
/* For a run that was. */
enum stage run_await_room(struct run *run, const struct error *cause);
/* These tell its hold that it opens its sandbox, and that its attempt has ended. The second sets
 * `is_to_be_held`. */
void run_note_opening(struct run *run);
void run_note_end(struct run *run);
void run_leave_hold(struct run *run);

/* The records about a run. These touch only the run. */
/* Makes `result_bytes` and `finished_event`. */
void run_describe(struct run *run);
/* Makes both again, with the result at most `limit` bytes long. */
void run_describe_within(struct run *run, size_t limit);
/* Makes both again, for a run whose changes to its workspace come too late. */
void run_describe_conflict(struct run *run);
/* Makes `about`. */
void run_describe_operation(struct run *run, const char *idempotency_key);
void run_describe_cancellation(const struct run *run, struct error *ret_verdict);
/* An audit event with the fields that identify the run. */
struct json *run_event(const struct run *run, const char *name);
