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
    AUTO_FREE char *group_property = string_format("group.id=%s", group);
    const char *const fixed[] = { group_property, NULL };
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(&inspector->client, options, NULL, fixed, &conf, err) < 0 ||
        client_start(&inspector->client, RD_KAFKA_CONSUMER, conf, err) < 0 ||
        client_connect(&inspector->client, NULL, NULL, err) < 0)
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
    rd_kafka_poll(client->handle, 0); /* Or the errors of an outage would pile up. */
    return client_count_partitions(client, topic, ret_count, err);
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

/* An offset for each partition. */
struct marks {
    int32_t count;
    int64_t *committed, *first, *end;
};

static void marks_done(struct marks *marks)
{
    free(marks->committed);
    free(marks->first);
    free(marks->end);
}

static int look_up(struct kafka_inspector *inspector, struct client_wait *wait, const char *topic,
                   int32_t count, int64_t when, int64_t **offsets, struct error *err)
{
    *offsets = memory_zeroed((size_t)count, sizeof **offsets);
    rd_kafka_resp_err_t code = query_offsets(wait, topic, count, when, *offsets);
    inspector->is_denied = client_is_denial(code);
    if (inspector->is_denied)
        return client_deny(wait->client, "Describe", "group", inspector->group, err);
    return code ? client_fail(wait->client, code, wait->action, err) : 0;
}

/* The ends are asked for last, so that no committed offset lies past its end. */
static int find_marks(struct kafka_inspector *inspector, const char *topic, struct marks *marks,
                      struct error *err)
{
    if (count_partitions(&inspector->client, topic, &marks->count, err) < 0)
        return -1;
    struct client_wait wait =
        client_wait_begin(&inspector->client, "compare the group's offsets with the ends");
    int32_t count = marks->count;
    if (look_up(inspector, &wait, topic, count, RD_KAFKA_OFFSET_STORED, &marks->committed, err) <
            0 ||
        look_up(inspector, &wait, topic, count, RD_KAFKA_OFFSET_BEGINNING, &marks->first, err) < 0)
        return -1;
    return look_up(inspector, &wait, topic, count, RD_KAFKA_OFFSET_END, &marks->end, err);
}

bool kafka_inspector_is_denied(const struct kafka_inspector *inspector)
{
    return inspector->is_denied;
}

static bool is_held(const struct marks *marks, int32_t i)
{
    return marks->committed[i] >= marks->first[i] && marks->committed[i] <= marks->end[i];
}

int kafka_inspector_committed(struct kafka_inspector *inspector, const char *topic,
                              int64_t **ret_offsets, int32_t *ret_count, struct error *err)
{
    DONE(marks_done) struct marks marks = { 0 };
    if (find_marks(inspector, topic, &marks, err) < 0)
        return -1;
    for (int32_t i = 0; i < marks.count; i++)
        if (!is_held(&marks, i))
            marks.committed[i] = -1;
    *ret_offsets = TAKE(marks.committed);
    *ret_count = marks.count;
    return 0;
}

int kafka_inspector_lag(struct kafka_inspector *inspector, const char *topic, bool starts_at_end,
                        struct topic_lag *ret_lag, struct error *err)
{
    DONE(marks_done) struct marks marks = { 0 };
    if (find_marks(inspector, topic, &marks, err) < 0)
        return -1;
    *ret_lag = (struct topic_lag){ .partitions = marks.count };
    for (int32_t i = 0; i < marks.count; i++)
        if (marks.committed[i] >= 0 || !starts_at_end)
            ret_lag->records +=
                marks.end[i] - (is_held(&marks, i) ? marks.committed : marks.first)[i];
    return 0;
}

int kafka_committed_offsets(const struct kafka_options *options, const char *group,
                            const char *topic, struct json **ret_offsets, struct error *err)
{
    AUTO(kafka_inspector_free) struct kafka_inspector *inspector = NULL;
    AUTO_FREE int64_t *offsets = NULL;
    int32_t count = 0;
    if (kafka_inspector_open(options, group, &inspector, err) < 0 ||
        count_partitions(&inspector->client, topic, &count, err) < 0)
        return -1;
    struct client_wait wait = client_wait_begin(&inspector->client, "fetch the group's offsets");
    if (look_up(inspector, &wait, topic, count, RD_KAFKA_OFFSET_STORED, &offsets, err) < 0)
        return -1;
    *ret_offsets = json_new_array();
    for (int32_t i = 0; i < count; i++)
        json_append(*ret_offsets, json_new_integer(offsets[i] < 0 ? -1 : offsets[i]));
    return 0;
}
