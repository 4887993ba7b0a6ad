/* A worker's six producers. Large batches are far cheaper, but a broker refuses a whole batch, for
 * its size or for one record in it. Results and dead letters go by the middle three.
 *
 *   events   only the audit trail, so that no slow topic holds the trail up. A second one, which
 *            does not linger, takes its batches of a few events.
 *   bulk     large batches, until a topic has refused one for its size.
 *   small    small batches after that, and always the records that keep an order. The next record
 *            of a key waits for the previous one's report, so this producer does not linger. It
 *            also takes any record that is sent while no other is under way, to spare it the wait.
 *   single   records that were refused, one at a time for each topic, which shows whether a record
 *            or its neighbour was at fault. It starts only when it is needed.
 *   delayed  copies of delayed requests, and their tombstones. It starts only when it is needed, so
 *            a fleet that delays nothing can do without their topic. */
#include <stdlib.h>

#include "shared/base/log.h"
#include "worker/kafka/channel.h"
#include "worker/kafka/sink.h"
#include "worker/kafka/trail.h"

/* librdkafka has one request under way for a partition, and spins on a core while the next waits.
 * So a request is made large enough for a batch of the trail, or for the results that gather. */
#define BULK_PROPERTY "batch.size=524288"
#define PROMPT_PROPERTY "linger.ms=0"

/* A topic that results or dead letters go to. */
struct destination {
    struct kafka_sink *sink;
    char *topic;
    bool needs_keys;
    struct list lone_records; /* The first is under way. */
};

/* A record that waits to be sent alone. `record` is a copy. */
struct lone_record {
    struct link link;
    struct outgoing *outgoing;
    struct kafka_record *record;
};

struct kafka_sink {
    struct sink sink;
    struct loop *loop;
    struct channel *events, *few_events, *bulk, *small, *single, *delayed;
    struct map destinations; /* By topic. */
    bool was_bulk_refused;
    struct trail *trail;
};

static void audit(struct sink *sink, const struct json *event, struct task *done, bool is_urgent)
{
    trail_add(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, event, done, is_urgent);
}

static void note_queue(struct sink *sink, bool has_queue)
{
    trail_note_queue(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, has_queue);
}

static void send_through(struct channel *channel, struct outgoing *outgoing,
                         struct kafka_record record, void (*report)(struct delivery *delivery))
{
    if (!record.key.data && outgoing->destination->needs_keys)
        record.key = outgoing->spare_key;
    outgoing->went_keyless = !record.key.data;
    outgoing->delivery = (struct delivery){ .report = report };
    channel_send(channel, &record, &outgoing->delivery);
}

/* Kafka does not say what makes a record invalid. Mostly it lacks a key, on a compacted topic. */
static bool may_lack_key(const struct outgoing *outgoing)
{
    return outgoing->delivery.outcome == DELIVERY_INVALID && outgoing->went_keyless;
}

static void on_report(struct delivery *delivery)
{
    struct outgoing *outgoing = CONTAINER_OF(delivery, struct outgoing, delivery);
    struct destination *destination = outgoing->destination;
    if (may_lack_key(outgoing) && !destination->needs_keys) {
        log_warning("%s has refused a record without a key, as a compacted topic does, so such "
                    "records now get their run id as their key",
                    destination->topic);
        destination->needs_keys = true;
    }
    loop_post(destination->sink->loop, outgoing->done);
}

static void on_bulk_report(struct delivery *delivery)
{
    struct destination *destination =
        CONTAINER_OF(delivery, struct outgoing, delivery)->destination;
    if (delivery->outcome == DELIVERY_TOO_LARGE && !destination->sink->was_bulk_refused) {
        log_warning("%s has refused a request as too large, so this worker's results now go in "
                    "small ones, which cost more CPU; raise its max.message.bytes, and restart",
                    destination->topic);
        destination->sink->was_bulk_refused = true;
    }
    on_report(delivery);
}

static void lone_record_free(struct lone_record *lone)
{
    free(lone->record);
    free(lone);
}

static void on_single_report(struct delivery *delivery);

static void send_next_alone(struct destination *destination)
{
    struct lone_record *lone = LIST_FIRST(&destination->lone_records, struct lone_record, link);
    if (lone)
        send_through(destination->sink->single, lone->outgoing, *lone->record, on_single_report);
}

