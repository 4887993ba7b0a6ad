/* The causes for which docs/guarantees.md makes exceptions. */
#include "tests/sim/checks.h"
#include "tests/sim/fleet.h"

struct taker *job_taker(const struct job *job, const struct process *process)
{
    LIST_FOR_EACH(taker, &job->takers, struct taker, link)
        if (taker->process == process)
            return taker;
    return NULL;
}

bool job_has_suffered(const struct job *job, unsigned mishaps)
{
    LIST_FOR_EACH(taker, &job->takers, struct taker, link)
        if (process_has_suffered(taker->process, mishaps, job->first_polled_us))
            return true;
    return false;
}

bool operation_has_suffered(const struct operation *operation, unsigned mishaps)
{
    LIST_FOR_EACH(job, &operation->jobs, struct job, in_operation)
        if (job_has_suffered(job, mishaps))
            return true;
    return false;
}

bool operation_has_lost_lease(const struct operation *operation)
{
    return operation_has_suffered(operation, operation->has_lapsed ? MISHAP_CRASH | HURRY | SILENCE
                                                                   : MISHAP_REDIS_LOSS);
}

/* A Redis that goes back may bring back a position in the old log, and the change is met again. */
bool job_log_has_changed(const struct job *job)
{
    const struct log *log = job->log;
    return log && log->cut_us > 0 &&
           (log->cut_us >= job->send_us || job->reuses_offset ||
            process_has_suffered(fleet_template(), MISHAP_REDIS_LOSS, log->cut_us));
}

bool job_is_lost_with_position(const struct job *job)
{
    if (!job->reuses_offset || job->log->committed <= job->offset)
        return false;
    return process_has_suffered(fleet_template(), MISHAP_REDIS_AWAY | MISHAP_REDIS_LOSS,
                                job->cut_us) &&
           job->log->moved_us >= job->cut_us;
}

/* Until a worker learns that it has lost a partition, it may overwrite the next owner's notes. */
bool job_may_repeat(const struct job *job)
{
    const unsigned causes = MISHAP_CRASH | MISHAP_SECOND_SIGNAL | MISHAP_EXPULSION |
                            MISHAP_REFUSED_COMMIT | MISHAP_KAFKA_AWAY | MISHAP_STALLED_TOPIC |
                            MISHAP_REDIS_AWAY | MISHAP_REDIS_LOSS;
    /* The new owner of a partition cannot tell a frozen worker that has kept a run from a dead one.
     */
    if (job->polls > 1 && job->log->moved_us >= job->first_polled_us &&
        job_has_suffered(job, MISHAP_FREEZE))
        return true;
    return job->polls > 1 &&
           (job->copies > 1 || job_has_suffered(job, causes) || job_log_has_changed(job) ||
            job->log->lost_us >= job->first_polled_us);
}
