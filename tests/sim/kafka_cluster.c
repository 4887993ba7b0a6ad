/* The topics, and the way to them. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>

#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/kafka.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"

static struct list topics;

struct cluster_topic *cluster_create(const char *name, int32_t partitions)
{
    struct cluster_topic *topic = NEW(struct cluster_topic);
    topic->name = string_copy(name);
    topic->count = partitions;
    for (int32_t i = 0; i < partitions; i++)
        topic->logs[i] = (struct log){ topic, i, .committed = -1 };
    list_append(&topics, &topic->link);
    return topic;
}

struct cluster_topic *cluster_topic(const char *name)
{
    LIST_FOR_EACH(topic, &topics, struct cluster_topic, link)
        if (text_equal(topic->name, name))
            return topic;
    fail("there is no topic %s", name);
}

static struct log *choose_log(struct cluster_topic *topic, const struct kafka_record *record)
{
    if (record->partition != KAFKA_ANY_PARTITION)
        return &topic->logs[record->partition];
    if (!record->key.data)
        return &topic->logs[chance_index(topic->count)];
    uint32_t hash = 0;
    for (size_t i = 0; i < record->key.size; i++)
        hash = hash * 31 + (unsigned char)record->key.data[i];
    return &topic->logs[hash % (uint32_t)topic->count];
}

const struct kafka_record *cluster_append(const struct kafka_record *record)
{
    struct log *log = choose_log(cluster_topic(record->topic), record);
    if (log->end == log->room) {
        log->room = 2 * log->room + 64;
        log->records =
            memory_resize(log->records, (size_t)log->room, sizeof(struct kafka_record *));
    }
    struct kafka_record *copy = kafka_record_copy(record);
    copy->partition = log->number;
    copy->offset = log->end;
    copy->timestamp_ms = unix_us_at(now_us()) / MILLISECONDS;
    log->records[log->end++] = copy;
    trace_digest(copy->value);

    LIST_FOR_EACH(follower, &log->topic->followers, struct follower, link)
        follower->on_append(follower);
    return copy;
}

void cluster_cut(struct log *log, int64_t end)
{
    trace_headline("kafka", "FAULT: %s/%d is cut from %" PRId64 " records to %" PRId64,
                   log->topic->name, log->number, log->end, end);
    if (log->reused_end < log->end)
        log->reused_end = log->end;
    log->end = end;
    log->cut_us = now_us();
    coordinator_interrupt();
}

int64_t cluster_latency_us(void)
{
    return chance_between(setup.kafka_latency_us / 2, setup.kafka_latency_us);
}

bool cluster_is_reachable(const struct process *process)
{
    return process_is_running(process) && now_us() >= process->kafka_away_until_us;
}

int cluster_round_trip(const struct kafka_options *options, struct error *err)
{
    int64_t deadline_us =
        now_us() + kafka_patience_limit(options ? options->patience : NULL) * MILLISECONDS;
    while (!cluster_is_reachable(current_process())) {
        if (now_us() >= deadline_us)
            return error_set(err, ERR_UNREACHABLE, "Kafka does not answer");
        thread_sleep(RETRY_US);
    }
    thread_sleep(2 * cluster_latency_us());
    return 0;
}

/* A call that the model does not cover must not go to a real network. */
WRAP(rd_kafka_new);
rd_kafka_t *WRAPPED(rd_kafka_new)(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                                  char *cause, /* NOLINT(readability-non-const-parameter) */
                                  size_t cause_size)
{
    (void)type, (void)conf, (void)cause, (void)cause_size;
    fail("the worker uses a function of shared/kafka/ that tests/sim/kafka_*.c does not define");
}
