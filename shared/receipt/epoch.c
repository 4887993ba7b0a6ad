#include "shared/receipt/epoch.h"

#include <stdio.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

#define EPOCH_SCHEMA "runfleet.epoch/1"

char *epoch_key(const char *fleet)
{
    return string_format("%s:epoch", fleet);
}

char *epoch_evictions_key(const char *fleet)
{
    return string_format("%s:epoch:evictions", fleet);
}

bool epoch_equal(const struct epoch *a, const struct epoch *b)
{
    return strcmp(a->text, b->text) == 0;
}

static struct epoch epoch_of(const char *text)
{
    struct epoch epoch;
    snprintf(epoch.text, sizeof epoch.text, "%s", text ? text : "");
    return epoch;
}

struct epoch epoch_new(void)
{
    AUTO_FREE char *text = string_format("1-%s", token_new().text);
    return epoch_of(text);
}

/* A record counts only if it names the epoch that it replaces, so of two at once the first wins.
 * The oldest needs no such proof, as retention may have taken those before it. */
static int follow(const struct kafka_record *written, void *context, struct error *err)
{
    (void)err;
    struct epoch *current = context;
    AUTO_JSON struct json *record = NULL;
    if (json_parse(written->value, &record, &(struct error){ 0 }) == 0 &&
        text_equal(json_get_string(record, "schema"), EPOCH_SCHEMA) &&
        (!*current->text || text_equal(json_get_string(record, "replaces"), current->text)))
        *current = epoch_of(json_get_string(record, "epoch"));
    return 0;
}

int epoch_in_kafka(const struct epoch_homes *homes, struct epoch *ret_epoch, struct error *err)
{
    struct epoch current = { "" };
    if (kafka_read_all(homes->kafka, topic_name(homes->fleet, TOPIC_EPOCH).text, follow, &current,
                       err) < 0)
        return -1;
    *ret_epoch = current;
    return 0;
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
    DONE(redis_reply_done) struct redis_reply info = { 0 };
    redis_call(homes->redis, REDIS_WORDS("INFO", "stats"), &info, &(struct error){ 0 });
    return redis_info_field(&info, "evicted_keys");
}

static int forgive_evictions(const struct epoch_homes *homes, struct error *err)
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
        return forgive_evictions(homes, err);

    AUTO_FREE char *epoch = epoch_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("DEL", epoch), &reply, err) < 0)
        return -1;
    return redis_reply_integer(&reply, 0) > 0;
}

/* Gives the epoch that Kafka then has. */
static int propose(const struct epoch_homes *homes, const struct epoch *current,
                   const struct epoch *next, struct epoch *ret_epoch, struct error *err)
{
    AUTO_JSON struct json *record = json_new_object();
    json_put_string(record, "schema", EPOCH_SCHEMA);
    json_put_string(record, "epoch", next->text);
    json_put_string(record, "replaces", *current->text ? current->text : NULL);
    json_put_string(record, "time", clock_format(clock_unix_ms()).text);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);

    struct topic_name topic = topic_name(homes->fleet, TOPIC_EPOCH);
    const struct kafka_record whole = { topic.text, .key = slice_of("epoch"),
                                        .value = slice_of(text) };
    if (kafka_send_one(homes->kafka, &whole, err) < 0)
        return -1;
    return epoch_in_kafka(homes, ret_epoch, err);
}

/* Redis goes first here, so that workers which start together propose the same, and one that dies
 * in between leaves nothing that looks like a loss. */
int epoch_settle(const struct epoch_homes *homes, struct epoch *ret_epoch, struct error *err)
{
    struct epoch current;
    if (epoch_in_kafka(homes, &current, err) < 0)
        return -1;
    if (*current.text) {
        *ret_epoch = current;
        return 0;
    }

    AUTO_FREE char *key = epoch_key(homes->fleet);
    struct epoch first = epoch_new();
    if (forgive_evictions(homes, err) < 0 ||
        redis_call(homes->redis, REDIS_WORDS("SET", key, first.text, "NX"), NULL, err) < 0 ||
        epoch_in_redis(homes, &first, err) < 0)
        return -1;
    return propose(homes, &current, &first, ret_epoch, err);
}

int epoch_replace(const struct epoch_homes *homes, const struct epoch *current,
                  const struct epoch *next, struct error *err)
{
    struct epoch winner;
    if (propose(homes, current, next, &winner, err) < 0)
        return -1;
    if (!epoch_equal(&winner, next))
        return error_set(err, ERR_SYSTEM,
                         "somebody else has just replaced the epoch; check with them first");
    AUTO_FREE char *key = epoch_key(homes->fleet);
    if (forgive_evictions(homes, err) < 0)
        return -1;
    return redis_call(homes->redis, REDIS_WORDS("SET", key, next->text), NULL, err);
}
