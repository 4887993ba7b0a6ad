#include "tests/sim/batches.h"
#include "tests/sim/checks.h"
#include "tests/sim/delays.h"
#include "tests/sim/pauses.h"
#include "tests/sim/quotas.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"
#include "worker/core/window.h"

/* A worker goes by what it has read of the registry within the last second. The rest is the time
 * that this reading and the start take. */
#define REVOCATION_NOTICE_US (1200 * MILLISECONDS)
#define CANCEL_NOTICE_US SECONDS
#define ANY_DELAY (MISHAP_FREEZE | MISHAP_KAFKA_AWAY | MISHAP_REDIS_AWAY | MISHAP_REDIS_LOSS)

static struct list running;
static int64_t revoked_us[3]; /* By version. */

void check_revoked(int version)
{
    revoked_us[version] = now_us();
}

bool job_is_revoked(const struct job *job)
{
    return job->kind == JOB_REVOCABLE && revoked_us[job->version ? job->version : 1] > 0;
}

static void check_at_most_once(const struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct operation *operation = job->operation;
    bool is_rerun = job->reopens > 0 && job->reopens == operation->starts &&
                    !(operation->answer && operation->answer->exit_code == 0);
    if (is_rerun) {
        operation->answer = NULL;
        operation->rerun_attempt = attempt->number;
    }
    if (++operation->starts > 1 && job->kind != JOB_UPSERT && !is_rerun)
        fail("guarantee 3: %s starts, although its operation has started before (its first request "
             "is %s)",
             job->id, LIST_FIRST(&operation->jobs, struct job, in_operation)->id);
    if (operation->answer && !operation_has_lost_lease(operation))
        fail("guarantee 4: %s starts, although the result of %s is stored", job->id,
             operation->answer->job->id);
    if (setup.is_once)
        return;
    struct taker *taker = job_taker(job, attempt->process);
    if (taker->announcements-- == 0)
        fail("guarantee 3: %s starts before its `started` record and a seal are acknowledged",
             job->id);
    if (operation->marks < operation->starts)
        fail("guarantee 6: %s starts, although Redis has not noted that in its receipt", job->id);
}

/* The exceptions to key order that lie with this attempt. */
static bool is_astray(const struct attempt *attempt)
{
    const struct job *job = attempt->job;
    if (job_log_has_changed(job))
        return true;
    bool is_expelled = coordinator_owner(job->log) != attempt->process &&
                       job_has_suffered(job, MISHAP_EXPULSION | SILENCE);
    if (!job->operation)
        return is_expelled;
    return (is_expelled && job->results > 0) || (operation_has_lost_lease(job->operation) &&
                                                 operation_has_suffered(job->operation, SILENCE));
}

static void check_key_order(const struct attempt *attempt)
{
    const struct job *job = attempt->job, *latest = job->lane->latest_started;
    LIST_FOR_EACH(other, &running, struct attempt, link) {
        if (other->job->lane != job->lane || (attempt->batch && other->batch == attempt->batch) ||
            (other->job != job && job->parent && other->job->parent == job->parent))
            continue;
        tally(TALLY_OVERLAPS);
        if (!is_astray(attempt) && !is_astray(other))
            fail("guarantee 5: %s starts while %s, which has the same key, is running", job->id,
                 other->job->id);
    }

    if (!latest || job_record(latest)->number <= job_record(job)->number)
        job->lane->latest_started = job;
    else if ((!job->delay_us || (latest = job_overtaker(job, false))) && !is_astray(attempt) &&
             !job_log_has_changed(latest) &&
             !(job->starts + job->results > 0 && job_may_repeat(job)))
        fail("guarantee 5: %s starts after %s, which has the same key and was sent later", job->id,
             latest->id);
}

static void check_workspace_is_free(const struct attempt *attempt)
{
    const struct job *job = attempt->job;
    LIST_FOR_EACH(other, &running, struct attempt, link)
        if (other->job->workspace == job->workspace && other->job->route == job->route &&
            !job_has_suffered(job, SILENCE) && !job_has_suffered(other->job, SILENCE))
            fail("guarantee 8: %s starts while %s is running on its workspace", job->id,
                 other->job->id);
}

