#include "worker/kafka/listener.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "worker/loop/loop.h"

#define RECORDS_PER_TURN 256
/* librdkafka's own queue of events is emptied only by a poll. */
#define IDLE_POLL_MS 5000

struct listener {
    struct engine *engine;
    struct kafka_reader *reader;
    struct topic_name pauses_topic;
    int64_t next_pause; /* The offset after those that were read at the start. */
    struct watch wake;
    struct task poll;
};

static void poll_reader(struct task *task)
{
    struct listener *listener = CONTAINER_OF(task, struct listener, poll);
    for (size_t count = 0; count < RECORDS_PER_TURN; count++) {
        AUTO_FREE struct kafka_record *record = NULL;
        struct error err;
        if (kafka_reader_next(listener->reader, 0, &record, &err) < 0) {
            log_warning("%s. Cancellations and pauses may come late", err.message);
        } else if (!record) {
            loop_post_after(listener->engine->loop, task, IDLE_POLL_MS);
            return;
        } else if (text_equal(record->topic, listener->pauses_topic.text)) {
            engine_heed_pause(listener->engine, record);
        } else if (cancels_add(&listener->engine->cancels, record->value)) {
            engine_heed_cancels(listener->engine);
        }
    }
    loop_post_after(listener->engine->loop, task, 0);
}

static void on_wake(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, wake);
    kafka_reader_clear_fd(listener->reader);
    loop_post(listener->engine->loop, &listener->poll);
}

static int take_cancel(const struct kafka_record *record, void *cancels, struct error *err)
{
    (void)err;
    cancels_add(cancels, record->value);
    return 0;
}

static int take_pause(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct listener *listener = context;
    free(pauses_apply(&listener->engine->pauses, record));
    if (record->partition == 0)
        listener->next_pause = record->offset + 1;
    return 0;
}

static int follow_pauses(struct listener *listener, const struct kafka_options *kafka,
                         struct error *err)
{
    const char *topic = listener->pauses_topic.text;
    if (kafka_read_all(kafka, topic, take_pause, listener, err) < 0)
        return -1;
    MAP_FOR_EACH(pause, &listener->engine->pauses.by_topic, struct json)
        engine_log_pause(listener->engine, json_get_string(pause, "topic"));
    return kafka_reader_add_companion(listener->reader, topic, listener->next_pause, err);
}

DEFINE_AUTO(struct listener *, listener_free)

int listener_open(struct engine *engine, const struct kafka_options *kafka, const char *fleet,
                  struct listener **ret_listener, struct error *err)
{
    AUTO(listener_free) struct listener *listener = NEW(struct listener);
    *listener = (struct listener){ engine, .pauses_topic = topic_name(fleet, TOPIC_PAUSES),
                                   .poll.run = poll_reader };
    if (kafka_reader_open(kafka, topic_name(fleet, TOPIC_CONTROL).text, READ_AND_FOLLOW,
                          &listener->reader, err) < 0)
        return -1;
    if (kafka_reader_visit(listener->reader, take_cancel, &engine->cancels, err) < 0 ||
        follow_pauses(listener, kafka, err) < 0)
        return -1;

    listener->wake = (struct watch){ on_wake, kafka_reader_fd(listener->reader) };
    loop_watch(engine->loop, &listener->wake, EPOLLIN);
    loop_post(engine->loop, &listener->poll);
    *ret_listener = TAKE(listener);
    return 0;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    task_cancel(&listener->poll);
    kafka_reader_free(listener->reader);
    free(listener);
}
