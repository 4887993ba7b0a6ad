#include "shared/record/tick.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"

struct timestamp tick_format(int64_t time)
{
    struct timestamp stamp = clock_format(time * MS_PER_SECOND);
    char *fraction = strchr(stamp.text, '.');
    if (fraction)
        memcpy(fraction, "Z", sizeof "Z");
    return stamp;
}

char *tick_run_id(struct tick tick)
{
    return string_format("%s@%s", tick.schedule, tick_format(tick.time).text);
}

struct json *tick_request(struct tick tick, const struct json *request)
{
    AUTO_FREE char *run_id = tick_run_id(tick);
    struct json *own = json_copy(request);
    json_put_string(own, "run_id", run_id);
    struct json *labels = json_get(own, "labels");
    if (!json_is_set(labels))
        labels = json_put(own, "labels", json_new_object());
    if (json_type(labels) == JSON_OBJECT) {
        json_put_string(labels, "schedule", tick.schedule);
        json_put_string(labels, "tick", tick_format(tick.time).text);
    }
    return own;
}

char *tick_key(const char *schedule)
{
    return string_format("schedule:%s", schedule);
}

struct kafka_record *tick_record(struct tick tick, const struct json *request, const char *origin,
                                 bool has_key, const char *deferred_topic)
{
    AUTO_JSON struct json *own = tick_request(tick, request);
    AUTO_FREE char *value = json_print(own, JSON_COMPACT);
    AUTO_FREE char *key = has_key ? tick_key(tick.schedule) : NULL;
    struct digits partition = text_of_integer(TICK_PARTITION);
    struct digits offset = text_of_integer(tick.time);
    const struct kafka_header headers[] = {
        { HEADER_RUN_ID, slice_of(json_get_string(own, "run_id")) },
        { HEADER_SCHEMA, slice_of(DEFERRED_SCHEMA) },
        { HEADER_SOURCE_TOPIC, slice_of(origin) },
        { HEADER_SOURCE_PARTITION, slice_of(partition.text) },
        { HEADER_SOURCE_OFFSET, slice_of(offset.text) },
    };
    return kafka_record_copy(&(struct kafka_record){
        deferred_topic, DEFERRED_TICKS_PARTITION, .key = slice_of(key), .value = slice_of(value),
        .headers = headers, .header_count = ARRAY_LENGTH(headers) });
}
