#include "tests/sim/pauses.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/pause.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"

/* For the record to reach a worker, and for a start that Redis is just marking. */
#define NOTICE_US (100 * MILLISECONDS)
#define RESUME_SECOND 60

/* By route: since when it is paused, or 0. */
static int64_t paused_us[ROUTE_COUNT];
static int64_t resumed_us[ROUTE_COUNT];

static void send_order(const struct route *route, bool is_paused)
{
    AUTO_JSON struct json *record = pause_record_new(route->topic, is_paused, "operator", NULL,
                                                     unix_us_at(now_us()) / MILLISECONDS);
    AUTO_FREE char *value = json_print(record, JSON_COMPACT);
    cluster_append(&(struct kafka_record){ FLEET ".pauses", .key = slice_of(route->topic),
                                           .value = slice_of(value) });
    trace_headline("client", "FAULT: %s %s", is_paused ? "pauses" : "resumes", route->topic);
    int64_t *since_us = &paused_us[route - routes];
    if (!is_paused && *since_us > 0)
        resumed_us[route - routes] = now_us();
    if (!is_paused || *since_us == 0)
        *since_us = is_paused ? now_us() : 0;
}

static void resume_topic(void *since_us)
{
    send_order(&routes[(int64_t *)since_us - paused_us], false);
}

void pause_topic(const char *topic, int64_t duration_us)
{
    const struct route *route = routes;
    while (!text_equal(route->topic, topic))
        route++;
    tally(TALLY_PAUSE);
    send_order(route, true);
    timeline_after(duration_us, resume_topic, &paused_us[route - routes]);
}

bool job_has_met_pause(const struct job *job)
{
    return paused_us[job->route] > 0 || resumed_us[job->route] > job->send_us;
}

/* A worker that has started during the pause has no excuse. */
void check_not_paused(const struct attempt *attempt)
{
    const struct job *job = attempt->job;
    const struct process *process = attempt->process;
    int64_t since_us = paused_us[job->route];
    unsigned delays = MISHAP_FREEZE | MISHAP_KAFKA_AWAY | (job->operation ? MISHAP_REDIS_AWAY : 0);
    if (since_us == 0)
        return;
    if (process->started_us > since_us ||
        (now_us() > since_us + NOTICE_US && !process_has_suffered(process, delays, since_us)))
        fail("pause: %s starts, although %s is paused", job->id, routes[job->route].topic);
}

static void plan_pause(int at_second)
{
    fault_plan((struct fault){ FAULT_PAUSE, at_second * SECONDS,
                               (RESUME_SECOND - at_second) * SECONDS,
                               .topic = routes[ROUTE_DEFAULT].topic });
}

static struct expectation after_resume(int starts)
{
    return (struct expectation){ SUCCEEDED, starts, .by_us = (RESUME_SECOND + 10) * SECONDS };
}

static void add_runs_of_other_topic(int sent_second)
{
    add_jobs(5, (struct job){ JOB_CHARGE, ROUTE_SHOP, .send_us = sent_second * SECONDS,
                              .expected = { SUCCEEDED, 1, .by_us = (sent_second + 1) * SECONDS } });
}

/* Running runs finish. A retry waits, and so do the runs that waited for a key or a slot. */
void prepare_paused_topic(void)
{
    use_fleet(1);
    setup.slots = 2;
    add_run(JOB_CHARGE, 1, 4, (struct expectation){ SUCCEEDED, 1, .by_us = 8 * SECONDS });
    add_run(JOB_PURE_RETRIED, 0, 4, after_resume(2))->failures = 1;
    add_run(JOB_PURE, 1, 0, after_resume(1));
    add_run(JOB_CHARGE, 0, 0, after_resume(1));
    add_jobs(200, (struct job){ JOB_PURE, .send_us = SEND_US, .expected = after_resume(1) });
    for (int key = 0; key < 2; key++)
        add_run(JOB_CHARGE, key, 0,
                (struct expectation){ "cancel_requested", 0, .by_us = 22 * SECONDS })
            ->cancel_us = 20 * SECONDS;
    plan_pause(5);
    add_runs_of_other_topic(10);
}

void prepare_pause_outlasts_workers(void)
{
    use_fleet(2);
    plan_pause(2);
    for (int i = 0; i < 100; i++)
        add_run(i % 2 ? JOB_PURE : JOB_CHARGE, i % 5, 0, after_resume(1));
    strike(FAULT_REDIS_EMPTIED, NULL, 5, 0);
    strike(FAULT_DRAIN, NULL, 10, 0);
    strike(FAULT_CRASH, NULL, 20, 0);
    add_runs_of_other_topic(50);
}

void prepare_paused_backlog(void)
{
    use_fleet(1);
    setup.window = 128;
    plan_pause(2);
    for (int i = 0; i < 1000; i++)
        add_run(JOB_PURE, i % 3, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
    add_runs_of_other_topic(10);
}

/* What was fetched together with the last record that fits is polled too, and dropped. */
void verify_paused_backlog(void)
{
    int read = 0;
    for (int i = 0; i < job_count(); i++)
        read += job_at(i)->route == ROUTE_DEFAULT &&
                job_at(i)->first_polled_us < RESUME_SECOND * SECONDS;
    if (read > 2 * setup.window)
        fail("guarantee 7: a worker has read %d records of a paused partition", read);
}
