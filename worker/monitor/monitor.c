#include "worker/monitor/monitor.h"

#include <math.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/pulse.h"
#include "worker/core/demand.h"
#include "worker/core/fault.h"
#include "worker/environment/environments.h"
#include "worker/monitor/report.h"
#include "worker/redis/journal.h"

#define HTTP_NOT_FOUND 404
#define HTTP_UNAVAILABLE 503
#define KAFKA_SILENCE_MS 10000

static const char *find_trouble(const struct monitor *monitor, const struct worker_state *state)
{
    const struct engine *engine = monitor->engine;
    if (group_is_leaving(monitor->group))
        return "it is draining";
    if (!group_has_joined(monitor->group))
        return "it is not in its consumer group";
    if (engine_longest_publishing_ms(engine) > KAFKA_SILENCE_MS)
        return "Kafka does not take its records";
    if (!journal_is_reachable(engine->journal))
        return "Redis does not answer";
    if (!state->has_receipts)
        return "Redis is not trusted with receipts";
    if (!state->disk_trouble)
        return NULL;
    return fault_is_full_disk(state->disk_trouble) ? "its --state-dir is full"
                                                   : "its --state-dir cannot be written";
}

static struct worker_state read_health(const struct monitor *monitor)
{
    const struct engine *engine = monitor->engine;
    struct worker_state state = {
        .has_receipts = journal_is_reachable(engine->journal) && engine->receipts->is_trusted,
        .disk_trouble = disk_trouble(&engine->disk),
    };
    state.trouble = find_trouble(monitor, &state);
    return state;
}

static void add_topics(const struct monitor *monitor, struct worker_state *state)
{
    const struct engine *engine = monitor->engine;
    for (size_t i = 0; i < engine->policies->count; i++) {
        const char *name = engine->policies->items[i].topic;
        worker_state_topic(state, name)->is_paused = pauses_find(&engine->pauses, name) != NULL;
    }
    worker_state_topic(state, engine->deferred_topic.text);
    MAP_FOR_EACH(hold, &engine->topic_holds, const struct hold) {
        struct topic_state *topic = worker_state_topic(state, hold->topic);
        topic->is_bound = true;
        topic->fault = hold->runs > 0 ? &hold->cause : NULL;
        topic->held_ms = clock_monotonic_ms() - hold->since_ms;
    }
}

static void add_partitions(const struct monitor *monitor, struct worker_state *state)
{
    DONE(census_done) struct census census = census_take(monitor->engine);
    for (size_t i = 0; i < census.partition_count; i++) {
        struct partition_census *each = &census.partitions[i];
        const struct partition *partition = each->partition;
        state->partitions += policies_find(monitor->engine->policies, partition->topic) != NULL;
        each->count.unread = group_count_unread(monitor->group, partition);
        int64_t lag =
            (int64_t)(partition->ledger.unfinished - partition->open_elements) + each->count.unread;
        if (lag == 0 && each->count.waits[WAIT_TIME] == 0)
            continue;
        struct topic_state *topic = worker_state_topic(state, partition->topic);
        topic->lag += lag;
        if (partition->state != PARTITION_ACTIVE)
            each->count = (struct headcount){ 0 }; /* The next owner counts these. */
        headcount_add(&topic->count, &each->count);
        topic->startable += demand_count_startable(each);
    }
    state->workers_wanted = round(demand_count_workers(&census) * 1000) / 1000;
}

/* A run that waits for a resident has been granted the memory that its load uses. */
static void add_memory(const struct engine *engine, struct worker_state *state)
{
    const struct sandbox_pool *pool = &engine->kept_sandboxes;
    int64_t spare_mb =
        pool->charged_mb > pool->waiting_mb ? pool->charged_mb - pool->waiting_mb : 0;
    int64_t free_mb =
        engine->scheduler.memory.total_mb - engine->scheduler.memory.used_mb - spare_mb;
    state->memory_mb = engine->scheduler.memory.total_mb;
    state->memory_free_mb = free_mb > 0 ? free_mb : 0;
    state->kept_sandboxes.open = (int64_t)sandbox_pool_count(pool);
    state->kept_sandboxes.idle = (int64_t)pool->by_state[SANDBOX_IDLE].count;
    state->kept_sandboxes.spare_mb = spare_mb;
    state->kept_sandboxes.opened = pool->opened;
    state->kept_sandboxes.evicted = pool->evicted;
}