static void on_single_report(struct delivery *delivery)
{
    struct outgoing *outgoing = CONTAINER_OF(delivery, struct outgoing, delivery);
    outgoing->is_at_fault = !may_lack_key(outgoing);
    on_report(delivery);
    lone_record_free(LIST_POP(&outgoing->destination->lone_records, struct lone_record, link));
    send_next_alone(outgoing->destination);
}

static void send_alone(struct outgoing *outgoing)
{
    struct lone_record *lone = NEW(struct lone_record);
    *lone = (struct lone_record){ .outgoing = outgoing,
                                  .record = kafka_record_copy(&outgoing->record) };
    list_append(&outgoing->destination->lone_records, &lone->link);
    if (outgoing->destination->lone_records.count == 1)
        send_next_alone(outgoing->destination);
}

static struct destination *destination_of(struct kafka_sink *self, const char *topic)
{
    struct destination *destination = map_get(&self->destinations, slice_of(topic));
    if (!destination) {
        destination = NEW(struct destination);
        *destination = (struct destination){ self, .topic = string_copy(topic) };
        map_put(&self->destinations, slice_of(topic), destination);
    }
    return destination;
}

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    struct kafka_sink *self = CONTAINER_OF(sink, struct kafka_sink, sink);
    outgoing->destination = destination_of(self, outgoing->record.topic);
    outgoing->is_at_fault = false;
    bool is_first = channel_is_idle(self->small) && channel_is_idle(self->bulk);
    if (outgoing->is_for_delay)
        send_through(self->delayed, outgoing, outgoing->record, on_report);
    else if (outgoing->goes_alone)
        send_alone(outgoing);
    else if (outgoing->keeps_order || self->was_bulk_refused || is_first)
        send_through(self->small, outgoing, outgoing->record, on_report);
    else
        send_through(self->bulk, outgoing, outgoing->record, on_bulk_report);
}

static void destination_free(void *value)
{
    struct destination *destination = value;
    while (destination->lone_records.first)
        lone_record_free(LIST_POP(&destination->lone_records, struct lone_record, link));
    free(destination->topic);
    free(destination);
}

static void destroy(struct sink *sink)
{
    struct kafka_sink *self = CONTAINER_OF(sink, struct kafka_sink, sink);
    channel_free(self->delayed);
    channel_free(self->single);
    channel_free(self->small);
    channel_free(self->bulk);
    channel_free(self->few_events);
    channel_free(self->events);
    trail_free(self->trail);
    map_clear(&self->destinations, destination_free);
    free(self);
}

int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err)
{
    AUTO_STRINGS struct strings audit_topics = { 0 };
    strings_add(&audit_topics, options->audit_topic);
    AUTO_STRINGS struct strings delayed_topics = { 0 };
    strings_add(&delayed_topics, options->delayed_topic);
    const struct channel_options delayed = { options->kafka, .topics = &delayed_topics };
    const struct channel_options events = { options->kafka, &audit_topics,
                                            .default_property = BULK_PROPERTY };
    const struct channel_options few_events = { options->kafka, &audit_topics,
                                                .fixed_property = PROMPT_PROPERTY };
    const struct channel_options bulk = { options->kafka, options->topics,
                                          .default_property = BULK_PROPERTY };
    const struct channel_options prompt = { options->kafka, options->topics,
                                            .fixed_property = PROMPT_PROPERTY };

    struct kafka_sink *self = NEW(struct kafka_sink);
    self->sink = (struct sink){ audit, send_record, destroy, .note_queue = note_queue };
    self->loop = loop;
    self->events = channel_new(loop, &events);
    self->few_events = channel_new(loop, &few_events);
    self->bulk = channel_new(loop, &bulk);
    self->small = channel_new(loop, &prompt);
    self->single = channel_new(loop, &prompt);
    self->delayed = channel_new(loop, &delayed);
    self->trail =
        trail_new(loop, self->events, self->few_events, options->audit_topic, options->key);

    /* A missing ACL stops the worker only at its first audit record, when nothing has run yet. */
    if (channel_connect(self->few_events, false, err) < 0 ||
        channel_connect(self->events, true, err) < 0 ||
        channel_connect(self->bulk, true, err) < 0 || channel_connect(self->small, true, err) < 0) {
        destroy(&self->sink);
        return -1;
    }
    *ret_sink = &self->sink;
    return 0;
}
