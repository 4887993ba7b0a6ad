#include "worker/core/meter.h"

#include <stdlib.h>

#include "shared/base/text.h"

#define NEWEST_RUN_WEIGHT (1.0 / 16)

const double histogram_bounds[HISTOGRAM_BOUNDS] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600, 3600,
};

struct topic_meter *meter_of_topic(struct meter *meter, const char *topic)
{
    struct topic_meter *found = map_get(&meter->topics, slice_of(topic));
    if (!found) {
        found = NEW(struct topic_meter);
        found->topic = string_copy(topic);
        map_put(&meter->topics, slice_of(topic), found);
    }
    return found;
}

static struct unit_meter *find_or_add_unit(struct topic_meter *topic, const char *unit)
{
    struct unit_meter *found = map_get(&topic->units, slice_of(unit));
    if (!found) {
        found = NEW(struct unit_meter);
        *found = (struct unit_meter){ topic->topic, .unit = string_copy(unit) };
        map_put(&topic->units, slice_of(unit), found);
    }
    return found;
}

struct unit_meter *meter_of_unit(struct meter *meter, const char *topic, const char *unit)
{
    struct topic_meter *of_topic = meter_of_topic(meter, topic);
    struct unit_meter *found = map_get(&of_topic->units, slice_of(unit));
    if (found)
        return found;
    if (*unit && meter->named_units == METER_UNITS_MAX)
        return find_or_add_unit(of_topic, METER_OTHER_UNITS);
    meter->named_units += *unit != '\0';
    return find_or_add_unit(of_topic, unit);
}

void histogram_add(struct histogram *histogram, double seconds)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > histogram_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += seconds > 0 ? seconds : 0;
}

void meter_add_attempt(struct meter *meter, struct unit_meter *unit, double seconds)
{
    histogram_add(&unit->duration, seconds);
    double weight = meter->usual_seconds > 0 ? NEWEST_RUN_WEIGHT : 1;
    meter->usual_seconds += weight * (seconds - meter->usual_seconds);
}

static void count_verdict(struct unit_meter *unit, const char *tenant, const char *status,
                          const char *reason)
{
    struct verdict_count **at = &unit->verdicts;
    while (*at && !(text_equal((*at)->reason, reason) && text_equal((*at)->status, status) &&
                    text_equal((*at)->tenant, tenant)))
        at = &(*at)->next;
    if (!*at) {
        *at = NEW(struct verdict_count);
        **at = (struct verdict_count){ string_copy(tenant), string_copy(status),
                                       .reason = string_copy(reason) };
    }
    (*at)->count++;
}

static void keep_failure(struct meter *meter, const struct json *finished)
{
    struct json **place = &meter->failures[meter->failure_count++ % METER_FAILURES_KEPT];
    json_free(*place);
    *place = json_put_copies(json_new_object(), finished, "time", "run_id", "tenant", "kind",
                             "unit_id", "status", "reason", NULL);
}

void meter_add_result(struct meter *meter, struct unit_meter *unit, const struct json *finished)
{
    const char *status = json_get_string(finished, "status");
    const char *reason = json_get_string(finished, "reason");
    count_verdict(unit, json_get_string(finished, "tenant"), status, reason ? reason : "");
    meter->runs++;
    meter->replays += json_is_true(json_get(json_get(finished, "receipt"), "replayed"));
    meter->ambiguous += text_equal(status, "ambiguous");
    if (reason && !text_equal(reason, error_name(ERR_DRY_RUN)))
        keep_failure(meter, finished);
}

static void unit_meter_free(void *value)
{
    struct unit_meter *unit = value;
    while (unit->verdicts) {
        AUTO_FREE struct verdict_count *verdict = unit->verdicts;
        unit->verdicts = verdict->next;
        free(verdict->tenant);
        free(verdict->status);
        free(verdict->reason);
    }
    free(unit->unit);
    free(unit);
}

static void topic_meter_free(void *value)
{
    struct topic_meter *topic = value;
    map_clear(&topic->units, unit_meter_free);
    free(topic->topic);
    free(topic);
}

void meter_done(struct meter *meter)
{
    map_clear(&meter->topics, topic_meter_free);
    for (size_t i = 0; i < METER_FAILURES_KEPT; i++)
        json_free(meter->failures[i]);
    *meter = (struct meter){ 0 };
}
