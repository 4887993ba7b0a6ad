#include "shared/store/receipt/epoch.h"

#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

static int add_to_log(const struct kafka_record *record, void *log, struct error *err)
{
    (void)err;
    epoch_log_add(log, record->value);
    return 0;
}

int epoch_read_log(const struct epoch_homes *homes, struct epoch_log *log, struct error *err)
{
    struct topic_name topic = topic_name(homes->fleet, TOPIC_EPOCH);
    struct epoch_log fresh = { 0 };
    if (kafka_read_all(homes->kafka, topic.text, add_to_log, &fresh, err) < 0) {
        epoch_log_done(&fresh);
        return -1;
    }
    epoch_log_done(log);
    *log = fresh;
    return 0;
}

int epoch_write_log(const struct epoch_homes *homes, const struct json *record,
                    struct epoch_log *log, struct error *err)
{
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    struct topic_name topic = topic_name(homes->fleet, TOPIC_EPOCH);
    const struct kafka_record whole = { topic.text, .key = slice_of("epoch"),
                                        .value = slice_of(text) };
    return kafka_send_one(homes->kafka, &whole, err) < 0 ? -1 : epoch_read_log(homes, log, err);
}

int epoch_in_redis(const struct epoch_homes *homes, struct epoch *ret_epoch, struct error *err)
{
    AUTO_FREE char *key = epoch_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("GET", key), &reply, err) < 0)
        return -1;
    *ret_epoch = epoch_of(redis_reply_text(&reply, 0));
    return 0;
}

/* Gives NULL where the server will not tell. */
static char *count_evictions(const struct epoch_homes *homes)
{
    return redis_ask_info(homes->redis, "stats", "evicted_keys");
}

int epoch_forgive_evictions(const struct epoch_homes *homes, struct error *err)
{
    AUTO_FREE char *key = epoch_evictions_key(homes->fleet);
    AUTO_FREE char *count = count_evictions(homes);
    return count ? redis_call(homes->redis, REDIS_WORDS("SET", key, count), NULL, err) : 0;
}

int epoch_count_evictions(const struct epoch_homes *homes, struct evictions *ret_evictions,
                          struct error *err)
{
    AUTO_FREE char *text = count_evictions(homes);
    AUTO_FREE char *key = epoch_evictions_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    int64_t count = 0;
    if (text && text_to_integer(text, &count) &&
        redis_call(homes->redis, REDIS_WORDS("GET", key), &reply, err) < 0)
        return -1;
    *ret_evictions = (struct evictions){ count, redis_reply_integer(&reply, 0) };
    return 0;
}

int epoch_void_if_evicted(const struct epoch_homes *homes, struct error *err)
{
    struct evictions evictions;
    if (epoch_count_evictions(homes, &evictions, err) < 0)
        return -1;
    if (evictions.count == evictions.forgiven)
        return 0;
    if (evictions.count == 0) /* The count starts afresh with the server. */
        return epoch_forgive_evictions(homes, err);

    AUTO_FREE char *epoch = epoch_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("DEL", epoch), &reply, err) < 0)
        return -1;
    return redis_reply_integer(&reply, 0) > 0;
}
