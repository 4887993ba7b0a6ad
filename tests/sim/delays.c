#include "tests/sim/delays.h"

#include "shared/base/text.h"
#include "shared/record/delayed.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/kafka.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

#define YEAR_US (365 * 86400 * SECONDS)

int64_t job_due_ms(const struct job *job)
{
    bool is_order = job->route == ROUTE_BOUND && !job->is_tick;
    int64_t delay_us = is_order ? setup.order_delay_us : job->delay_us;
    return unix_us_at(job->send_us) / MILLISECONDS + delay_us / MILLISECONDS;
}

bool job_is_put_off(const struct job *job)
{
    return job->has_copy && job->is_delay_audited;
}

const struct job *job_overtaker(const struct job *job, bool by_result)
{
    for (int i = job->number + 1; i < job_count(); i++) {
        const struct job *other = job_at(i);
        if (other->lane == job->lane && other->starts > 0 && (!by_result || other->results > 0) &&
            job_due_ms(other) >= job_due_ms(job))
            return other;
    }
    return NULL;
}

void check_start_is_due(const struct job *job)
{
    int64_t early_ms = job_due_ms(job) - unix_us_at(now_us()) / MILLISECONDS;
    if (early_ms > 0)
        fail("%s starts %d ms before it is due", job->id, (int)early_ms);
}

static bool is_superseded(const struct log *log, int64_t offset)
{
    for (int64_t at = offset + 1; at < log->end; at++)
        if (slice_equal(log->records[at]->key, log->records[offset]->key))
            return true;
    return false;
}

/* Every second record goes as soon as it may, and the others never. */
bool log_has_compacted(const struct log *log, int64_t offset)
{
    return offset % 2 == 0 && text_equal(log->topic->name, DELAYED_TOPIC) &&
           is_superseded(log, offset);
}

/* A copy that is left would run again after the next handover. */
void check_copies_are_gone(void)
{
    const struct cluster_topic *topic = cluster_topic(DELAYED_TOPIC);
    for (const struct log *log = topic->logs; log < topic->logs + topic->count; log++) {
        for (int64_t at = 0; at < log->end; at++) {
            if (!log->records[at]->value.data || is_superseded(log, at))
                continue;
            const struct job *job = job_of_record(log->records[at]);
            if (!job_may_repeat(job) && !job->was_cut)
                fail("guarantee 4: %s has its result, and its copy is still there", job->id);
        }
    }
}

/* The scenarios. */

/* Partitions move often, so that copies are caught in each of their states. */
void prepare_many_delays(void)
{
    setup.delays_most = true;
    setup.workers = CHANCE_PICK(2, 3);
    workload_choose((int)chance_scaled(30, 300));
    faults_choose();
    for (int i = 0; i < 6; i++) {
        const struct job *job = job_at(chance_index(job_count()));
        struct fault fault = { .topic = DELAYED_TOPIC };
        fault.kind = (enum fault_kind)CHANCE_PICK(FAULT_REBALANCE, FAULT_REBALANCE, FAULT_DRAIN,
                                                  FAULT_TOPIC_STALLS);
        fault.at_us = job->send_us + (chance_percent(50) ? job->delay_us : 0);
        fault.duration_us = chance_scaled(100 * MILLISECONDS, 3 * SECONDS);
        fault.worker = chance_index(12);
        fault_plan(fault);
    }
}

static struct job *add_delayed(enum job_kind kind, int key, int delay_seconds, int run_seconds,
                               struct expectation expected)
{
    return job_add((struct job){ kind, .key = key, .send_us = SEND_US,
                                 .delay_us = delay_seconds * SECONDS,
                                 .duration_us = run_seconds * SECONDS, .expected = expected });
}

static void add_keyed(int sent_seconds, int answered_seconds)
{
    job_add((struct job){ JOB_PURE, .key = 1, .send_us = sent_seconds * SECONDS,
                          .expected = { SUCCEEDED, 1, .by_us = answered_seconds * SECONDS } });
}

static int64_t committed_early;

static void note_commit(void *job)
{
    committed_early = ((const struct job *)job)->log->committed;
}

