/* A Kafka producer whose delivery reports come on the event loop. Once the producer is spent (see
 * kafka_writer_is_spent()), a new one takes the next record, while the old one finishes the records
 * that it has. So records keep their order only if each is sent after the previous one's report. */
#pragma once

#include "shared/kafka/writer.h"
#include "worker/loop/loop.h"

struct channel;

struct channel_options {
    const struct kafka_options *kafka; /* Borrowed for as long as the loop runs. */
    const struct strings *topics;
    /* Kafka properties, or NULL. The operator may override the first, but not the second. */
    const char *default_property, *fixed_property;
};

/* Without channel_connect(), the producer starts with the first record. */
struct channel *channel_new(struct loop *loop, const struct channel_options *options);
/* Drops what is not delivered, without reports. */
void channel_free(struct channel *channel);

/* Blocks until Kafka answers. A missing ACL stops the loop if no record has been acknowledged yet,
 * unless `waits_for_acls` is set. */
int channel_connect(struct channel *channel, bool waits_for_acls, struct error *err);

/* Whether its producer has reported every record. */
bool channel_is_idle(const struct channel *channel);

/* As kafka_writer_send(). It stops the loop if no producer can be started. */
void channel_send(struct channel *channel, const struct kafka_record *record,
                  struct delivery *delivery);
