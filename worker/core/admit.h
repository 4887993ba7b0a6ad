/* The first stage: decodes a record, and decides whether its policy and its unit let it run. */
#pragma once

#include "shared/record/request.h"
#include "shared/unit/unit.h"
#include "worker/core/step.h"

struct admission {
    struct request request;
    const struct unit *unit; /* NULL if the request has none, or its unit is not found. */
    bool is_undecodable;
    bool is_skipped;    /* The `when` of its bound topic passes the record over. */
    bool is_parent;     /* The record has a `for_each` list, and does not run itself. */
    bool is_past_pause; /* Its topic was not paused when it was judged. */
    bool has_secrets;
    bool is_guarded;    /* It may have a side effect, or is a tick, so it needs a receipt. */
    bool is_idempotent; /* It may start again although it is guarded. */

    struct decoded_list *list; /* The decoded record of a parent or an element, or NULL. */
    char *decoded_id;
    struct unit *inline_unit;
    char *idempotency_key;
    struct digest record_digest, input_digest, operation_key, request_hash;
    struct digest collect_digest; /* "" without `collect`. */
};

run_step admit_begin;
/* For a run that has neither started nor a claim: forgets its attempt, and admits it anew. */
run_step admit_again;
/* Whether the config has been reloaded, or the run's topic paused, since the run was admitted. If
 * so, the run must not start. */
bool admit_is_outdated(const struct run *run);
void admit_done(struct run *run);

/* A decoded input may take forty times the memory of its record, so a run that waits drops it. */
void admit_drop_input(struct run *run);
/* Decodes the record again, if its input was dropped. Any thread that has the run may call this. */
int admit_restore_input(struct run *run, struct error *err);
/* Checks an input that has come from a blob against the unit's contract. */
int admit_blob_input(struct run *run, struct error *err);

/* True if the catalog is current. Otherwise the run's task is posted after a refresh. */
bool admit_knows_registry(struct run *run);
/* Whether the unit that the run was admitted with has been revoked since. */
bool admit_is_revoked(const struct run *run, struct error *ret_cause);
