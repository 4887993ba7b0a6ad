#include "worker/kafka/origin.h"

#include <pthread.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"

#define ORIGIN_SCHEMA "runfleet.origin/1"
/* How far ahead of the clock the timestamps of history are looked for: 1 s, 4 s, and so on. */
#define LEAD_FACTOR 4
#define LONGEST_LEAD_MS (100000 * MS_PER_DAY)

/* Guards `by_topic` of the origins that a worker uses. */
static pthread_mutex_t origins_lock = PTHREAD_MUTEX_INITIALIZER;

/* Checked strictly, as a value that is not an offset would be read as "from the start". */
static bool are_counts(const struct json *numbers)
{
    JSON_FOR_EACH(number, numbers)
        if (json_integer(number, -1) < 0)
            return false;
    return json_type(numbers) == JSON_ARRAY && json_first(numbers);
}

static bool is_origin(const struct json *origin)
{
    return text_equal(json_get_string(origin, "schema"), ORIGIN_SCHEMA) &&
           are_counts(json_get(origin, "offsets"));
}

/* If a topic has several origins, the first counts. */
static int take_written(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct origins *origins = context;
    origins->is_fleet_new = false;
    AUTO_JSON struct json *origin = NULL;
    if (json_parse(record->value, &origin, &(struct error){ 0 }) < 0 || !is_origin(origin) ||
        !are_counts(json_get(origin, "times_ms")))
        return 0;
    const char *topic = json_get_string(origin, "topic");
    if (topic && !json_get(origins->by_topic, topic))
        json_add(origins->by_topic, topic, json_copy(origin));
    return 0;
}

/* Gives the origin that Redis has, which is `ours` unless another worker was first. */
static int agree(const struct redis_address *address, const char *key, const struct json *ours,
                 struct json **ret_agreed, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_FREE char *text = json_print(ours, JSON_COMPACT);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_connect(address, &redis, err) < 0 ||
        redis_call(redis, REDIS_WORDS("SET", key, text, "NX", "GET"), &reply, err) < 0)
        return -1;

    AUTO_JSON struct json *agreed = NULL;
    const char *earlier = redis_reply_text(&reply, 0);
    if (json_parse(slice_of(*earlier ? earlier : text), &agreed, err) < 0 || !is_origin(agreed))
        return error_set(err, ERR_SYSTEM,
                         "%s in Redis is damaged, or comes from a later Runfleet; if it is "
                         "deleted, partitions that were never read start at their present end",
                         key);
    *ret_agreed = TAKE(agreed);
    return 0;
}

/* A partition's time is the present, unless its producers' clocks were ahead. */
static int add_times(struct kafka_reader *reader, struct json *origin, struct error *err)
{
    size_t count = (size_t)kafka_reader_partitions(reader);
    AUTO_FREE int64_t *times_ms = memory_zeroed(count, sizeof *times_ms);
    int64_t now_ms = clock_unix_ms();
    bool is_any_ahead = true;
    for (int64_t lead_ms = 0; is_any_ahead && lead_ms < LONGEST_LEAD_MS;
         lead_ms = lead_ms ? lead_ms * LEAD_FACTOR : MS_PER_SECOND) {
        AUTO_FREE int64_t *later = NULL;
        if (kafka_reader_find_time(reader, now_ms + lead_ms, &later, err) < 0)
            return -1;
        is_any_ahead = false;
        const struct json *end = json_first(json_get(origin, "offsets"));
        for (size_t i = 0; i < count; i++, end = json_next(end)) {
            bool is_ahead = later[i] < json_integer(end, 0) &&
                            later[i] < kafka_reader_range(reader, (int32_t)i).end;
            if (times_ms[i] == 0 && !is_ahead)
                times_ms[i] = now_ms + lead_ms;
            is_any_ahead |= is_ahead;
        }
    }
    struct json *times = json_put(origin, "times_ms", json_new_array());
    for (size_t i = 0; i < count; i++)
        json_append(times, json_new_integer(times_ms[i]));
    return 0;
}

