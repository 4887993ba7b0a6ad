#include "shared/record/pause.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/control.h"

struct json *pause_record_new(const char *topic, bool is_paused, const char *operator_name,
                              const char *reason, int64_t unix_ms)
{
    struct json *record = json_new_object();
    json_put_string(record, "schema", PAUSE_SCHEMA);
    json_put_string(record, "topic", topic);
    json_put_boolean(record, "paused", is_paused);
    json_put_string(record, "time", clock_format(unix_ms).text);
    json_put_string(record, "operator", operator_name);
    json_put_string(record, "reason", reason);
    return record;
}

/* Compaction goes by the key, so a record under another key than its topic would not last. */
static struct json *read_record(const struct kafka_record *record)
{
    AUTO_JSON struct json *read = NULL;
    if (record->partition != 0 || record->value.size > CONTROL_BYTES_MAX ||
        json_parse(record->value, &read, &(struct error){ 0 }) < 0)
        return NULL;
    const char *topic = json_get_string(read, "topic");
    bool is_sound = text_equal(json_get_string(read, "schema"), PAUSE_SCHEMA) && topic &&
                    slice_equal(record->key, slice_of(topic)) &&
                    json_type(json_get(read, "paused")) == JSON_BOOLEAN;
    return is_sound ? TAKE(read) : NULL;
}

char *pauses_apply(struct pauses *pauses, const struct kafka_record *record)
{
    AUTO_JSON struct json *read = read_record(record);
    if (!read)
        return NULL;
    bool is_paused = json_is_true(json_get(read, "paused"));
    AUTO_JSON struct json *before = is_paused ? map_put(&pauses->by_topic, record->key, TAKE(read))
                                              : map_remove(&pauses->by_topic, record->key);
    return is_paused == (before != NULL) ? NULL : memory_copy(record->key.data, record->key.size);
}

const struct json *pauses_find(const struct pauses *pauses, const char *topic)
{
    return pauses->by_topic.count > 0 ? map_get(&pauses->by_topic, slice_of(topic)) : NULL;
}

static void free_record(void *record)
{
    json_free(record);
}

void pauses_done(struct pauses *pauses)
{
    map_clear(&pauses->by_topic, free_record);
}
