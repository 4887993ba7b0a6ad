/* A worker has three producers. Large requests are far cheaper, but a topic with a low size limit
 * refuses one whole, and what follows may then overtake it. The audit trail mends that itself, and
 * has `events` alone, so that no slow topic holds it up. `bulk` carries the letters that keep no
 * order, until such a refusal. `careful` has small requests, and carries the rest. */
#include <stdlib.h>

#include "shared/base/log.h"
#include "worker/sink/sink.h"
#include "worker/sink/trail.h"

/* librdkafka has one request under way for a partition, and spins on a core while the next waits.
 * This holds a batch of the trail, and the results that gather for a partition. */
#define BULK_PROPERTY "batch.size=524288"

struct channel {
    struct kafka_writer *writer;
    struct watch reports;
    struct loop *loop;
};

struct kafka_sink {
    struct sink sink;
    struct channel events, bulk, careful;
    bool was_bulk_refused;
    struct trail *trail;
};

static void audit(struct sink *sink, const struct json *event, struct task *done)
{
    trail_add(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, event, done);
}

static void note_queue(struct sink *sink, bool has_queue)
{
    trail_note_queue(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, has_queue);
}

static void on_report(struct delivery *delivery)
{
    struct letter *letter = CONTAINER_OF(delivery, struct letter, delivery);
    loop_post(letter->sink->loop, letter->done);
}

/* A refusal says nothing about the size of this letter, as it may have had company. */
static void on_bulk_report(struct delivery *delivery)
{
    struct letter *letter = CONTAINER_OF(delivery, struct letter, delivery);
    if (delivery->outcome != DELIVERY_TOO_LARGE) {
        on_report(delivery);
        return;
    }
    struct kafka_sink *self = CONTAINER_OF(letter->sink, struct kafka_sink, sink);
    if (!self->was_bulk_refused)
        log_warning("%s has refused a request as too large, so this worker's results now go in "
                    "small ones, which cost more CPU; raise its max.message.bytes, and restart",
                    letter->record.topic);
    self->was_bulk_refused = true;
    letter->sink->send(letter->sink, letter);
}

static void send_letter(struct sink *sink, struct letter *letter)
{
    struct kafka_sink *self = CONTAINER_OF(sink, struct kafka_sink, sink);
    bool is_bulk = !letter->keeps_order && !self->was_bulk_refused;
    letter->sink = sink;
    letter->delivery = (struct delivery){ .report = is_bulk ? on_bulk_report : on_report };
    kafka_writer_send(is_bulk ? self->bulk.writer : self->careful.writer, &letter->record,
                      &letter->delivery);
}

static void on_reports(struct watch *watch)
{
    struct channel *channel = CONTAINER_OF(watch, struct channel, reports);
    struct error err;
    if (kafka_writer_poll(channel->writer, 0, &err) < 0)
        loop_fail(channel->loop, &err);
}

/* Owns `writer`. */
static void channel_init(struct channel *channel, struct loop *loop, struct kafka_writer *writer)
{
    *channel = (struct channel){ writer, { on_reports, kafka_writer_fd(writer) }, loop };
    loop_watch(loop, &channel->reports, EPOLLIN);
    on_reports(&channel->reports); /* The descriptor tells only of a queue that was empty. */
}

static void destroy(struct sink *sink)
{
    struct kafka_sink *self = CONTAINER_OF(sink, struct kafka_sink, sink);
    kafka_writer_free(self->careful.writer);
    kafka_writer_free(self->bulk.writer);
    kafka_writer_free(self->events.writer);
    trail_free(self->trail);
    free(self);
}

static int open_bulk_writer(const struct kafka_options *options, const struct strings *topics,
                            struct kafka_writer **ret_writer, struct error *err)
{
    AUTO_STRINGS struct strings properties = { 0 };
    strings_add(&properties, BULK_PROPERTY);
    strings_add_all(&properties, &options->properties); /* The operator's win. */
    struct kafka_options kafka = *options;
    kafka.properties = properties;
    return kafka_writer_open(&kafka, topics, ret_writer, err);
}

int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err)
{
    AUTO_STRINGS struct strings audit_topics = { 0 };
    strings_add(&audit_topics, options->audit_topic);
    AUTO(kafka_writer_free) struct kafka_writer *events = NULL;
    AUTO(kafka_writer_free) struct kafka_writer *bulk = NULL;
    struct kafka_writer *careful = NULL;
    if (open_bulk_writer(options->kafka, &audit_topics, &events, err) < 0 ||
        open_bulk_writer(options->kafka, options->topics, &bulk, err) < 0 ||
        kafka_writer_open(options->kafka, options->topics, &careful, err) < 0)
        return -1;
    kafka_writer_wait_for_acls(bulk); /* By their first record, a run has been made. */
    kafka_writer_wait_for_acls(careful);

    struct kafka_sink *self = NEW(struct kafka_sink);
    self->sink = (struct sink){ audit, send_letter, destroy, note_queue, .loop = loop };
    self->trail = trail_new(loop, events, options->audit_topic, options->key);
    channel_init(&self->events, loop, TAKE(events));
    channel_init(&self->bulk, loop, TAKE(bulk));
    channel_init(&self->careful, loop, careful);
    *ret_sink = &self->sink;
    return 0;
}
