/* The runs that a rerun has to consider, each with its latest verdict. No I/O happens here.
 *
 * The trail is read twice, as its partitions come in any order. The first reading notes the runs
 * that have any verdict which matches. The second finds all else that is known of those runs. So
 * memory grows with the number of matches, and not with the trail. */
#pragma once

#include "producer/client/runs/selection.h"
#include "shared/record/deferred.h"
#include "shared/record/parent.h"
#include "shared/record/result.h"

#define RERUN_RUNS_MAX 100000

struct record_place {
    const char *topic;
    int64_t partition, offset;
};

/* Its texts belong to the set of candidates. */
struct candidate {
    char *run_id;
    /* For each deferred partition, the offset after the run's last copy that has a verdict, and
     * after its last that is uncommitted or delayed. Added request partitions move a run's copies.
     */
    int64_t answered_ends[DEFERRED_PARTITIONS], sent_ends[DEFERRED_PARTITIONS];
    int64_t last_element_ms; /* The time of the latest verdict of any of its elements, or 0. */

    /* The rest is from the latest verdict. */
    struct standing standing;
    enum result_status status;
    const char *tenant, *unit_id, *reason;
    const char *parent_id; /* NULL unless it is an element. */
    size_t index, count;
    struct record_place source, origin; /* They differ for a copy. */
    struct digest operation_key, input_digest, request_digest, request_hash, result_digest;
    bool is_guarded, has_receipt;
    bool is_selected; /* By all but its status. */
};

/* Zeroed but for `selection`, it is empty. */
struct candidates {
    const struct selection *selection;
    struct map by_run;    /* By run_key(). */
    struct map successes; /* Has a key for each operation of a candidate. */
    struct map words;
    bool is_overfull; /* More than RERUN_RUNS_MAX runs have matched. */
};

/* These take any audit record, in the first reading and in the second. */
void candidates_note(struct slice bytes, struct place place, void *context);
void candidates_update(struct slice bytes, struct place place, void *context);
/* After both readings: takes an uncommitted record of the deferred topic. */
void candidates_note_copy(struct candidates *candidates, const struct kafka_record *copy);
void candidates_done(struct candidates *candidates);

struct parent candidate_parent(const struct candidate *candidate);
/* Whether a copy of the run has no verdict yet, and where that copy is. */
bool candidate_find_pending(const struct candidate *candidate, struct copy_place *ret_copy);
/* Whether the trail has a success of the candidate's operation, under any run id. */
bool candidates_know_success(const struct candidates *candidates,
                             const struct candidate *candidate);
/* Whether a rerun takes runs that have this status. */
bool rerun_takes_status(const struct selection *selection, const char *status);
