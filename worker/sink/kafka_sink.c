/* One producer carries a worker's results, dead letters and audit trail. */
#include <stdlib.h>

#include "worker/sink/sink.h"
#include "worker/sink/trail.h"

struct kafka_sink {
    struct sink sink;
    struct kafka_writer *writer;
    struct trail *trail;
    struct watch reports;
};

static void audit(struct sink *sink, const struct json *event, struct task *done)
{
    trail_add(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, event, done);
}

static void set_pace(struct sink *sink, enum pace pace)
{
    trail_set_pace(CONTAINER_OF(sink, struct kafka_sink, sink)->trail, pace);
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
    kafka_writer_send(CONTAINER_OF(sink, struct kafka_sink, sink)->writer, &letter->record,
                      &letter->delivery);
}

static void on_reports(struct watch *watch)
{
    struct kafka_sink *self = CONTAINER_OF(watch, struct kafka_sink, reports);
    struct error err;
    if (kafka_writer_poll(self->writer, 0, &err) < 0)
        loop_fail(self->sink.loop, &err);
}

static void destroy(struct sink *sink)
{
    struct kafka_sink *self = CONTAINER_OF(sink, struct kafka_sink, sink);
    kafka_writer_free(self->writer);
    trail_free(self->trail);
    free(self);
}

int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err)
{
    struct kafka_writer *writer = NULL;
    if (kafka_writer_open(options->kafka, options->topics, &writer, err) < 0)
        return -1;

    struct kafka_sink *self = NEW(struct kafka_sink);
    *self = (struct kafka_sink){
        .sink = { audit, send_letter, destroy, set_pace, .loop = loop },
        .writer = writer,
        .trail = trail_new(loop, writer, options->audit_topic, options->key),
        .reports = { on_reports, kafka_writer_fd(writer) },
    };
    loop_watch(loop, &self->reports, EPOLLIN);
    on_reports(&self->reports); /* The descriptor tells only of a queue that was empty. */
    *ret_sink = &self->sink;
    return 0;
}
