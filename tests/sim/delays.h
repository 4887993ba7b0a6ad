/* Delayed requests: what the checks make of them, and their scenarios. */
#pragma once

#include "tests/sim/job.h"

#define DELAYED_TOPIC FLEET ".delayed"

/* When the job may start, in milliseconds since 1970. That is its timestamp unless it is delayed.
 */
int64_t job_due_ms(const struct job *job);
/* Whether it has a copy and a `delayed` record, so that its offset may be committed.
 */
bool job_is_put_off(const struct job *job);
/* For a job with `not_before`: a job of its key that has started, or that has its result too,
 * although it was sent later and is due no earlier. NULL if there is none. */
const struct job *job_overtaker(const struct job *job, bool by_result);

void check_start_is_due(const struct job *job);
/* Whether compaction has removed a record of the delayed topic. */
bool log_has_compacted(const struct log *log, int64_t offset);
/* At the end. */
void check_copies_are_gone(void);

void prepare_many_delays(void);
void prepare_delay_frees_key(void);
void prepare_delayed_batch(void);
void prepare_delayed_run_moves(void);
void prepare_delay_cancelled(void);
void prepare_copy_is_late(void);
void prepare_copy_is_unconfirmed(void);
void prepare_delayed_killer(void);
void verify_delay_was_committed(void);
