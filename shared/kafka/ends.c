#include "shared/kafka/ends.h"

#include <stdlib.h>

#include "shared/kafka/query.h"

struct kafka_ends {
    struct client client;
};

/* A consumer, as a producer would also ask for a producer id. */
int kafka_ends_open(const struct kafka_options *options, struct kafka_ends **ret_ends,
                    struct error *err)
{
    static const char *const none[] = { NULL };
    AUTO(kafka_ends_free) struct kafka_ends *ends = NEW(struct kafka_ends);
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(&ends->client, options, none, none, &conf, err) < 0)
        return -1;
    rd_kafka_conf_set(conf, "group.id", NULL, NULL, 0);
    if (client_start(&ends->client, RD_KAFKA_CONSUMER, conf, err) < 0 ||
        client_connect(&ends->client, &(struct strings){ 0 }, NULL, err) < 0)
        return -1;
    *ret_ends = TAKE(ends);
    return 0;
}

void kafka_ends_free(struct kafka_ends *ends)
{
    if (ends)
        client_done(&ends->client);
    free(ends);
}

static int look_up(struct client *client, const char *topic, int32_t count,
                   struct json **ret_offsets, struct error *err)
{
    struct client_wait wait = client_wait_begin(client, "find where a topic ends");
    for (;;) {
        AUTO_PARTITIONS *list = rd_kafka_topic_partition_list_new(count);
        for (int32_t i = 0; i < count; i++)
            rd_kafka_topic_partition_list_add(list, topic, i)->offset = RD_KAFKA_OFFSET_END;
        rd_kafka_poll(client->handle, 0); /* Or the errors of an outage would pile up. */
        rd_kafka_resp_err_t code = query_offsets(client, list, wait.try_ms);
        if (client_is_denial(code))
            return client_deny(client, "Read", "topic", topic, err);
        if (code && client_wait_again(&wait, code))
            continue;
        if (code)
            return client_fail(client, code, wait.action, err);

        *ret_offsets = json_new_array();
        for (int32_t i = 0; i < count; i++)
            json_append(
                *ret_offsets,
                json_new_integer(rd_kafka_topic_partition_list_find(list, topic, i)->offset));
        return 0;
    }
}

int kafka_ends_of_topic(struct kafka_ends *ends, const char *topic, struct json **ret_offsets,
                        struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic);
    int32_t count = 0;
    if (client_connect(&ends->client, &topics, &count, err) < 0)
        return -1;
    return look_up(&ends->client, topic, count, ret_offsets, err);
}

int kafka_end_of_first(struct kafka_ends *ends, const char *topic, int64_t *ret_offset,
                       struct error *err)
{
    AUTO_JSON struct json *offsets = NULL;
    if (look_up(&ends->client, topic, 1, &offsets, err) < 0)
        return -1;
    *ret_offset = json_integer(json_first(offsets), 0);
    return 0;
}
