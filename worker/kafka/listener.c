#include "worker/kafka/listener.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "shared/base/log.h"
#include "shared/kafka/reader.h"
#include "worker/loop/loop.h"

#define RECORDS_PER_TURN 256
/* librdkafka's own queue of events is emptied only by a poll. */
#define IDLE_POLL_MS 5000

struct listener {
    struct engine *engine;
    struct kafka_reader *reader;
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
            log_warning("%s. Cancellations may come late", err.message);
        } else if (!record) {
            loop_post_after(listener->engine->loop, task, IDLE_POLL_MS);
            return;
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

DEFINE_AUTO(struct listener *, listener_free)

int listener_open(struct engine *engine, const struct kafka_options *kafka, const char *fleet,
                  struct listener **ret_listener, struct error *err)
{
    AUTO(listener_free) struct listener *listener = NEW(struct listener);
    *listener = (struct listener){ engine, .poll.run = poll_reader };
    if (kafka_reader_open(kafka, topic_name(fleet, TOPIC_CONTROL).text, READ_AND_FOLLOW,
                          &listener->reader, err) < 0)
        return -1;
    if (kafka_reader_visit(listener->reader, take_cancel, &engine->cancels, err) < 0)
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
