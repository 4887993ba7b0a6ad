#include "worker/core/meter.h"

#include <stdlib.h>

#include "shared/base/text.h"

const double histogram_bounds[HISTOGRAM_BOUNDS] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600, 3600,
};

void histogram_add(struct histogram *histogram, double seconds)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > histogram_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += seconds > 0 ? seconds : 0; /* Clocks of two hosts may disagree. */
}

static void count_verdict(struct meter *meter, const char *tenant, const char *status,
                          const char *reason)
{
    AUTO_FREE char *key = string_format("%s %s %s", status, reason, tenant);
    struct verdict_count *verdict = map_get(&meter->verdicts, slice_of(key));
    if (!verdict) {
        verdict = NEW(struct verdict_count);
        *verdict = (struct verdict_count){ string_copy(tenant), string_copy(status),
                                           .reason = string_copy(reason) };
        map_put(&meter->verdicts, slice_of(key), verdict);
    }
    verdict->count++;
}

static void keep_failure(struct meter *meter, const struct json *finished)
{
    struct json **place = &meter->failures[meter->failure_count++ % METER_FAILURES_KEPT];
    json_free(*place);
    *place = json_put_copies(json_new_object(), finished, "time", "run_id", "tenant", "kind",
                             "unit_id", "status", "reason", NULL);
}

void meter_add(struct meter *meter, const struct json *finished)
{
    const char *status = json_get_string(finished, "status");
    const char *reason = json_get_string(finished, "reason");
    count_verdict(meter, json_get_string(finished, "tenant"), status, reason ? reason : "");
    meter->runs++;
    meter->replays += json_is_true(json_get(json_get(finished, "receipt"), "replayed"));
    meter->ambiguous += text_equal(status, "ambiguous");
    if (reason && !text_equal(reason, error_name(ERR_DRY_RUN)))
        keep_failure(meter, finished);
}

static void verdict_free(void *value)
{
    struct verdict_count *verdict = value;
    free(verdict->tenant);
    free(verdict->status);
    free(verdict->reason);
    free(verdict);
}

void meter_done(struct meter *meter)
{
    map_clear(&meter->verdicts, verdict_free);
    for (size_t i = 0; i < METER_FAILURES_KEPT; i++)
        json_free(meter->failures[i]);
    *meter = (struct meter){ 0 };
}
