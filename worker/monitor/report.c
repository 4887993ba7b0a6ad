#include "worker/monitor/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/version.h"
#include "shared/record/pulse.h"

struct topic_state *worker_state_topic(struct worker_state *state, const char *topic)
{
    struct topic_state *found = map_get(&state->topics, slice_of(topic));
    if (!found) {
        found = NEW(struct topic_state);
        found->topic = topic;
        map_put(&state->topics, slice_of(topic), found);
    }
    return found;
}

void worker_state_done(struct worker_state *state)
{
    map_clear(&state->topics, free);
}

/* The waiting records and the lag of all topics together. */
static struct topic_state add_up(const struct worker_state *state)
{
    struct topic_state sum = { 0 };
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state) {
        headcount_add(&sum.count, &topic->count);
        sum.lag += topic->lag;
    }
    return sum;
}

/* Metrics. */

static void add_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP runfleet_%s %s\n# TYPE runfleet_%s %s\n", name, help, name, type);
}

static void add_single(struct buffer *out, const char *name, const char *type, double value,
                       const char *help)
{
    add_heading(out, name, type, help);
    buffer_printf(out, "runfleet_%s %.15g\n", name, value);
}

static void add_count(struct buffer *out, const char *series, int64_t count)
{
    buffer_printf(out, "runfleet_%s %" PRId64 "\n", series, count);
}

static void add_label(struct buffer *out, const char *before, const char *value)
{
    buffer_printf(out, "%s=\"", before);
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            buffer_add_char(out, '\\');
        buffer_add(out, *value == '\n' ? "n" : value, 1);
    }
    buffer_add_char(out, '"');
}

/* Leaves the braces open for more labels. */
static void begin_series(struct buffer *out, const char *name, const char *suffix,
                         const struct unit_meter *unit)
{
    buffer_printf(out, "runfleet_%s%s", name, suffix);
    add_label(out, "{topic", unit->topic);
    add_label(out, ",unit", unit->unit);
}

#define FOR_EACH_UNIT(unit, meter)                                                                 \
    MAP_FOR_EACH(topic, &(meter)->topics, struct topic_meter)                                      \
        MAP_FOR_EACH(unit, &topic->units, struct unit_meter)

static void add_verdicts(struct buffer *out, const struct unit_meter *unit)
{
    for (const struct verdict_count *verdict = unit->verdicts; verdict; verdict = verdict->next) {
        begin_series(out, "runs_total", "", unit);
        add_label(out, ",tenant", verdict->tenant);
        add_label(out, ",status", verdict->status);
        add_label(out, ",reason", verdict->reason);
        buffer_printf(out, "} %" PRId64 "\n", verdict->count);
    }
}

static void add_histogram(struct buffer *out, const char *name, const struct unit_meter *unit,
                          const struct histogram *histogram)
{
    int64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        begin_series(out, name, "_bucket", unit);
        buffer_printf(out, ",le=\"%g\"} %" PRId64 "\n", histogram_bounds[i],
                      count += histogram->counts[i]);
    }
    count += histogram->counts[HISTOGRAM_BOUNDS];
    begin_series(out, name, "_bucket", unit);
    buffer_printf(out, ",le=\"+Inf\"} %" PRId64 "\n", count);
    begin_series(out, name, "_sum", unit);
    buffer_printf(out, "} %.6f\n", histogram->sum);
    begin_series(out, name, "_count", unit);
    buffer_printf(out, "} %" PRId64 "\n", count);
}

static void add_units(struct buffer *out, const struct meter *meter)
{
    add_heading(out, "runs_total", "counter", "Results, by their verdict.");
    FOR_EACH_UNIT(unit, meter)
        add_verdicts(out, unit);
    add_heading(out, "run_duration_seconds", "histogram", "Time in the sandbox, of each attempt.");
    FOR_EACH_UNIT(unit, meter)
        add_histogram(out, "run_duration_seconds", unit, &unit->duration);
    add_heading(out, "queue_wait_seconds", "histogram",
                "Time from when a request was due to its first start.");
    FOR_EACH_UNIT(unit, meter)
        add_histogram(out, "queue_wait_seconds", unit, &unit->queue_wait);
}

static void add_of_topic(struct buffer *out, const char *name, const struct topic_state *topic,
                         double value)
{
    buffer_printf(out, "runfleet_%s", name);
    add_label(out, "{topic", topic->topic);
    buffer_printf(out, "} %.15g\n", value);
}

static void add_skips(struct buffer *out, const struct meter *meter,
                      const struct worker_state *state)
{
    add_heading(out, "skipped_records_total", "counter", "Records that a bound topic has skipped.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state) {
        const struct topic_meter *counted = map_get(&meter->topics, slice_of(topic->topic));
        if (topic->is_bound)
            add_of_topic(out, "skipped_records_total", topic,
                         counted ? (double)counted->skipped : 0);
    }
}

