/* One producer carries a worker's results and dead letters, and another its audit trail. Only the
 * trail can use large requests, as only it loses neither content nor order if one is refused. */
#include <stdlib.h>

#include "worker/sink/sink.h"
#include "worker/sink/trail.h"

struct channel {
    struct kafka_writer *writer;
    struct watch reports;
    struct loop *loop;
};

struct kafka_sink {
    struct sink sink;
    struct channel letters, events;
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

static void send_letter(struct sink *sink, struct letter *letter)
{
    letter->sink = sink;
    letter->delivery = (struct delivery){ .report = on_report };
    kafka_writer_send(CONTAINER_OF(sink, struct kafka_sink, sink)->letters.writer, &letter->record,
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
    kafka_writer_free(self->letters.writer);
    kafka_writer_free(self->events.writer);
    trail_free(self->trail);
    free(self);
}

static int open_trail_writer(const struct kafka_sink_options *options,
                             struct kafka_writer **ret_writer, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, options->audit_topic);
    AUTO_STRINGS struct strings properties = { 0 };
    strings_add(&properties, TRAIL_WRITER_PROPERTY);
    strings_add_all(&properties, &options->kafka->properties); /* The operator's win. */
    struct kafka_options kafka = *options->kafka;
    kafka.properties = properties;
    return kafka_writer_open(&kafka, &topics, ret_writer, err);
}

int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err)
{
    AUTO(kafka_writer_free) struct kafka_writer *events = NULL;
    struct kafka_writer *letters = NULL;
    if (open_trail_writer(options, &events, err) < 0 ||
        kafka_writer_open(options->kafka, options->topics, &letters, err) < 0)
        return -1;
    kafka_writer_wait_for_acls(letters); /* By its first record, a run has been made. */

    struct kafka_sink *self = NEW(struct kafka_sink);
    self->sink = (struct sink){ audit, send_letter, destroy, note_queue, .loop = loop };
    self->trail = trail_new(loop, events, options->audit_topic, options->key);
    channel_init(&self->events, loop, TAKE(events));
    channel_init(&self->letters, loop, letters);
    *ret_sink = &self->sink;
    return 0;
}