static int settle(const char *topic, const struct kafka_options *kafka,
                  const struct redis_address *address, const char *fleet, struct origins *origins,
                  struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(kafka, topic, READ_NOTHING, &reader, err) < 0)
        return -1;
    AUTO_JSON struct json *ours = json_new_object();
    json_put_string(ours, "schema", ORIGIN_SCHEMA);
    json_add(ours, "offsets", kafka_reader_ends(reader));

    AUTO_FREE char *key = origin_key(fleet, topic);
    AUTO_JSON struct json *agreed = NULL;
    if (agree(address, key, ours, &agreed, err) < 0 || add_times(reader, agreed, err) < 0)
        return -1;
    json_put_string(agreed, "topic", topic);

    AUTO_FREE char *text = json_print(agreed, JSON_COMPACT);
    struct topic_name home = topic_name(fleet, TOPIC_EPOCH);
    const struct kafka_record record = { home.text, .key = slice_of(key), .value = slice_of(text) };
    json_add(origins->by_topic, topic, TAKE(agreed));
    return kafka_send_one(kafka, &record, err);
}

int origins_settle(const struct policies *policies, const struct kafka_options *kafka,
                   const struct redis_address *address, const char *fleet, struct origins *origins,
                   struct error *err)
{
    *origins = (struct origins){ json_new_object(), .is_fleet_new = true };
    if (kafka_read_all(kafka, topic_name(fleet, TOPIC_EPOCH).text, take_written, origins, err) < 0)
        return -1;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = &policies->items[i];
        if (!policy->starts_at_end)
            json_free(json_remove(origins->by_topic, policy->topic));
        else if (!origins_have(origins, policy->topic) &&
                 settle(policy->topic, kafka, address, fleet, origins, err) < 0)
            return -1;
    }
    return 0;
}

void origins_adopt(struct origins *origins, const struct origins *settled,
                   const struct policies *policies)
{
    pthread_mutex_lock(&origins_lock);
    for (size_t i = 0; i < policies->count; i++) {
        const char *topic = policies->items[i].topic;
        json_free(json_remove(origins->by_topic, topic));
        if (json_get(settled->by_topic, topic))
            json_add(origins->by_topic, topic, json_copy(json_get(settled->by_topic, topic)));
    }
    pthread_mutex_unlock(&origins_lock);
    origins->is_fleet_new = false; /* An added topic may have been served before. */
}

/* Gives a copy, or NULL. */
static struct json *origin_of(const struct origins *origins, const char *topic)
{
    pthread_mutex_lock(&origins_lock);
    const struct json *origin = json_get(origins->by_topic, topic);
    struct json *copy = origin ? json_copy(origin) : NULL;
    pthread_mutex_unlock(&origins_lock);
    return copy;
}

void origins_done(struct origins *origins)
{
    json_free(TAKE(origins->by_topic));
}

bool origins_have(const struct origins *origins, const char *topic)
{
    AUTO_JSON struct json *origin = origin_of(origins, topic);
    return origin != NULL;
}

int origins_find_floors(const struct origins *origins, const char *topic,
                        struct kafka_reader *reader, int64_t **ret_floors, struct error *err)
{
    AUTO_JSON struct json *origin = origin_of(origins, topic);
    const struct json *end = json_first(json_get(origin, "offsets"));
    const struct json *time = json_first(json_get(origin, "times_ms"));
    int32_t count = kafka_reader_partitions(reader);
    AUTO_FREE int64_t *floors = memory_zeroed((size_t)count, sizeof *floors);
    AUTO_FREE int64_t *later = NULL;
    int64_t asked_ms = 0;
    for (int32_t i = 0; i < count; i++, end = json_next(end), time = json_next(time)) {
        int64_t time_ms = json_integer(time, 0);
        if (time_ms > 0 && time_ms != asked_ms) {
            free(TAKE(later));
            if (kafka_reader_find_time(reader, asked_ms = time_ms, &later, err) < 0)
                return -1;
        }
        floors[i] = json_integer(end, 0);
        if (time_ms > 0 && later[i] < floors[i])
            floors[i] = later[i];
    }
    *ret_floors = TAKE(floors);
    return 0;
}