static void add_counters(struct buffer *out, const struct meter *meter)
{
    add_single(out, "replays_total", "counter", (double)meter->replays,
               "Results that came from a receipt.");
    add_single(out, "ambiguous_receipts_total", "counter", (double)meter->ambiguous,
               "Runs that were reported as ambiguous.");
    add_heading(out, "cache_lookups_total", "counter",
                "Runs that needed a build, by whether it was there.");
    add_count(out, "cache_lookups_total{outcome=\"hit\"}", meter->cache_hits);
    add_count(out, "cache_lookups_total{outcome=\"miss\"}", meter->cache_misses);
    add_heading(out, "last_reload_refused", "gauge", "1 if the last reload was refused.");
    add_count(out, "last_reload_refused", meter->was_reload_refused);
    add_heading(out, "schema_fetch_failures_total", "counter",
                "Fetches that the schema registry did not answer.");
    add_count(out, "schema_fetch_failures_total", meter->schema_failures);
    add_heading(out, "refused_records_total", "counter", "Records that Kafka refused for good.");
    add_count(out, "refused_records_total{record=\"result\"}", meter->refused_results);
    add_count(out, "refused_records_total{record=\"dead_letter\"}", meter->refused_dead_letters);
}

static void add_topics(struct buffer *out, const struct worker_state *state)
{
    add_heading(out, "topic_held", "gauge", "1 if a bound topic waits for an operator.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        if (topic->is_bound)
            add_of_topic(out, "topic_held", topic, topic->fault != NULL);
    add_heading(out, "topic_paused", "gauge", "1 if an operator has paused the topic.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        add_of_topic(out, "topic_paused", topic, topic->is_paused);
    add_heading(out, "topic_lag_records", "gauge", "Unfinished records, as of the last fetch.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        add_of_topic(out, "topic_lag_records", topic, (double)topic->lag);
    add_heading(out, "topic_startable_requests", "gauge",
                "Requests, read or not, that lack only a slot or memory.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        add_of_topic(out, "topic_startable_requests", topic, (double)topic->startable);
    add_heading(out, "topic_oldest_waiting_seconds", "gauge",
                "How long the oldest request in hand has waited for its start.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        add_of_topic(out, "topic_oldest_waiting_seconds", topic,
                     (double)topic->count.oldest_ms / 1e3);
}

static void add_waits(struct buffer *out, const struct worker_state *state)
{
    add_heading(out, "topic_waiting_requests", "gauge", "Requests in hand, by what they wait for.");
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state) {
        for (enum wait wait = 0; wait < WAIT_COUNT; wait++) {
            if (!wait_names[wait])
                continue;
            add_label(out, "runfleet_topic_waiting_requests{topic", topic->topic);
            add_label(out, ",waits_for", wait_names[wait]);
            buffer_printf(out, "} %" PRId64 "\n", topic->count.waits[wait]);
        }
    }
}

struct buffer report_metrics(const struct meter *meter, const struct worker_state *state)
{
    struct topic_state all = add_up(state);
    const struct {
        const char *name;
        double value;
        const char *help;
    } gauges[] = {
        { "slots", (double)state->slots, "Runs that may be under way at once." },
        { "slots_free", (double)state->slots_free, "Slots without a run." },
        { "memory_budget_bytes", (double)state->memory_mb * MIB,
          "The memory for runs and builds." },
        { "memory_free_bytes", (double)state->memory_free_mb * MIB,
          "The part of that which no run, build or kept sandbox has." },
        { "kept_sandboxes", (double)state->kept_sandboxes.open,
          "Sandboxes that stay open between runs." },
        { "kept_sandboxes_idle", (double)state->kept_sandboxes.idle, "Those without a run." },
        { "kept_memory_bytes", (double)state->kept_sandboxes.spare_mb * MIB,
          "The memory of those, which they give up to other work." },
        { "workers_wanted", state->workers_wanted,
          "Workers that the work of its partitions could keep busy." },
        { "partitions", (double)state->partitions, "Partitions that this worker has." },
        { "lag_records", (double)all.lag, "Unfinished records in them, as of its last fetch." },
        { "waiting_requests", (double)headcount_unstarted(&all.count),
          "Requests in hand that are due, and have not started." },
        { "oldest_waiting_seconds", (double)all.count.oldest_ms / 1e3,
          "The age of the oldest of those." },
        { "receipts_available", state->has_receipts, "1 if Redis answers and is trusted." },
        { "disk_available", !state->disk_trouble,
          "1 if the state folder takes the files of runs." },
        { "ready", !state->trouble, "1 if /readyz answers 200." },
    };
    struct buffer out = { 0 };
    add_heading(&out, "build_info", "gauge", "The release.");
    buffer_add_text(&out, "runfleet_build_info{version=\"" RUNFLEET_VERSION "\"} 1\n");
    for (size_t i = 0; i < ARRAY_LENGTH(gauges); i++)
        add_single(&out, gauges[i].name, "gauge", gauges[i].value, gauges[i].help);
    add_topics(&out, state);
    add_waits(&out, state);
    add_units(&out, meter);
    add_skips(&out, meter, state);
    add_counters(&out, meter);
    add_single(&out, "kept_sandboxes_opened_total", "counter", (double)state->kept_sandboxes.opened,
               "Sandboxes that were opened to be kept.");
    add_single(&out, "kept_sandboxes_evicted_total", "counter",
               (double)state->kept_sandboxes.evicted, "Those that gave way to other work.");
    add_heading(&out, "refused_builds_total", "counter", "Cached builds that did not verify.");
    add_count(&out, "refused_builds_total{cause=\"signature\"}", state->unsigned_builds);
    add_count(&out, "refused_builds_total{cause=\"content\"}", state->altered_builds);
    return out;
}

/* The pulse. */

static struct json *count_by_status(const struct meter *meter)
{
    struct json *runs = json_new_object();
    FOR_EACH_UNIT(unit, meter)
        for (const struct verdict_count *each = unit->verdicts; each; each = each->next)
            json_put_integer(runs, each->status,
                             json_integer(json_get(runs, each->status), 0) + each->count);
    return runs;
}

static struct json *list_holds(const struct worker_state *state)
{
    struct json *holds = json_new_array();
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state) {
        if (!topic->fault)
            continue;
        struct json *hold = json_append(holds, json_new_object());
        json_put_string(hold, "topic", topic->topic);
        json_put_string(hold, "reason", error_name(topic->fault->code));
        json_put_string(hold, "message", topic->fault->message);
        json_put_integer(hold, "held_ms", topic->held_ms);
    }
    return holds;
}

static struct json *describe_queue(const struct topic_state *topic)
{
    struct json *queue = json_new_object();
    json_put_string(queue, "topic", topic->topic);
    json_put_boolean(queue, "paused", topic->is_paused);
    struct json *waits = json_add(queue, "waits", json_new_object());
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        if (topic->count.waits[wait] > 0)
            json_put_integer(waits, wait_names[wait], topic->count.waits[wait]);
    json_put_integer(queue, "unread", topic->count.unread);
    json_put_integer(queue, "startable", topic->startable);
    return queue;
}

static struct json *list_queues(const struct worker_state *state)
{
    struct json *queues = json_new_array();
    MAP_FOR_EACH(topic, &state->topics, const struct topic_state)
        if (topic->is_paused || topic->count.unread + headcount_waiting(&topic->count) > 0)
            json_append(queues, describe_queue(topic));
    return queues;
}

struct json *report_pulse(const struct meter *meter, const struct worker_state *state)
{
    struct topic_state all = add_up(state);
    struct json *pulse = json_new_object();
    json_put_string(pulse, "schema", PULSE_SCHEMA);
    json_put_string(pulse, "version", RUNFLEET_VERSION);
    json_put_string(pulse, "time", clock_format(clock_unix_ms()).text);
    json_put_string(pulse, "trouble", state->trouble);
    json_put_integer(pulse, "slots", state->slots);
    json_put_integer(pulse, "slots_free", state->slots_free);
    json_put_integer(pulse, "memory_mb", state->memory_mb);
    json_put_integer(pulse, "memory_free_mb", state->memory_free_mb);
    json_put_integer(pulse, "kept_sandboxes", state->kept_sandboxes.open);
    json_add(pulse, "workers_wanted", json_new_double(state->workers_wanted));
    json_put_integer(pulse, "partitions", state->partitions);
    json_put_integer(pulse, "lag", all.lag);
    json_put_integer(pulse, "waiting", headcount_unstarted(&all.count));
    json_put_integer(pulse, "oldest_waiting_ms", all.count.oldest_ms);
    json_add(pulse, "queues", list_queues(state));
    json_add(pulse, "holds", list_holds(state));
    json_add(pulse, "runs", count_by_status(meter));
    struct json *failures = json_add(pulse, "failures", json_new_array());
    for (size_t age = 1; age <= METER_FAILURES_KEPT && age <= meter->failure_count; age++)
        json_append(failures,
                    json_copy(meter->failures[(meter->failure_count - age) % METER_FAILURES_KEPT]));
    return pulse;
}