/* The key and the offset go on, and the request outlasts its worker and all that Redis knew. */
void prepare_delay_frees_key(void)
{
    use_fleet(3);
    struct job *delayed = add_delayed(JOB_CHARGE, 1, 60, 1,
                                      (struct expectation){ SUCCEEDED, 1, .by_us = 66 * SECONDS });
    add_keyed(3, 7);
    add_keyed(62, 63);
    add_keyed(63, 67);
    timeline_at(15 * SECONDS, note_commit, delayed);
    strike(FAULT_CRASH, delayed, 20, 0);
    strike(FAULT_REDIS_EMPTIED, NULL, 21, 0);
}

void verify_delay_was_committed(void)
{
    if (committed_early != 2)
        fail("a delayed request has held its partition's offset back");
}

/* A batch of one key becomes due while it is being copied, and a record follows right after. */
void prepare_delayed_batch(void)
{
    use_fleet(1);
    setup.kafka_latency_us = 10 * MILLISECONDS;
    const struct job job = { JOB_PURE, .key = 1, .send_us = SEND_US, .expected = { SUCCEEDED, 1 } };
    struct job delayed = job, follower = job;
    delayed.delay_us = 2 * SECONDS;
    follower.send_us += delayed.delay_us;
    add_jobs(400, delayed);
    job_add(follower);
}

/* The next owner reads a copy that is running elsewhere. It neither repeats nor overtakes it. */
void prepare_delayed_run_moves(void)
{
    use_fleet(2);
    const struct expectation once = { SUCCEEDED, .starts = 1 };
    const struct job *slow = add_delayed(JOB_PURE, 1, 5, 20, once);
    add_delayed(JOB_PURE, 1, 6, 1, once);
    add_keyed(10, 35);
    strike(FAULT_DRAIN, slow, 14, 0);
}

/* A cancellation is heeded at once while all slots are taken, and by a worker that starts later. */
void prepare_delay_cancelled(void)
{
    use_fleet(1);
    setup.slots = 1;
    for (int second = 10; second <= 40; second += 30)
        job_add((struct job){
            JOB_CHARGE, .key = 1, .send_us = SEND_US, .delay_us = YEAR_US,
            .cancel_us = second * SECONDS,
            .expected = { "cancel_requested", 0, .by_us = (second == 10 ? 11 : 60) * SECONDS } });
    add_run(JOB_PURE, 1, 20, (struct expectation){ SUCCEEDED, .starts = 1 });
    strike(FAULT_CRASH, job_at(0), 39, 0);
}

/* Copies reach their topic only after their partition has moved, and are written again. */
void prepare_copy_is_late(void)
{
    use_fleet(2);
    for (int key = 0; key < 8; key++)
        add_delayed(JOB_PURE, key, 40, 1, (struct expectation){ SUCCEEDED, .starts = 1 });
    fault_plan((struct fault){ FAULT_TOPIC_STALLS, SEND_US - SECONDS, 15 * SECONDS,
                               .topic = DELAYED_TOPIC });
    strike(FAULT_DRAIN, job_at(0), 6, 0);
}

static void lose_reports(void *unused)
{
    (void)unused;
    writers_fail(100, SEND_US + SECONDS / 2);
}

/* Copies are written, and reported as failed. Their records run in place, and the first tombstones
 * time out. The next owner must find no copy. */
void prepare_copy_is_unconfirmed(void)
{
    use_fleet(1);
    for (int key = 1; key <= 8; key++)
        add_delayed(JOB_PURE, key, 2, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
    timeline_at(SEND_US, lose_reports, NULL);
    fault_plan((struct fault){ FAULT_TOPIC_STALLS, SEND_US + SECONDS, 25 * SECONDS,
                               .topic = DELAYED_TOPIC });
    strike(FAULT_DRAIN, job_at(0), 40, 0);
    add_keyed(50, 60);
}

/* Deaths are counted against a copy too, long after its offset was committed. */
void prepare_delayed_killer(void)
{
    use_fleet(2);
    add_delayed(JOB_PURE, 0, 10, 1, (struct expectation){ "too_many_crashes", .starts = 4 })->fate =
        FATE_KILLS_WORKER;
}
