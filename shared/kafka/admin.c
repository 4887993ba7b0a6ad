#include "shared/kafka/admin.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/query.h"

#define CREATION_PATIENCE_MS 30000
#define DESCRIPTION_PATIENCE_MS 3000
#define FIRST_TRY_MS 500

DEFINE_AUTO(rd_kafka_NewTopic_t *, rd_kafka_NewTopic_destroy)

static int find(struct client *client, struct topic_spec *spec, struct error *err)
{
    AUTO_STRINGS struct strings names = { 0 };
    strings_add(&names, spec->name);
    return client_connect(client, &names, &spec->partitions, err);
}

static int create(struct client *client, struct topic_spec *spec, struct error *err)
{
    AUTO(rd_kafka_NewTopic_destroy)
    rd_kafka_NewTopic_t *topic = memory_checked(rd_kafka_NewTopic_new(
        spec->name, spec->partitions, spec->replicas > 0 ? spec->replicas : -1, NULL, 0));
    for (const char *const *config = spec->configs; *config; config += 2)
        rd_kafka_NewTopic_set_config(topic, config[0], config[1]);

    AUTO(rd_kafka_queue_destroy) rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, NULL, queue);
    AUTO(rd_kafka_event_destroy)
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, CREATION_PATIENCE_MS);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return client_fail(client, code, "create a topic", err);

    size_t count;
    const rd_kafka_topic_result_t *result =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count)[0];
    code = rd_kafka_topic_result_error(result);
    /* Kafka looks at the ACLs first, also for a topic that somebody else has made. */
    if (client_is_denial(code))
        return find(client, spec, err) < 0 ? client_deny(client, "Create", "topic", spec->name, err)
                                           : 0;
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return error_set(err, ERR_SYSTEM, "cannot create the topic %s on Kafka at %s: %s",
                         spec->name, client->brokers, rd_kafka_topic_result_error_string(result));
    spec->created = !code;
    return 0;
}

/* The controller acknowledges a topic before the brokers have heard of it. */
static int await(struct client *client, struct topic_spec *spec, struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + CREATION_PATIENCE_MS;
    while (find(client, spec, err) < 0) {
        if (err->code == ERR_UNREACHABLE || clock_monotonic_ms() > deadline)
            return -1;
        clock_sleep_ms(20);
    }
    return 0;
}

static int open_client(struct client *client, const struct kafka_options *options,
                       const struct strings *topics, struct error *err)
{
    static const char *const none[] = { NULL };
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(client, options, none, none, &conf, err) < 0 ||
        client_start(client, RD_KAFKA_PRODUCER, conf, err) < 0)
        return -1;
    return client_connect(client, topics, NULL, err);
}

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
    if (open_client(&client, options, topics, err) < 0)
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

int kafka_create_topics(const struct kafka_options *options, struct topic_spec *specs, size_t count,
                        struct error *err)
{
    DONE(client_done) struct client client = { 0 };
    if (open_client(&client, options, &(struct strings){ 0 }, err) < 0)
        return -1;

    for (size_t i = 0; i < count; i++)
        if (create(&client, &specs[i], err) < 0)
            return -1;
    for (size_t i = 0; i < count; i++)
        if (await(&client, &specs[i], err) < 0)
            return -1;
    return 0;
}

int kafka_committed_offsets(const struct kafka_options *options, const char *group,
                            const char *topic, struct json **ret_offsets, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic);
    DONE(client_done) struct client client = { 0 };
    int32_t count = 0;
    if (query_open_onlooker(&client, options, group, &topics, &count, err) < 0)
        return -1;

    AUTO_PARTITIONS *list = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, count - 1);
    rd_kafka_resp_err_t code = query_committed(&client, list, FIRST_TRY_MS);
    if (code && !client_is_denial(code))
        code = query_committed(&client, list, KAFKA_PATIENCE_MS);
    if (client_is_denial(code))
        return client_deny(&client, "Describe", "group", group, err);
    AUTO_JSON struct json *offsets = json_new_array();
    for (int32_t i = 0; !code && i < count; i++) {
        const rd_kafka_topic_partition_t *each = rd_kafka_topic_partition_list_find(list, topic, i);
        code = each->err;
        json_append(offsets, json_new_integer(each->offset < 0 ? -1 : each->offset));
    }
    if (code)
        return client_fail(&client, code, "fetch the group's offsets", err);
    *ret_offsets = TAKE(offsets);
    return 0;
}
