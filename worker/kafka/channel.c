#include "worker/kafka/channel.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"

/* Limits renewals if each new producer fails at once, as it does without an ACL to write. */
#define RENEWAL_INTERVAL_MS 1000

struct producer {
    struct kafka_writer *writer; /* NULL until started, and after retiring. */
    struct watch reports;
    struct task poll;
    struct channel *channel;
};

struct channel {
    struct loop *loop;
    struct kafka_options kafka; /* Owns its properties, and borrows the rest. */
    struct strings topics;
    struct producer producers[2];
    struct producer *current, *retired;
    int64_t renewable_at_ms;
};

static void poll_producer(struct producer *producer)
{
    struct channel *channel = producer->channel;
    struct error err;
    if (!producer->writer)
        return;
    if (kafka_writer_poll(producer->writer, 0, &err) < 0 &&
        !kafka_writer_is_spent(producer->writer))
        loop_fail(channel->loop, &err);
    if (producer == channel->retired && kafka_writer_is_idle(producer->writer)) {
        loop_watch(channel->loop, &producer->reports, 0);
        kafka_writer_free(TAKE(producer->writer));
    }
}

static void on_reports(struct watch *watch)
{
    poll_producer(CONTAINER_OF(watch, struct producer, reports));
}

static void on_poll(struct task *task)
{
    poll_producer(CONTAINER_OF(task, struct producer, poll));
}

static void watch_current(struct channel *channel)
{
    struct producer *producer = channel->current;
    producer->reports.fd = kafka_writer_fd(producer->writer);
    loop_watch(channel->loop, &producer->reports, EPOLLIN);
    loop_post(channel->loop, &producer->poll); /* The descriptor tells only of later reports. */
}

struct channel *channel_new(struct loop *loop, const struct channel_options *options)
{
    struct channel *channel = NEW(struct channel);
    channel->loop = loop;
    channel->kafka = *options->kafka;
    channel->kafka.properties = (struct strings){ 0 };
    if (options->default_property)
        strings_add(&channel->kafka.properties, options->default_property);
    strings_add_all(&channel->kafka.properties, &options->kafka->properties);
    if (options->fixed_property)
        strings_add(&channel->kafka.properties, options->fixed_property);
    strings_add_all(&channel->topics, options->topics);

    for (size_t i = 0; i < ARRAY_LENGTH(channel->producers); i++)
        channel->producers[i] = (struct producer){ .reports.ready = on_reports,
                                                   .poll.run = on_poll,
                                                   .channel = channel };
    channel->current = &channel->producers[0];
    channel->retired = &channel->producers[1];
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(channel->producers); i++) {
        task_cancel(&channel->producers[i].poll);
        kafka_writer_free(channel->producers[i].writer);
    }
    strings_done(&channel->kafka.properties);
    strings_done(&channel->topics);
    free(channel);
}

int channel_connect(struct channel *channel, bool waits_for_acls, struct error *err)
{
    if (kafka_writer_open(&channel->kafka, &channel->topics, &channel->current->writer, err) < 0)
        return -1;
    if (waits_for_acls)
        kafka_writer_wait_for_acls(channel->current->writer);
    watch_current(channel);
    return 0;
}

bool channel_is_idle(const struct channel *channel)
{
    return !channel->current->writer || kafka_writer_is_idle(channel->current->writer);
}

static bool is_renewal_due(const struct channel *channel)
{
    return channel->current->writer && !channel->retired->writer &&
           kafka_writer_is_spent(channel->current->writer) &&
           clock_monotonic_ms() >= channel->renewable_at_ms;
}

static void retire_current(struct channel *channel)
{
    channel->renewable_at_ms = clock_monotonic_ms() + RENEWAL_INTERVAL_MS;
    log_info("a Kafka producer has failed too often, or for good; a new one takes its place");
    struct producer *spent = channel->current;
    channel->current = channel->retired;
    channel->retired = spent;
    loop_post(channel->loop, &spent->poll); /* Frees it, if it has no record left to report. */
}

void channel_send(struct channel *channel, const struct kafka_record *record,
                  struct delivery *delivery)
{
    if (is_renewal_due(channel))
        retire_current(channel);

    struct producer *producer = channel->current;
    if (!producer->writer) {
        struct error err;
        if (kafka_writer_start(&channel->kafka, &channel->topics, &producer->writer, &err) < 0) {
            loop_fail(channel->loop, &err);
            return;
        }
        watch_current(channel);
    }
    kafka_writer_send(producer->writer, record, delivery);
}
