#include "shared/kafka/inspector.h"

#include <limits.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/kafka/query.h"

struct kafka_inspector {
    struct client client;
    char *group;
    bool is_denied;
};

int kafka_inspector_open(const struct kafka_options *options, const char *group,
                         struct kafka_inspector **ret_inspector, struct error *err)
{
    AUTO(kafka_inspector_free) struct kafka_inspector *inspector = NEW(struct kafka_inspector);
    inspector->group = string_copy(group);
    if (query_open_onlooker(&inspector->client, options, group, &(struct strings){ 0 }, NULL, err) <
        0)
        return -1;
    *ret_inspector = TAKE(inspector);
    return 0;
}

void kafka_inspector_free(struct kafka_inspector *inspector)
{
    if (!inspector)
        return;
    client_done(&inspector->client);
    free(inspector->group);
    free(inspector);
}

void kafka_inspector_brokers(struct kafka_inspector *inspector, int timeout_ms,
                             struct strings *hosts)
{
    rd_kafka_t *handle = inspector->client.handle;
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_poll(handle, 0); /* Or the errors of an outage would pile up. */
    if (rd_kafka_metadata(handle, false, NULL, &metadata, timeout_ms))
        return;
    for (int i = 0; i < metadata->broker_cnt; i++)
        strings_add(hosts, metadata->brokers[i].host);
    rd_kafka_metadata_destroy(metadata);
}

static int count_partitions(struct client *client, const char *topic, int32_t *ret_count,
                            struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic);
    rd_kafka_poll(client->handle, 0); /* Or the errors of an outage would pile up. */
    return client_connect(client, &topics, ret_count, err);
}

static void count_replicas(const rd_kafka_metadata_topic_t *topic, struct topic_facts *facts)
{
    facts->replicas = facts->in_sync = INT_MAX;
    for (int i = 0; i < topic->partition_cnt; i++) {
        const rd_kafka_metadata_partition_t *partition = &topic->partitions[i];
        facts->leaderless += partition->leader < 0;
        if (partition->replica_cnt < facts->replicas)
            facts->replicas = partition->replica_cnt;
        if (partition->isr_cnt < facts->in_sync)
            facts->in_sync = partition->isr_cnt;
    }
}

int kafka_inspector_topic(struct kafka_inspector *inspector, const char *topic,
                          struct topic_facts *ret_facts, struct error *err)
{
    struct client *client = &inspector->client;
    int32_t partitions = 0;
    if (count_partitions(client, topic, &partitions, err) < 0)
        return -1;
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, true, NULL, &metadata, KAFKA_PATIENCE_MS);
    if (code)
        return client_fail(client, code, "list the topics", err);

    *ret_facts = (struct topic_facts){ metadata->broker_cnt, .partitions = partitions };
    for (int i = 0; i < metadata->topic_cnt; i++)
        if (text_equal(metadata->topics[i].topic, topic))
            count_replicas(&metadata->topics[i], ret_facts);
    rd_kafka_metadata_destroy(metadata);
    query_settings(client, topic, KAFKA_PATIENCE_MS, &ret_facts->settings);
    return 0;
}

/* In the order in which they are asked for, so that no committed offset lies past its end. */
enum mark {
    MARK_COMMITTED,
    MARK_FIRST,
    MARK_END,
    MARK_COUNT
};

typedef int64_t partition_marks[MARK_COUNT];

static rd_kafka_resp_err_t look_up(struct client *client, const char *topic, int32_t count,
                                   enum mark mark, int timeout_ms, partition_marks *offsets)
{
    AUTO_PARTITIONS *list = rd_kafka_topic_partition_list_new(count);
    for (int32_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, topic, i)->offset =
            mark == MARK_END ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING;
    rd_kafka_resp_err_t code = mark == MARK_COMMITTED ? query_committed(client, list, timeout_ms)
                                                      : query_offsets(client, list, timeout_ms);
    for (int i = 0; !code && i < list->cnt; i++) {
        code = list->elems[i].err;
        offsets[list->elems[i].partition][mark] = list->elems[i].offset;
    }
    return code;
}

/* A new partition has no leader for a moment, and a new group no coordinator. */
static int find_marks(struct kafka_inspector *inspector, const char *topic,
                      partition_marks **ret_offsets, int32_t *ret_count, struct error *err)
{
    struct client *client = &inspector->client;
    int32_t count = 0;
    if (count_partitions(client, topic, &count, err) < 0)
        return -1;
    AUTO_FREE partition_marks *offsets = memory_zeroed((size_t)count, sizeof *offsets);
    struct client_wait wait =
        client_wait_begin(client, "compare the group's offsets with the ends");
    for (enum mark mark = 0; mark < MARK_COUNT;) {
        rd_kafka_resp_err_t code = look_up(client, topic, count, mark, wait.try_ms, offsets);
        inspector->is_denied = client_is_denial(code);
        if (!code)
            mark++;
        else if (inspector->is_denied)
            return client_deny(client, "Describe", "group", inspector->group, err);
        else if (!client_wait_again(&wait, code))
            return client_fail(client, code, wait.action, err);
    }
    *ret_offsets = TAKE(offsets);
    *ret_count = count;
    return 0;
}

bool kafka_inspector_is_denied(const struct kafka_inspector *inspector)
{
    return inspector->is_denied;
}

static bool is_held(const partition_marks marks)
{
    return marks[MARK_COMMITTED] >= marks[MARK_FIRST] && marks[MARK_COMMITTED] <= marks[MARK_END];
}

int kafka_inspector_committed(struct kafka_inspector *inspector, const char *topic,
                              int64_t **ret_offsets, int32_t *ret_count, struct error *err)
{
    AUTO_FREE partition_marks *offsets = NULL;
    int32_t count = 0;
    if (find_marks(inspector, topic, &offsets, &count, err) < 0)
        return -1;

    int64_t *committed = memory_zeroed((size_t)count, sizeof *committed);
    for (int32_t i = 0; i < count; i++)
        committed[i] = is_held(offsets[i]) ? offsets[i][MARK_COMMITTED] : -1;
    *ret_offsets = committed;
    *ret_count = count;
    return 0;
}

int kafka_inspector_lag(struct kafka_inspector *inspector, const char *topic, bool starts_at_end,
                        struct topic_lag *ret_lag, struct error *err)
{
    AUTO_FREE partition_marks *offsets = NULL;
    int32_t count = 0;
    if (find_marks(inspector, topic, &offsets, &count, err) < 0)
        return -1;

    *ret_lag = (struct topic_lag){ .partitions = count };
    for (int32_t i = 0; i < count; i++) {
        const int64_t *marks = offsets[i];
        if (marks[MARK_COMMITTED] >= 0 || !starts_at_end)
            ret_lag->records +=
                marks[MARK_END] - marks[is_held(marks) ? MARK_COMMITTED : MARK_FIRST];
    }
    return 0;
}
