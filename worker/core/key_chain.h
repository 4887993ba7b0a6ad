/* Successive records of one Kafka key in one batch.
 *
 * A record leaves the window only when the one before it in its key has ended. A batch takes such a
 * record ahead of its turn, and its run is chained to the run before it. Three rules keep the
 * order:
 *
 *   - A run that is ahead of its turn starts only in the batch of the run before it. If it would do
 *     anything else, or wait for long, its record goes back to the window.
 *   - When a run leaves its batch without a result, all that are chained behind it leave too.
 *   - A run publishes only after the run before it has begun to. */
#pragma once

#include "worker/core/step.h"

/* A run's. Zeroed, it is in no chain. */
struct key_chain {
    struct run *before, *after;
    bool was_taken_ahead;
    bool is_cut_off; /* A run before it has left without a result. */
    bool is_closed;  /* The record after it has been tried, and could not follow. */
    bool awaits_turn;
};

/* `run` is new, and its record is the next in the key of `before`. */
void key_chain_link(struct run *before, struct run *run);
/* Whether an earlier record of the run's key is unfinished, as the run was taken ahead. */
bool key_chain_is_ahead(const struct run *run);
/* For a run that is ahead, and has no claim: ends it, and leaves its record to its turn. */
run_step key_chain_put_back;

/* Call it when the run stops on its way to a start. Cuts off the runs behind it, unless it has its
 * result. */
void key_chain_note_stop(struct run *run);
/* Whether the run has to go to key_chain_await_turn() before it publishes. */
bool key_chain_holds_back(const struct run *run);
struct next key_chain_await_turn(struct run *run, run_step *then);
/* Call it when the run's result has its place among those of its key. */
void key_chain_pass_turn(struct run *run);
void key_chain_done(struct run *run);
