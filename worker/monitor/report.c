#include "worker/monitor/report.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/version.h"
#include "shared/record/pulse.h"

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

static void add_skips(struct buffer *out, const struct meter *meter,
                      const struct worker_state *state)
{
    add_heading(out, "skipped_records_total", "counter", "Records that a bound topic has skipped.");
    for (size_t i = 0; i < state->binding_count; i++) {
        const char *name = state->bindings[i].topic;
        const struct topic_meter *topic = map_get(&meter->topics, slice_of(name));
        add_label(out, "runfleet_skipped_records_total{topic", name);
        buffer_printf(out, "} %" PRId64 "\n", topic ? topic->skipped : 0);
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
    add_heading(out, "refused_records_total", "counter", "Records that Kafka refused for good.");
    add_count(out, "refused_records_total{record=\"result\"}", meter->refused_results);
    add_count(out, "refused_records_total{record=\"dead_letter\"}", meter->refused_dead_letters);
}

static void add_holds(struct buffer *out, const struct worker_state *state)
{
    add_heading(out, "topic_held", "gauge", "1 if a bound topic waits for an operator.");
    for (size_t i = 0; i < state->binding_count; i++) {
        add_label(out, "runfleet_topic_held{topic", state->bindings[i].topic);
        buffer_printf(out, "} %d\n", state->bindings[i].fault != NULL);
    }
}

struct buffer report_metrics(const struct meter *meter, const struct worker_state *state)
{
    const struct {
        const char *name;
        double value;
        const char *help;
    } gauges[] = {
        { "slots", (double)state->slots, "Runs that may be under way at once." },
        { "slots_free", (double)state->slots_free, "Slots without a run." },
        { "partitions", (double)state->partitions, "Partitions that this worker has." },
        { "lag_records", (double)state->lag, "Unfinished records in them, as of its last fetch." },
        { "waiting_requests", (double)state->waiting, "Requests in hand that have not started." },
        { "oldest_waiting_seconds", (double)state->oldest_waiting_ms / 1e3,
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
    add_holds(&out, state);
    add_units(&out, meter);
    add_skips(&out, meter, state);
    add_counters(&out, meter);
    add_heading(&out, "refused_builds_total", "counter", "Cached builds that did not verify.");
    add_count(&out, "refused_builds_total{cause=\"signature\"}", state->unsigned_builds);
    add_count(&out, "refused_builds_total{cause=\"content\"}", state->altered_builds);
    return out;
}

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
    for (size_t i = 0; i < state->binding_count; i++) {
        const struct binding_state *binding = &state->bindings[i];
        if (!binding->fault)
            continue;
        struct json *hold = json_append(holds, json_new_object());
        json_put_string(hold, "topic", binding->topic);
        json_put_string(hold, "reason", error_name(binding->fault->code));
        json_put_string(hold, "message", binding->fault->message);
        json_put_integer(hold, "held_ms", binding->held_ms);
    }
    return holds;
}

struct json *report_pulse(const struct meter *meter, const struct worker_state *state)
{
    struct json *pulse = json_new_object();
    json_put_string(pulse, "schema", PULSE_SCHEMA);
    json_put_string(pulse, "version", RUNFLEET_VERSION);
    json_put_string(pulse, "time", clock_format(clock_unix_ms()).text);
    json_put_string(pulse, "trouble", state->trouble);
    json_put_integer(pulse, "slots", state->slots);
    json_put_integer(pulse, "slots_free", state->slots_free);
    json_put_integer(pulse, "partitions", state->partitions);
    json_put_integer(pulse, "lag", state->lag);
    json_put_integer(pulse, "waiting", state->waiting);
    json_put_integer(pulse, "oldest_waiting_ms", state->oldest_waiting_ms);
    json_add(pulse, "holds", list_holds(state));
    json_add(pulse, "runs", count_by_status(meter));
    struct json *failures = json_add(pulse, "failures", json_new_array());
    for (size_t age = 1; age <= METER_FAILURES_KEPT && age <= meter->failure_count; age++)
        json_append(failures,
                    json_copy(meter->failures[(meter->failure_count - age) % METER_FAILURES_KEPT]));
    return pulse;
}
