#include "worker/intake/origin.h"

#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/redis/connection.h"

#define ORIGIN_SCHEMA "runfleet.origin/1"

/* What is no offset would be read as "from the start". */
static bool are_offsets(const struct json *offsets)
{
    JSON_FOR_EACH(offset, offsets)
        if (json_integer(offset, -1) < 0)
            return false;
    return json_type(offsets) == JSON_ARRAY && json_first(offsets);
}

static int settle(const char *topic, const struct kafka_options *kafka,
                  const struct redis_address *address, const char *fleet, struct json *origins,
                  struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    AUTO(redis_free) struct redis *redis = NULL;
    if (kafka_reader_open(kafka, topic, READ_FROM_END, &reader, err) < 0 ||
        redis_connect(address, &redis, err) < 0)
        return -1;

    AUTO_JSON struct json *ours = json_new_object();
    json_put_string(ours, "schema", ORIGIN_SCHEMA);
    json_add(ours, "offsets", kafka_reader_ends(reader));
    AUTO_FREE char *text = json_print(ours, JSON_COMPACT);
    AUTO_FREE char *key = string_format("%s:origin:%s", fleet, topic);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(redis, REDIS_WORDS("SET", key, text, "NX", "GET"), &reply, err) < 0)
        return -1;

    AUTO_JSON struct json *agreed = NULL;
    const char *earlier = redis_reply_text(&reply, 0);
    if (json_parse(slice_of(*earlier ? earlier : text), &agreed, err) < 0 ||
        !text_equal(json_get_string(agreed, "schema"), ORIGIN_SCHEMA) ||
        !are_offsets(json_get(agreed, "offsets")))
        return error_set(err, ERR_SYSTEM,
                         "%s in Redis is damaged, or comes from a later Runfleet; if it is "
                         "deleted, partitions that were never read start at their present end",
                         key);
    json_add(origins, topic, json_remove(agreed, "offsets"));
    return 0;
}

int origins_settle(const struct policies *policies, const struct kafka_options *kafka,
                   const struct redis_address *address, const char *fleet,
                   struct json **ret_origins, struct error *err)
{
    AUTO_JSON struct json *origins = json_new_object();
    for (size_t i = 0; i < policies->count; i++)
        if (policies->items[i].starts_at_end &&
            settle(policies->items[i].topic, kafka, address, fleet, origins, err) < 0)
            return -1;
    *ret_origins = TAKE(origins);
    return 0;
}

int64_t origin_of(const struct json *origins, const char *topic, int32_t partition)
{
    AUTO_FREE char *pointer = string_format("/%d", partition);
    return json_integer(json_at(json_get(origins, topic), pointer), -1);
}
