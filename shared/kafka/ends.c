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
    AUTO(kafka_ends_free) struct kafka_ends *ends = NEW(struct kafka_ends);
    if (client_open(&ends->client, options, RD_KAFKA_CONSUMER, NULL, err) < 0)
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

static int look_up(struct client *client, const char *topic, int32_t count, int64_t *offsets,
                   struct error *err)
{
    struct client_wait wait = client_wait_begin(client, "find where a topic ends");
    rd_kafka_resp_err_t code = query_offsets(&wait, topic, count, RD_KAFKA_OFFSET_END, offsets);
    if (client_is_denial(code))
        return client_deny(client, "Read", "topic", topic, err);
    return code ? client_fail(client, code, wait.action, err) : 0;
}

int kafka_ends_of_topic(struct kafka_ends *ends, const char *topic, struct json **ret_offsets,
                        struct error *err)
{
    int32_t count = 0;
    if (client_count_partitions(&ends->client, topic, &count, err) < 0)
        return -1;
    AUTO_FREE int64_t *offsets = memory_zeroed((size_t)count, sizeof *offsets);
    if (look_up(&ends->client, topic, count, offsets, err) < 0)
        return -1;
    *ret_offsets = json_new_array();
    for (int32_t i = 0; i < count; i++)
        json_append(*ret_offsets, json_new_integer(offsets[i]));
    return 0;
}

int kafka_end_of_first(struct kafka_ends *ends, const char *topic, int64_t *ret_offset,
                       struct error *err)
{
    return look_up(&ends->client, topic, 1, ret_offset, err);
}
