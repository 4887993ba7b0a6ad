#include "producer/top/snapshot.h"

#include <math.h>

#include "shared/base/clock.h"
#include "shared/base/map.h"

/* Nothing that is this large is a count, and sums of what is less cannot overflow. */
#define COUNT_MAX (INT64_C(1) << 48)

static int64_t count_of(const struct json *value)
{
    int64_t count = json_integer(value, 0);
    return count > 0 && count < COUNT_MAX ? count : 0;
}

static struct json *sum_of(const struct json *rows, const char *key)
{
    int64_t sum = 0;
    JSON_FOR_EACH(row, rows)
        sum += count_of(json_get(row, key));
    return rows ? json_new_integer(sum) : NULL;
}

/* To two decimals. */
static struct json *fractional_sum_of(const struct json *pulses, const char *key)
{
    double sum = 0;
    JSON_FOR_EACH(pulse, pulses)
        sum += fmin(fmax(json_double(json_get(pulse, key), 0), 0), (double)COUNT_MAX);
    return pulses ? json_new_double(round(sum * 100) / 100) : NULL;
}

static void append(void *row, void *rows)
{
    json_append(rows, row);
}

/* Owns `row`. Rows of the same rank stay in their order. */
static void file_under(struct map *order, const char *rank, struct json *row)
{
    AUTO_FREE char *key = string_format("%s\t%020zu", rank ? rank : "", order->count);
    map_put(order, slice_of(key), row);
}

static struct json *take_in_order(struct map *order)
{
    struct json *rows = json_new_array();
    map_visit(order, append, rows);
    map_done(order);
    return rows;
}

static struct json *list_workers(const struct json *pulses)
{
    struct map order = { 0 };
    JSON_FOR_EACH(pulse, pulses) {
        struct json *worker = json_copy(pulse);
        json_free(json_remove(worker, "schema"));
        json_free(json_remove(worker, "failures"));
        file_under(&order, json_get_string(pulse, "worker"), worker);
    }
    return pulses ? take_in_order(&order) : NULL;
}

static void file_failure(struct map *order, const struct json *pulse, const struct json *failure)
{
    const char *time = json_get_string(failure, "time");
    int64_t unix_ms;
    if (!time || !clock_parse(time, &unix_ms, NULL))
        return;
    struct json *row = json_copy(failure);
    json_put(row, "worker", json_copy(json_get(pulse, "worker")));
    AUTO_FREE char *age = string_format("%020lld", (long long)(COUNT_MAX - unix_ms));
    file_under(order, age, row);
}

static struct json *list_failures(const struct json *pulses)
{
    if (!pulses)
        return NULL;
    struct map order = { 0 };
    JSON_FOR_EACH(pulse, pulses)
        JSON_FOR_EACH(failure, json_get(pulse, "failures"))
            file_failure(&order, pulse, failure);
    AUTO_JSON struct json *all = take_in_order(&order);
    struct json *newest = json_new_array();
    size_t count = 0;
    for (struct json *each = json_first(all); each && count++ < SNAPSHOT_FAILURES_MAX;
         each = json_next(each))
        json_append(newest, json_copy(each));
    return newest;
}

/* Each worker that has a partition of a held topic tells of it. */
static struct json *list_holds(const struct json *pulses)
{
    struct map oldest = { 0 };
    JSON_FOR_EACH(pulse, pulses) {
        JSON_FOR_EACH(hold, json_get(pulse, "holds")) {
            struct slice topic = slice_of(json_get_string(hold, "topic"));
            const struct json *known = topic.data ? map_get(&oldest, topic) : NULL;
            if (topic.data && (!known || count_of(json_get(hold, "held_ms")) >
                                             count_of(json_get(known, "held_ms"))))
                json_free(map_put(&oldest, topic, json_copy(hold)));
        }
    }
    return pulses ? take_in_order(&oldest) : NULL;
}

static void add_count(struct json *sums, const char *key, const struct json *count)
{
    json_put_integer(sums, key, count_of(json_get(sums, key)) + count_of(count));
}

/* A topic counts as paused as soon as one worker says so. */
static void add_queue(struct map *by_topic, const struct json *queue)
{
    const char *topic = json_get_string(queue, "topic");
    if (!topic)
        return;
    struct json *sums = map_get(by_topic, slice_of(topic));
    if (!sums) {
        map_put(by_topic, slice_of(topic), sums = json_new_object());
        json_put_string(sums, "topic", topic);
        json_put_boolean(sums, "paused", false);
        json_add(sums, "waits", json_new_object());
    }
    if (json_is_true(json_get(queue, "paused")))
        json_put_boolean(sums, "paused", true);
    add_count(sums, "unread", json_get(queue, "unread"));
    add_count(sums, "startable", json_get(queue, "startable"));
    JSON_FOR_EACH(count, json_get(queue, "waits"))
        if (json_key(count))
            add_count(json_get(sums, "waits"), json_key(count), count);
}

static struct json *list_queues(const struct json *pulses)
{
    struct map by_topic = { 0 };
    JSON_FOR_EACH(pulse, pulses)
        JSON_FOR_EACH(queue, json_get(pulse, "queues"))
            add_queue(&by_topic, queue);
    return pulses ? take_in_order(&by_topic) : NULL;
}

static void add_problem(struct json *problems, const struct sample *sample)
{
    if (sample->trouble.code != ERR_NONE)
        json_append(problems, json_new_string(sample->trouble.message));
}

struct json *snapshot_new(const char *fleet, int64_t unix_ms, const struct sample *pulses,
                          const struct sample *lags)
{
    struct json *snapshot = json_new_object();
    json_put_string(snapshot, "schema", SNAPSHOT_SCHEMA);
    json_put_string(snapshot, "fleet", fleet);
    json_put_string(snapshot, "time", clock_format(unix_ms).text);
    json_add(snapshot, "slots", sum_of(pulses->rows, "slots"));
    json_add(snapshot, "slots_free", sum_of(pulses->rows, "slots_free"));
    json_add(snapshot, "memory_mb", sum_of(pulses->rows, "memory_mb"));
    json_add(snapshot, "memory_free_mb", sum_of(pulses->rows, "memory_free_mb"));
    json_add(snapshot, "kept_sandboxes", sum_of(pulses->rows, "kept_sandboxes"));
    json_add(snapshot, "runs_per_second", fractional_sum_of(pulses->rows, "runs_per_second"));
    json_add(snapshot, "workers_wanted", fractional_sum_of(pulses->rows, "workers_wanted"));
    json_add(snapshot, "lag", sum_of(lags->rows, "lag"));
    json_add(snapshot, "topics", json_copy(lags->rows));
    json_add(snapshot, "queues", list_queues(pulses->rows));
    json_add(snapshot, "holds", list_holds(pulses->rows));
    json_add(snapshot, "workers", list_workers(pulses->rows));
    json_add(snapshot, "failures", list_failures(pulses->rows));
    struct json *problems = json_add(snapshot, "problems", json_new_array());
    add_problem(problems, lags);
    add_problem(problems, pulses);
    return snapshot;
}
