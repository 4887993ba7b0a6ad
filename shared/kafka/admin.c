#include "shared/kafka/admin.h"

#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/query.h"

#define DESCRIPTION_PATIENCE_MS 3000

/* Kafka deletes whole segments, so the first record of one outlives retention.ms by segment.ms. */
static int64_t lifetime_of(const struct strings *settings)
{
    static const char *const spans[] = { "retention.ms", "segment.ms" };
    if (text_equal(strings_variable(settings, "cleanup.policy"), "compact"))
        return INT64_MAX;
    int64_t total = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(spans); i++) {
        const char *value = strings_variable(settings, spans[i]);
        int64_t ms = 0;
        if (value && text_to_integer(value, &ms) &&
            (ms < 0 || __builtin_add_overflow(total, ms, &total)))
            return INT64_MAX;
    }
    return total;
}

static int describe_lifetime(struct client *client, const char *name, int64_t *ret_ms,
                             struct error *err)
{
    AUTO_STRINGS struct strings settings = { 0 };
    rd_kafka_resp_err_t code = query_settings(client, name, DESCRIPTION_PATIENCE_MS, &settings);
    if (code)
        return error_set(
            err, ERR_NOT_SUPPORTED, "Kafka does not tell how long %s keeps records: %s", name,
            client_is_denial(code) ? "its ACLs deny us DescribeConfigs" : rd_kafka_err2str(code));
    *ret_ms = lifetime_of(&settings);
    return 0;
}

int kafka_longest_retention(const struct kafka_options *options, const struct strings *topics,
                            int64_t *ret_ms, struct error *err)
{
    DONE(client_done) struct client client = { 0 };
    if (client_open(&client, options, RD_KAFKA_PRODUCER, topics, err) < 0)
        return -1;
    int64_t longest = 0;
    for (size_t i = 0; i < topics->count; i++) {
        int64_t ms;
        if (describe_lifetime(&client, topics->items[i], &ms, err) < 0)
            return -1;
        longest = ms > longest ? ms : longest;
    }
    *ret_ms = longest;
    return 0;
}

static bool sets_limit(const struct strings *settings, const char *name)
{
    const char *value = strings_variable(settings, name);
    int64_t limit;
    return value && text_to_integer(value, &limit) && limit >= 0;
}

static bool deletes_records(const struct strings *settings)
{
    const char *policy = strings_variable(settings, "cleanup.policy");
    return policy && strstr(policy, "delete") &&
           (sets_limit(settings, "retention.ms") || sets_limit(settings, "retention.bytes"));
}

int kafka_find_deleting(const struct kafka_options *options, const struct strings *topics,
                        struct strings *deleting, struct error *err)
{
    DONE(client_done) struct client client = { 0 };
    if (client_open(&client, options, RD_KAFKA_PRODUCER, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < topics->count; i++) {
        const char *name = topics->items[i];
        AUTO_STRINGS struct strings settings = { 0 };
        rd_kafka_resp_err_t code =
            query_settings(&client, name, DESCRIPTION_PATIENCE_MS, &settings);
        if (client_is_outage(code))
            return error_set(err, ERR_NOT_SUPPORTED,
                             "Kafka does not tell whether %s deletes old records: %s", name,
                             rd_kafka_err2str(code));
        if (deletes_records(&settings))
            strings_add(deleting, name);
    }
    return 0;
}

/* Takes one answer for each of `topics`. */
static rd_kafka_resp_err_t collect_denials(rd_kafka_queue_t *queue, const struct strings *topics,
                                           struct strings *denied)
{
    AUTO_STRINGS struct strings answered = { 0 };
    int64_t deadline_ms = clock_monotonic_ms() + KAFKA_PATIENCE_MS;
    while (answered.count < topics->count) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        AUTO_MESSAGE *message = left_ms > 0 ? rd_kafka_consume_queue(queue, (int)left_ms) : NULL;
        if (!message)
            return RD_KAFKA_RESP_ERR__TIMED_OUT;
        bool is_denial = client_is_denial(message->err);
        if (!message->rkt ||
            (message->err && !is_denial && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF))
            return message->err;
        const char *topic = rd_kafka_topic_name(message->rkt);
        if (strings_contain(&answered, topic))
            continue;
        strings_add(&answered, topic);
        if (is_denial)
            strings_add(denied, topic);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Only a fetch shows the ACL. A fetch from the end of a partition just tells that it ends there. */
static rd_kafka_resp_err_t fetch_from_ends(struct client *client, const struct strings *topics,
                                           struct strings *denied)
{
    AUTO(rd_kafka_queue_destroy) rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    AUTO_FREE rd_kafka_topic_t **handles = memory_zeroed(topics->count, sizeof(rd_kafka_topic_t *));
    for (size_t i = 0; i < topics->count; i++) {
        handles[i] = memory_checked(rd_kafka_topic_new(client->handle, topics->items[i], NULL));
        rd_kafka_consume_start_queue(handles[i], 0, RD_KAFKA_OFFSET_END, queue);
    }
    rd_kafka_resp_err_t code = collect_denials(queue, topics, denied);
    for (size_t i = 0; i < topics->count; i++) {
        rd_kafka_consume_stop(handles[i], 0);
        rd_kafka_topic_destroy(handles[i]);
    }
    return code;
}

int kafka_find_unreadable(const struct kafka_options *options, const struct strings *topics,
                          struct strings *denied, struct error *err)
{
    DONE(client_done) struct client client = { 0 };
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(&client, options, NULL, NULL, &conf, err) < 0)
        return -1;
    /* These overrule a file of properties that was written for workers. */
    rd_kafka_conf_set(conf, "group.id", NULL, NULL, 0);
    rd_kafka_conf_set(conf, "topic.auto.commit.enable", "false", NULL, 0);
    rd_kafka_conf_set(conf, "enable.partition.eof", "true", NULL, 0);
    rd_kafka_conf_set(conf, "fetch.wait.max.ms", "20", NULL, 0);
    if (client_start(&client, RD_KAFKA_CONSUMER, conf, err) < 0 ||
        client_connect(&client, NULL, NULL, err) < 0)
        return -1;

    rd_kafka_resp_err_t code = fetch_from_ends(&client, topics, denied);
    return code ? client_fail(&client, code, "read the topics", err) : 0;
}
