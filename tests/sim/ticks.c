#include "tests/sim/ticks.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/tick.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/trace.h"
#include "worker/core/schedule_state.h"

#define SCHEDULES_MOST 3
#define SPAN_SECONDS 30
#define FIRST_KEY 1000 /* Beyond those of the workload. */

/* What has been seen of one tick. */
struct seen_tick {
    struct job *job;
    const struct process *sender; /* The latest. */
    char *value;                  /* Of its record; NULL until that is sent. */
    char *skipped_for;            /* NULL unless it is skipped. */
};

static struct seen_schedule {
    struct sim_schedule asked;
    char name[8];
    int since; /* -1 until the fleet has noted it. Every time here is a second of the simulation. */
    struct seen_tick ticks[SPAN_SECONDS];
} schedules[SCHEDULES_MOST];
static int schedule_count;

#define FOR_EACH_SCHEDULE(each)                                                                    \
    for (struct seen_schedule *each = schedules; each < schedules + schedule_count; each++)

void ticks_add_schedule(struct sim_schedule schedule)
{
    struct seen_schedule *added = &schedules[schedule_count];
    *added = (struct seen_schedule){ schedule, .since = -1 };
    snprintf(added->name, sizeof added->name, "s%d", schedule_count++ % SCHEDULES_MOST);
}

void ticks_choose(void)
{
    static const char *const overlaps[] = { "skip", "skip", "queue", "allow" };
    static const char *const misses[] = { "latest", "latest", "all", "skip" };
    for (int left = CHANCE_PICK(0, 0, 1, SCHEDULES_MOST); left > 0; left--) {
        struct sim_schedule schedule = { .every_seconds = CHANCE_PICK(1, 2, 7) };
        schedule.overlap = overlaps[chance_index((int)ARRAY_LENGTH(overlaps))];
        schedule.missed = misses[chance_index((int)ARRAY_LENGTH(misses))];
        schedule.kind =
            (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_PURE, JOB_CHARGE, JOB_UPSERT, JOB_ORDER);
        schedule.route = schedule.kind == JOB_ORDER ? ROUTE_BOUND
                         : chance_percent(50)       ? ROUTE_SHOP
                                                    : ROUTE_DEFAULT;
        schedule.duration_us = chance_scaled(MILLISECONDS, 3 * SECONDS);
        schedule.failures = CHANCE_PICK(0, 0, 1);
        ticks_add_schedule(schedule);

        struct fault fault = { .awaits = MOMENT_TICK_STEP };
        fault.kind =
            (enum fault_kind)CHANCE_PICK(FAULT_CRASH, FAULT_FREEZE, FAULT_DRAIN, FAULT_KAFKA_AWAY);
        fault.at_us = chance_between(SECONDS, SPAN_SECONDS * SECONDS);
        fault.duration_us = chance_between(SECONDS, 15 * SECONDS);
        fault_plan(fault);
    }
}

char *ticks_flag(int worker)
{
    struct buffer flag = { 0 };
    buffer_add_text(&flag, "--schedules={");
    FOR_EACH_SCHEDULE(each)
    {
        const struct sim_schedule *asked = &each->asked;
        buffer_printf(&flag,
                      "%s: {cron: '0-%d/%d 0 0 1 1 *', topic: %s, overlap: %s, missed: %s, "
                      "request: {input: {n: %d}",
                      each->name, SPAN_SECONDS - 1, asked->every_seconds,
                      routes[asked->route].topic, asked->overlap, asked->missed, worker);
        buffer_printf(&flag, ", unit: %s", job_unit_id(asked->kind));
        buffer_add_text(&flag, "}}, ");
    }
    buffer_add_char(&flag, '}');
    return buffer_take_text(&flag);
}

/* -1 unless `text` is a time. */
static int second_of(const char *text)
{
    int64_t unix_ms;
    if (!text || !clock_parse(text, &unix_ms, NULL))
        return -1;
    return (int)((unix_ms * MILLISECONDS - unix_us_at(0)) / SECONDS);
}

static char *id_of(const struct seen_schedule *schedule, int second)
{
    return tick_run_id((struct tick){ schedule->name, unix_us_at(0) / SECONDS + second });
}

static struct seen_tick *tick_at(struct seen_schedule *schedule, int second)
{
    if (second < 0 || second >= SPAN_SECONDS || second % schedule->asked.every_seconds != 0)
        fail("schedules: %s has no tick at second %d", schedule->name, second);
    if (second * SECONDS > now_us())
        fail("schedules: %s is decided before its time", id_of(schedule, second));
    if (schedule->since < 0 || second <= schedule->since)
        fail("schedules: %s lies before its schedule began", id_of(schedule, second));
    return &schedule->ticks[second];
}

static struct seen_tick *tick_of_id(const char *id)
{
    FOR_EACH_SCHEDULE(each)
    {
        const char *rest = text_after(id, each->name);
        if (!rest || *rest != '@')
            continue;
        int second = second_of(rest + 1);
        struct seen_tick *tick = tick_at(each, second);
        if (tick->job)
            return tick;
        const struct sim_schedule *asked = &each->asked;
        struct job job = { asked->kind,
                           asked->route,
                           .is_tick = true,
                           .send_us = second * SECONDS,
                           .duration_us = asked->duration_us,
                           .failures = asked->failures };
        job.key = text_equal(asked->overlap, "allow") ? 0 : FIRST_KEY + (int)(each - schedules);
        snprintf(job.id, sizeof job.id, "%s", id);
        tick->job = job_add(job);
        tally(TALLY_TICKS);
        return tick;
    }
    return NULL;
}

