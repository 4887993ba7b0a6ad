/* Questions that several kinds of client put to a cluster. For this folder alone. They block. Those
 * with a `timeout_ms` make one try; see struct client_wait. */
#pragma once

#include "shared/kafka/client.h"

DEFINE_AUTO(rd_kafka_queue_t *, rd_kafka_queue_destroy)
DEFINE_AUTO(rd_kafka_event_t *, rd_kafka_event_destroy)

/* Asks anew for a topic's partitions and their leaders, which the client then goes by. */
rd_kafka_resp_err_t query_leaders(struct client *client, const char *topic, int timeout_ms,
                                  int32_t *ret_partitions);
rd_kafka_topic_partition_list_t *query_list_partitions(const char *topic, int32_t count,
                                                       int64_t when);
/* Fills in an offset for each of the first `count` partitions. `when` is a time, one of the ends,
 * or RD_KAFKA_OFFSET_STORED for what the client's group has committed. It tries for as long as
 * `wait` allows, as a new or moving partition has no leader for a moment, and a new group no
 * coordinator. */
rd_kafka_resp_err_t query_offsets(struct client_wait *wait, const char *topic, int32_t count,
                                  int64_t when, int64_t *offsets);

/* Sets NAME=value for each of a topic's. If a broker does not answer, it asks one more. */
rd_kafka_resp_err_t query_settings(struct client *client, const char *topic, int timeout_ms,
                                   struct strings *settings);