static struct worker_state read_state(const struct monitor *monitor)
{
    const struct engine *engine = monitor->engine;
    struct build_refusals refusals = fleet_cache_refusals(engine->environments->fleet_cache);
    struct worker_state state = read_health(monitor);
    state.slots = (int64_t)engine->slots;
    state.slots_free = (int64_t)scheduler_count_free_slots(engine);
    add_memory(engine, &state);
    state.unsigned_builds = refusals.signature;
    state.altered_builds = refusals.content;
    add_topics(monitor, &state);
    add_partitions(monitor, &state);
    return state;
}

static void answer(const char *path, void *context, struct page *page)
{
    const struct monitor *monitor = context;
    if (text_equal(path, "/healthz")) {
        buffer_add_text(&page->body, "ok\n");
    } else if (text_equal(path, "/readyz")) {
        const char *trouble = read_health(monitor).trouble;
        page->status = trouble ? HTTP_UNAVAILABLE : page->status;
        buffer_printf(&page->body, "%s%s\n", trouble ? "not ready: " : "ok",
                      trouble ? trouble : "");
    } else if (text_equal(path, "/metrics")) {
        DONE(worker_state_done) struct worker_state state = read_state(monitor);
        page->content_type = "text/plain; version=0.0.4; charset=utf-8";
        page->body = report_metrics(&monitor->engine->meter, &state);
    } else {
        page->status = HTTP_NOT_FOUND;
        buffer_add_text(&page->body, "there are /metrics, /healthz and /readyz\n");
    }
}

static void beat(struct task *task)
{
    struct monitor *monitor = CONTAINER_OF(task, struct monitor, beat);
    struct engine *engine = monitor->engine;
    DONE(worker_state_done) struct worker_state state = read_state(monitor);
    int64_t now_ms = clock_monotonic_ms();
    double rate = (double)(engine->meter.runs - monitor->beat_runs) * 1e3 /
                  (double)(now_ms - monitor->beat_ms + 1);
    monitor->beat_ms = now_ms;
    monitor->beat_runs = engine->meter.runs;

    AUTO_JSON struct json *pulse = report_pulse(&engine->meter, &state);
    json_put_string(pulse, "worker", engine->worker_name);
    json_put_string(pulse, "started_at", clock_format(monitor->started_ms).text);
    json_add(pulse, "runs_per_second", json_new_double(round(rate * 10) / 10));
    journal_show_pulse(engine->journal, pulse);
    survey_soon(engine);
    loop_post_after(engine->loop, task, PULSE_INTERVAL_MS);
}

int monitor_open(struct monitor *monitor, struct engine *engine, const char *address,
                 struct error *err)
{
    *monitor = (struct monitor){ engine, .beat.run = beat, .started_ms = clock_unix_ms() };
    return address ? endpoint_open(engine->loop, address, answer, monitor, &monitor->endpoint, err)
                   : 0;
}

void monitor_start(struct monitor *monitor, struct group *group)
{
    monitor->group = group;
    disk_watch(&monitor->engine->disk);
    loop_post(monitor->engine->loop, &monitor->beat);
}

void monitor_sign_off(struct monitor *monitor)
{
    task_cancel(&monitor->beat);
    journal_show_pulse(monitor->engine->journal, NULL);
}

void monitor_done(struct monitor *monitor)
{
    task_cancel(&monitor->beat);
    endpoint_free(TAKE(monitor->endpoint));
}
