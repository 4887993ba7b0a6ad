#include "tests/sim/simulation.h"

#include <inttypes.h>

#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/delays.h"
#include "tests/sim/faults.h"
#include "tests/sim/fleet.h"
#include "tests/sim/setup.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

/* Once the faults are over, something must be finished this often. A session, a lease and the wait
 * after a failed mend fit in it, one after the other. */
#define STALL_US (180 * SECONDS)
/* A worker that is told to stop may still have a long run, and records that Kafka has not taken. */
#define STOP_US (90 * SECONDS)

static void wake_up(void *unused)
{
    (void)unused;
}

static void let_time_pass(int64_t duration_us)
{
    int64_t end_us = now_us() + duration_us;
    timeline_at(end_us, wake_up, NULL);
    while (now_us() < end_us)
        timeline_step();
}

/* What is still to be done. */
struct backlog {
    int64_t size;
    const struct job *job; /* The first that is not done, or NULL. */
    const struct log *log; /* A partition that is not committed to its end, or NULL. */
};

static struct backlog weigh_backlog(void)
{
    struct backlog backlog = { 0 };
    for (int i = job_count(); i-- > 0;) {
        if (job_is_done(job_at(i)) || job_is_lost_with_position(job_at(i)))
            continue;
        backlog.size++;
        backlog.job = job_at(i);
    }
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
        const struct cluster_topic *topic = cluster_topic(route->topic);
        for (const struct log *log = topic->logs; log < topic->logs + topic->count; log++) {
            if (log->committed == log->end || (log->end == 0 && log->committed < 0))
                continue;
            backlog.size++;
            backlog.log = log;
        }
    }
    return backlog;
}

static void await_end_of_work(void)
{
    int64_t least = INT64_MAX, progress_us = 0;
    for (struct backlog backlog; (backlog = weigh_backlog()).size > 0; let_time_pass(SECONDS)) {
        if (backlog.size < least) {
            least = backlog.size;
            progress_us = now_us();
        }
        if (now_us() - progress_us < STALL_US)
            continue;
        if (backlog.job)
            fail("work does not end: %s is still not finished, %d s after the last progress",
                 backlog.job->id, (int)(STALL_US / SECONDS));
        if (backlog.log)
            fail("work does not end: %s/%d ends at %" PRId64 ", and stays committed at %" PRId64,
                 backlog.log->topic->name, backlog.log->number, backlog.log->end,
                 backlog.log->committed);
    }
}

static void await_last_ticks(void)
{
    for (int64_t end_us = now_us() + STALL_US;; let_time_pass(SECONDS)) {
        AUTO_FREE char *missing = ticks_find_missing();
        if (!missing)
            return;
        if (now_us() > end_us)
            fail("schedules: %s is neither sent nor skipped", missing);
    }
}

static void run_fleet(void)
{
    fleet_start();
    int64_t sent_us = workload_send();
    let_time_pass(1 + (sent_us > faults_end_us() ? sent_us : faults_end_us()));
    trace_headline("", "all requests are sent, and the faults are over");
    await_end_of_work();
    await_last_ticks();
    await_end_of_work();

    trace_headline("", "all work has ended, and the workers get SIGTERM");
    fleet_stop();
    for (int64_t end_us = now_us() + STOP_US; fleet_size() > 0; let_time_pass(100 * MILLISECONDS))
        if (now_us() > end_us)
            fail("work does not end: %s does not stop", fleet_worker(0)->name);
    check_trail();
    check_copies_are_gone();
}

static int count_lines(struct buffer text)
{
    int count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\n';
    buffer_done(&text);
    return count;
}

static void run_once(void)
{
    fleet_start_once();
    for (int64_t starts = -1; fleet_size() > 0; let_time_pass(STALL_US)) {
        int printed = count_lines(fleet_once_output());
        if (starts == report->tallies[TALLY_STARTS])
            fail("work does not end: `once` has printed %d of %d results, and hangs at r%d",
                 printed, job_count(), printed);
        starts = report->tallies[TALLY_STARTS];
    }
    AUTO_BUFFER struct buffer output = fleet_once_output();
    check_once_output(buffer_slice(&output));
}

void simulate(const struct scenario *scenario, uint64_t seed)
{
    chance_seed(seed);
    setup_choose();
    scenario->prepare();
    report->tallies[TALLY_REQUESTS] = job_count();
    trace_headline("",
                   "seed %" PRIu64
                   ", scenario %s: %d requests, %d partitions for each topic, sessions of %d s",
                   seed, scenario->name, job_count(), setup.partitions,
                   (int)(setup.session_us / SECONDS));
    if (setup.is_once)
        run_once();
    else
        run_fleet();
    for (int i = 0; i < job_count(); i++)
        check_expectation(job_at(i));
    if (scenario->verify)
        scenario->verify();
    report->has_passed = true;
}
