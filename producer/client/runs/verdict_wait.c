#include "producer/client/runs/verdict_wait.h"

#include <stdlib.h>

#include "producer/client/runs/selection.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/parent.h"

#define POLL_MS 100

int verdict_wait_open(const struct fleet *fleet, const struct kafka_options *kafka,
                      struct verdict_wait *wait, struct error *err)
{
    wait->fleet = fleet;
    return kafka_reader_open(kafka, fleet_topic(fleet, TOPIC_AUDIT).text, READ_FROM_END,
                             &wait->trail, err);
}

void verdict_wait_done(struct verdict_wait *wait)
{
    kafka_reader_free(TAKE(wait->trail));
    map_clear(&wait->awaited, free);
}

void verdict_wait_add(struct verdict_wait *wait, const char *origin_topic, const char *run_id,
                      const struct copy_place *copy)
{
    const struct copy_place place = copy ? *copy : (struct copy_place){ .offset = -1 };
    AUTO_FREE char *key = run_key(origin_topic, run_id);
    if (wait->trail)
        free(map_put(&wait->awaited, slice_of(key), memory_copy(&place, sizeof place)));
}

static bool answers(const struct json *verdict, const struct copy_place *copy)
{
    return copy->offset < 0 ||
           (json_get(verdict, "origin") &&
            json_integer(json_at(verdict, "/source/partition"), -1) == copy->partition &&
            json_integer(json_at(verdict, "/source/offset"), -1) >= copy->offset);
}

/* A record with `for_each` has no verdict of its own. The first verdict of an element tells how
 * many to wait for in its place. */
static void await_elements(struct verdict_wait *wait, const struct json *verdict)
{
    const struct parent parent = parent_from_json(verdict);
    const char *topic = record_origin_topic(verdict);
    AUTO_FREE char *key = record_parent_id(verdict) ? run_key(topic, parent.run_id) : NULL;
    const struct copy_place *awaited = key ? map_get(&wait->awaited, slice_of(key)) : NULL;
    if (!awaited || !answers(verdict, awaited))
        return;
    AUTO_FREE struct copy_place *copy = map_remove(&wait->awaited, slice_of(key));
    for (size_t i = 0; i < parent.count; i++) {
        AUTO_FREE char *run_id = element_name(parent.run_id, i);
        verdict_wait_add(wait, topic, run_id, copy);
    }
}

/* Gives NULL unless the record is an awaited verdict. */
static struct json *take_verdict(struct verdict_wait *wait, const struct kafka_record *record)
{
    AUTO_JSON struct json *verdict = verdict_parse(record->value);
    if (!verdict)
        return NULL;
    await_elements(wait, verdict);
    AUTO_FREE char *key = run_key(record_origin_topic(verdict), json_get_string(verdict, "run_id"));
    const struct copy_place *copy = map_get(&wait->awaited, slice_of(key));
    if (!copy || !answers(verdict, copy))
        return NULL;
    free(map_remove(&wait->awaited, slice_of(key)));

    struct json *row = json_put_copies(json_new_object(), verdict, "run_id", "tenant", NULL);
    json_put_string(row, "topic", record_origin_topic(verdict));
    json_put_copies(row, verdict, "unit_id", "status", "reason", "attempt", NULL);
    json_put_string(row, "finished_at", json_get_string(verdict, "time"));
    return row;
}

int verdict_wait_finish(struct verdict_wait *wait, const char *wanted, int64_t wait_ms,
                        row_handler *take, void *context, size_t *misses, struct error *err)
{
    int64_t deadline_ms = wait_ms > 0 ? clock_monotonic_ms() + wait_ms : INT64_MAX;
    while (wait->awaited.count > 0 && clock_monotonic_ms() < deadline_ms) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next(wait->trail, POLL_MS, &record, err) < 0)
            return -1;
        AUTO_JSON struct json *row = record ? take_verdict(wait, record) : NULL;
        if (!row)
            continue;
        *misses += !text_equal(json_get_string(row, "status"), wanted);
        take(row, context);
    }
    if (wait->awaited.count > 0)
        fleet_notice(wait->fleet, NOTICE_ERROR,
                     "%zu of the runs have not ended within --wait-seconds; `runfleet status` "
                     "shows where a run is",
                     wait->awaited.count);
    *misses += wait->awaited.count;
    return 0;
}