static void check_permission(const struct attempt *attempt, int version, int64_t memory_bytes)
{
    const struct job *job = attempt->job;
    if (job->kind >= JOB_PASSED_OVER)
        fail("guarantee 6: %s starts, although it must not run", job->id);
    if (memory_bytes != job_memory_mb(job) * (int64_t)MIB)
        fail("guarantee 6: %s starts without its limit on memory", job->id);
    if (job->deadline_us && now_us() > job->deadline_us + MILLISECONDS)
        fail("guarantee 6: %s starts after its deadline", job->id);
    if (job->kind != JOB_REVOCABLE || revoked_us[version] == 0)
        return;
    if (revoked_us[version] < job->send_us ||
        (now_us() > revoked_us[version] + REVOCATION_NOTICE_US &&
         !process_has_suffered(attempt->process, ANY_DELAY, revoked_us[version])))
        fail("guarantee 6: %s starts with version %d, which is revoked", job->id, version);
}

/* A worker takes no record while a window of others lacks nothing but a slot. */
static void check_window(const struct job *job)
{
    int window = setup.window > 2 * setup.slots ? setup.window : 2 * setup.slots;
    const struct log *log = job->log;
    int64_t first = log->committed < 0 ? 0 : log->committed;
    /* Reserved slots may keep half of the budget. */
    bool may_lack_memory = setup.memory_mb / 2 < setup.slots * JOB_MEMORY_MB;
    if (log->cut_us > 0 || may_lack_memory || job->offset - first < window)
        return;
    int ready = 0;
    for (int64_t at = first; at < job->offset; at++) {
        const struct job *earlier = job_of_record(log->records[at]);
        ready += earlier->kind == JOB_PURE && !earlier->lane && !job_has_quota(earlier) &&
                 !job_is_batched(earlier) && !earlier->delay_us && !earlier->operation &&
                 !job_has_met_pause(earlier) && !job_is_done(earlier);
    }
    if (ready >= window)
        fail("guarantee 7: %s is taken behind %d records that could run, in a window of %d",
             job->id, ready, window);
}

WRAP(partition_offer);
void WRAPPED(partition_offer)(struct partition *partition, struct kafka_record *record,
                              int64_t now_us)
{
    if (!setup.is_once)
        check_window(job_of_record(record));
    REAL(partition_offer)(partition, record, now_us);
}

void check_attempt_start(struct attempt *attempt, int version, int64_t memory_bytes)
{
    struct job *job = attempt->job;
    tally(TALLY_STARTS);
    trace_detail(attempt->process->name, "starts %s in a sandbox", job->id);
    check_permission(attempt, version, memory_bytes);
    check_start_is_due(job);
    check_not_paused(attempt);
    if (job->operation && !attempt->is_repeat)
        check_at_most_once(attempt);
    if (job->lane)
        check_key_order(attempt);
    if (job->workspace)
        check_workspace_is_free(attempt);
    check_quotas_at_start(attempt);
    if (job->starts++ == 0)
        job->first_started_us = now_us();
    list_append(&running, &attempt->link);
}

void check_attempt_end(struct attempt *attempt, const char *how)
{
    const struct job *job = attempt->job;
    trace_detail(attempt->process->name, "%s %s", job->id, how);
    link_remove(&attempt->link);
    check_quotas_at_end(attempt);
    if (attempt->has_exited && job->cancel_us && now_us() > job->cancel_us + CANCEL_NOTICE_US &&
        !attempt_serves_others(attempt, now_us() - CANCEL_NOTICE_US) &&
        !process_has_suffered(attempt->process, MISHAP_FREEZE | MISHAP_KAFKA_AWAY, job->cancel_us))
        fail("%s runs to its end, although it was cancelled over a second ago", job->id);
}

void check_busy_slots(const struct process *process, size_t busy)
{
    if (busy > (size_t)setup.slots)
        fail("guarantee 7: %s has %zu sandboxes, and %d slots", process->name, busy, setup.slots);
}

/* A worker ends only if it is told to, or if a server is away as it starts. */
void check_exit(const struct process *process)
{
    if (process_has_suffered(process, MISHAP_CRASH, 0))
        return;
    trace_headline(process->name, "exits with status %d", process->exit_status);
    bool was_cut_off = process_has_suffered(process, ANY_DELAY, process->started_us);
    if (process->exit_status == 0 ? !process->stopped_us && !setup.is_once
                                  : process->has_served || !was_cut_off)
        fail("%s has exited with status %d", process->name, process->exit_status);
}
