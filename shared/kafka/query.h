/* Questions that several kinds of client put to a cluster. For this folder alone. They block. Those
 * with a `timeout_ms` make one try; see struct client_wait. */
#pragma once

#include "shared/kafka/client.h"

DEFINE_AUTO(rd_kafka_queue_t *, rd_kafka_queue_destroy)
DEFINE_AUTO(rd_kafka_event_t *, rd_kafka_event_destroy)

/* Starts a consumer that never joins `group`, and fails unless all of `topics` exist. */
int query_open_onlooker(struct client *client, const struct kafka_options *options,
                        const char *group, const struct strings *topics, int32_t *ret_partitions,
                        struct error *err);
/* For such a consumer. */
rd_kafka_resp_err_t query_committed(struct client *client, rd_kafka_topic_partition_list_t *list,
                                    int timeout_ms);
/* Asks anew for a topic's partitions and their leaders, which the client then goes by. */
rd_kafka_resp_err_t query_leaders(struct client *client, const char *topic, int timeout_ms,
                                  int32_t *ret_partitions);
/* Replaces the time, or the end, that each item of `list` names by its offset. All are of one
 * topic. After a failure it asks for the leaders, so that the next try finds one that has moved. */
rd_kafka_resp_err_t query_offsets(struct client *client, rd_kafka_topic_partition_list_t *list,
                                  int timeout_ms);
/* Sets NAME=value for each of a topic's. If a broker does not answer, it asks one more. */
rd_kafka_resp_err_t query_settings(struct client *client, const char *topic, int timeout_ms,
                                   struct strings *settings);
