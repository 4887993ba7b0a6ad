/* The guarantees of docs/guarantees.md. The models call these with what the world can see, and
 * nothing here looks inside a worker. A violation fails the simulation at once, with the number of
 * the guarantee. Where the page makes an exception, the check wants its cause: a mishap of a worker
 * that had the request in hand, after it got it. */
#pragma once

#include "tests/sim/job.h"

/* check_records.c: guarantees 1 and 2, on what goes to Kafka. */

/* A record that a worker sends, as far as the checks care. */
struct sighting;
struct sighting *check_sent(const struct process *process, const struct kafka_record *record);
void check_written(struct sighting *sighting);
/* It is on its topic, but its sender is told that it has failed. */
void check_written_unknowingly(const struct sighting *sighting);
/* Ends the sighting. */
void check_reported(struct sighting *sighting, bool is_acknowledged);

/* Whether its topic refuses it for good. */
bool sighting_is_unwelcome(const struct sighting *sighting);

void check_polled(const struct process *process, const struct kafka_record *record);
void check_commit(const struct process *process, const struct log *log, int64_t offset);
/* Whether no worker has anything left to do for the job. */
bool job_is_done(const struct job *job);
/* Verifies the whole audit trail. */
void check_trail(void);

/* check_results.c: guarantee 4, and the order of results. */

void check_result(struct job *job, const struct json *result);
/* For each result that reaches its topic. */
void check_result_arrival(struct job *job, const char *verdict);
/* At the end. */
void check_expectation(const struct job *job);
void check_once_output(struct slice output);

/* check_runs.c: guarantees 3, 5, 6 and 7, on what starts in a sandbox. */

/* `version` is that of the unit, or 0. */
void check_attempt_start(struct attempt *attempt, int version, int64_t memory_bytes);
void check_attempt_end(struct attempt *attempt, const char *how);
void check_busy_slots(const struct process *process, size_t busy);
void check_revoked(int version);
/* Whether the job names a version that is revoked, or else all are. */
bool job_is_revoked(const struct job *job);
void check_exit(const struct process *process);

/* check_redis.c: what scripts do to receipts, and guarantee 8. */

void check_before_script(const char *key);
void check_after_script(const char *key);
/* Gives the listing of the files that an attempt has left. */
struct digest check_listing_made(struct attempt *attempt, const struct token *lease_owner);

/* excuses.c */

/* After any of these a lease in Redis may run out, or be gone. */
#define SILENCE (MISHAP_FREEZE | MISHAP_REDIS_AWAY | MISHAP_REDIS_LOSS)
/* After these a worker kills its guarded runs. */
#define HURRY (MISHAP_SECOND_SIGNAL | MISHAP_TIMED_DRAIN)
#define LOSS_OF_WORKER (MISHAP_CRASH | HURRY)

/* The entry of a worker that has been given the job's record, or NULL. */
struct taker *job_taker(const struct job *job, const struct process *process);
/* Whether a worker that was given the job has had one of `mishaps` since the job was first read. */
bool job_has_suffered(const struct job *job, unsigned mishaps);
/* The same for any job of the operation. */
bool operation_has_suffered(const struct operation *operation, unsigned mishaps);
/* Whether Redis has found its lease over after a crash or a silence, or has lost it. */
bool operation_has_lost_lease(const struct operation *operation);
/* Whether it was committed past in a changed log, of which Redis may have had no position. */
bool job_is_lost_with_position(const struct job *job);
bool job_log_has_changed(const struct job *job);
/* Whether its record may have been taken for unfinished although it was not. */
bool job_may_repeat(const struct job *job);
