#include "shared/kafka/query.h"

#define LEADERS_TIMEOUT_MS 500

DEFINE_AUTO(rd_kafka_ConfigResource_t *, rd_kafka_ConfigResource_destroy)
DEFINE_AUTO(rd_kafka_AdminOptions_t *, rd_kafka_AdminOptions_destroy)
DEFINE_AUTO(rd_kafka_topic_t *, rd_kafka_topic_destroy)

static void drop_metadata(const rd_kafka_metadata_t *metadata)
{
    if (metadata)
        rd_kafka_metadata_destroy(metadata);
}
DEFINE_AUTO(const rd_kafka_metadata_t *, drop_metadata)

/* Who may not see a group is not told its coordinator. The call then only runs out of time, and the
 * cause comes as a message. */
static rd_kafka_resp_err_t fetch_committed(struct client *client,
                                           rd_kafka_topic_partition_list_t *list, int timeout_ms)
{
    rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, list, timeout_ms);
    AUTO_MESSAGE *message = code ? rd_kafka_consumer_poll(client->handle, 0) : NULL;
    return message && client_is_denial(message->err) ? message->err : code;
}

rd_kafka_resp_err_t query_leaders(struct client *client, const char *topic, int timeout_ms,
                                  int32_t *ret_partitions)
{
    AUTO(rd_kafka_topic_destroy)
    rd_kafka_topic_t *handle = memory_checked(rd_kafka_topic_new(client->handle, topic, NULL));
    AUTO(drop_metadata) const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, false, handle, &metadata, timeout_ms);
    if (code || metadata->topic_cnt == 0)
        return code ? code : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    *ret_partitions = metadata->topics[0].partition_cnt;
    return metadata->topics[0].err;
}

/* Unlike rd_kafka_query_watermark_offsets() before 2.3, this keeps to its timeout. A topic that was
 * deleted may only make it run out of time, which must not pass for an outage. Asking for the
 * leaders tells the two apart, and lets the next try find a leader that has moved. */
static rd_kafka_resp_err_t fetch_offsets(struct client *client,
                                         rd_kafka_topic_partition_list_t *list, int timeout_ms)
{
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, list, timeout_ms);
    for (int i = 0; !code && i < list->cnt; i++)
        code = list->elems[i].err;
    if (!code)
        return code;
    rd_kafka_resp_err_t cause =
        query_leaders(client, list->elems[0].topic, LEADERS_TIMEOUT_MS, &(int32_t){ 0 });
    return cause && !client_is_outage(cause) ? cause : code;
}

rd_kafka_topic_partition_list_t *query_list_partitions(const char *topic, int32_t count,
                                                       int64_t when)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(count);
    for (int32_t partition = 0; partition < count; partition++)
        rd_kafka_topic_partition_list_add(list, topic, partition)->offset = when;
    return list;
}

rd_kafka_resp_err_t query_offsets(struct client_wait *wait, const char *topic, int32_t count,
                                  int64_t when, int64_t *offsets)
{
    rd_kafka_resp_err_t code;
    do {
        AUTO_PARTITIONS *list = query_list_partitions(topic, count, when);
        code = when == RD_KAFKA_OFFSET_STORED ? fetch_committed(wait->client, list, wait->try_ms)
                                              : fetch_offsets(wait->client, list, wait->try_ms);
        for (int i = 0; !code && i < list->cnt; i++) {
            code = list->elems[i].err;
            offsets[list->elems[i].partition] = list->elems[i].offset;
        }
        rd_kafka_poll(wait->client->handle, 0); /* Or the errors of an outage would pile up. */
    } while (client_wait_again(wait, code));
    return code;
}

static rd_kafka_resp_err_t describe(struct client *client, int32_t broker, const char *topic,
                                    int timeout_ms, struct strings *settings)
{
    AUTO(rd_kafka_AdminOptions_destroy)
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_broker(options, broker, NULL, 0);
    AUTO(rd_kafka_ConfigResource_destroy)
    rd_kafka_ConfigResource_t *wanted =
        memory_checked(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic));
    AUTO(rd_kafka_queue_destroy) rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_DescribeConfigs(client->handle, &wanted, 1, options, queue);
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

/* Left to itself, librdkafka would ask the controller, which may be a broker that has just died. */
rd_kafka_resp_err_t query_settings(struct client *client, const char *topic, int timeout_ms,
                                   struct strings *settings)
{
    AUTO(drop_metadata) const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, false, NULL, &metadata, timeout_ms);
    if (code || metadata->broker_cnt == 0)
        return code ? code : RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE;

    int first = 0;
    for (int i = 0; i < metadata->broker_cnt; i++)
        if (metadata->brokers[i].id == metadata->orig_broker_id)
            first = i;
    int second = (first + 1) % metadata->broker_cnt;
    code = describe(client, metadata->brokers[first].id, topic, timeout_ms, settings);
    return client_is_outage(code) && second != first
               ? describe(client, metadata->brokers[second].id, topic, timeout_ms, settings)
               : code;
}
