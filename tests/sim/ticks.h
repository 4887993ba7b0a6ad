/* The fleet's schedules, and the checks of their ticks. A tick becomes a job when a worker first
 * names it, so the checks of the guarantees hold for ticks too, and every tick counts as guarded.
 */
#pragma once

#include "tests/sim/job.h"

/* Its ticks lie in the first half minute. */
struct sim_schedule {
    int every_seconds;
    const char *overlap, *missed;
    enum job_kind kind; /* Of a unit; or JOB_ORDER, for the bound topic. */
    enum route_id route;
    int64_t duration_us;
    int failures;
};

void ticks_add_schedule(struct sim_schedule schedule);
/* Adds none to three schedules, and a fault that waits for a tick. */
void ticks_choose(void);
/* A worker's flag --schedules, for the caller to free. Each worker has another input there, as
 * during a deploy. */
char *ticks_flag(int worker);

/* NULL unless `id` is the run id of a tick. */
struct job *tick_named(const char *id);

/* Whether a worker sends the record to fire a tick. If so, this checks it. */
bool check_tick_sent(const struct process *process, const struct kafka_record *record);
void check_tick_polled(struct job *job, const struct kafka_record *record);
/* For each audit event that a worker sends. */
void check_tick_event(const struct json *event);
/* The run id of a tick that is neither sent nor skipped, or NULL. The caller frees it. */
char *ticks_find_missing(void);
/* For a scenario: how many ticks have started, and how many were skipped for that cause. */
int ticks_count_started(void);
int ticks_count_skipped(const char *cause);
