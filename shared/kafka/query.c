#include "shared/kafka/query.h"

DEFINE_AUTO(rd_kafka_ConfigResource_t *, rd_kafka_ConfigResource_destroy)

int query_open_onlooker(struct client *client, const struct kafka_options *options,
                        const char *group, const struct strings *topics, int32_t *ret_partitions,
                        struct error *err)
{
    AUTO_FREE char *group_property = string_format("group.id=%s", group);
    const char *const none[] = { NULL };
    const char *const fixed[] = { group_property, NULL };
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(client, options, none, fixed, &conf, err) < 0 ||
        client_start(client, RD_KAFKA_CONSUMER, conf, err) < 0)
        return -1;
    return client_connect(client, topics, ret_partitions, err);
}

/* Who may not see a group is not told its coordinator. The call then only runs out of time, and the
 * cause comes as a message. */
rd_kafka_resp_err_t query_committed(struct client *client, rd_kafka_topic_partition_list_t *list,
                                    int timeout_ms)
{
    rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, list, timeout_ms);
    AUTO_MESSAGE *message = code ? rd_kafka_consumer_poll(client->handle, 0) : NULL;
    return message && client_is_denial(message->err) ? message->err : code;
}

rd_kafka_resp_err_t query_settings(struct client *client, const char *topic, int timeout_ms,
                                   struct strings *settings)
{
    AUTO(rd_kafka_ConfigResource_destroy)
    rd_kafka_ConfigResource_t *wanted =
        memory_checked(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic));
    AUTO(rd_kafka_queue_destroy) rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_DescribeConfigs(client->handle, &wanted, 1, NULL, queue);
    AUTO(rd_kafka_event_destroy) rd_kafka_event_t *event = rd_kafka_queue_poll(queue, timeout_ms);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return code;

    size_t count = 0;
    const rd_kafka_ConfigResource_t **found = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(event), &count);
    code = count > 0 ? rd_kafka_ConfigResource_error(found[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (code)
        return code;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(found[0], &count);
    for (size_t i = 0; i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value)
            strings_set_variable(settings, rd_kafka_ConfigEntry_name(entries[i]), value);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}