struct job *tick_named(const char *id)
{
    struct seen_tick *tick = id ? tick_of_id(id) : NULL;
    return tick ? tick->job : NULL;
}

bool check_tick_sent(const struct process *process, const struct kafka_record *record)
{
    AUTO_FREE struct kafka_record *opened =
        text_equal(record->topic, FLEET ".deferred") ? deferred_open(record) : NULL;
    if (!text_equal(record->topic, FLEET ".schedules") && !(opened && record_is_tick(opened)))
        return false;
    faults_notice(MOMENT_TICK_STEP, current_process());
    AUTO_FREE char *value = memory_copy(record->value.data, record->value.size);
    trace_detail(process->name, "sends to %s: %s", record->topic, value);
    if (!opened)
        return true;

    struct job *job = job_of_record(record);
    struct seen_tick *tick = tick_of_id(job->id);
    if (!job->is_fired)
        fail("schedules: %s is sent before its `tick_fired` record is acknowledged", job->id);
    if (tick->value && !text_equal(tick->value, value))
        fail("schedules: %s is sent with two different requests", job->id);
    if (!tick->value)
        tick->value = TAKE(value);
    if (tick->sender == process &&
        !process_has_suffered(process, MISHAP_KAFKA_AWAY | MISHAP_FREEZE, job->send_us))
        fail("schedules: %s sends %s again without cause", process->name, job->id);
    tick->sender = process;
    job->copies++;
    return true;
}

void check_tick_polled(struct job *job, const struct kafka_record *record)
{
    if (job->log)
        return;
    job->log = &cluster_topic(record->topic)->logs[record->partition];
    job->offset = record->offset;
}

/* A tick whose record has come again may hold its key after its answer. */
static bool follows_unfinished_tick(const struct seen_schedule *schedule, int second)
{
    for (int earlier = 0; earlier < second; earlier++) {
        const struct job *job = schedule->ticks[earlier].job;
        if (job && (!job->is_answered || job->answered_us >= second * SECONDS || job->polls > 1))
            return true;
    }
    return false;
}

static bool may_be_missed(const struct seen_schedule *schedule, int second)
{
    const struct sim_schedule *asked = &schedule->asked;
    int next = second + asked->every_seconds;
    if (text_equal(asked->missed, "all"))
        return false;
    return (next < SPAN_SECONDS && now_us() >= next * SECONDS) ||
           (text_equal(asked->missed, "skip") &&
            now_us() > (second + TICK_GRACE_SECONDS) * SECONDS);
}

static void check_skipped(struct seen_schedule *schedule, int second, const char *cause)
{
    struct seen_tick *tick = tick_at(schedule, second);
    if (tick->job || (tick->skipped_for && !text_equal(tick->skipped_for, cause)))
        fail("schedules: %s is decided twice", id_of(schedule, second));
    bool has_cause = text_equal(cause, "missed") ? may_be_missed(schedule, second)
                                                 : text_equal(schedule->asked.overlap, "skip") &&
                                                       follows_unfinished_tick(schedule, second);
    if (!has_cause)
        fail("schedules: %s is skipped for \"%s\" without cause", id_of(schedule, second), cause);
    tick->skipped_for = string_copy(cause);
}

void check_tick_event(const struct json *event)
{
    const char *name = json_get_string(event, "event");
    FOR_EACH_SCHEDULE(each)
    {
        if (!text_equal(each->name, json_get_string(event, "schedule")))
            continue;
        if (text_equal(name, "schedule_changed")) {
            int since = second_of(json_get_string(event, "since"));
            if (each->since >= 0 && each->since != since)
                fail("schedules: %s begins twice", each->name);
            each->since = since;
        } else if (text_equal(name, "tick_fired")) {
            struct seen_tick *tick = tick_of_id(json_get_string(event, "run_id"));
            if (tick->skipped_for)
                fail("schedules: %s is decided twice", tick->job->id);
        } else {
            for (int second = second_of(json_get_string(event, "first_tick"));
                 second <= second_of(json_get_string(event, "last_tick"));
                 second += each->asked.every_seconds)
                check_skipped(each, second, json_get_string(event, "cause"));
        }
    }
}

char *ticks_find_missing(void)
{
    FOR_EACH_SCHEDULE(each)
    for (int second = 0; second < SPAN_SECONDS; second += each->asked.every_seconds)
        if (second > each->since && !each->ticks[second].value && !each->ticks[second].skipped_for)
            return id_of(each, second);
    return NULL;
}

int ticks_count_started(void)
{
    int count = 0;
    for (int i = 0; i < job_count(); i++)
        count += job_at(i)->is_tick && job_at(i)->starts > 0;
    return count;
}

int ticks_count_skipped(const char *cause)
{
    int count = 0;
    FOR_EACH_SCHEDULE(each)
    for (int second = 0; second < SPAN_SECONDS; second++)
        count += text_equal(each->ticks[second].skipped_for, cause);
    return count;
}
