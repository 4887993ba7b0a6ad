#include "worker/kafka/schedule_log.h"

#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/kafka/reader.h"
#include "worker/kafka/channel.h"
#include "worker/loop/pool.h"

#define RECORDS_PER_TURN 256
/* librdkafka's own queue of events is emptied only by a poll. */
#define IDLE_POLL_MS 5000
#define REOPEN_DELAY_MS 5000

struct kafka_schedule_log {
    struct schedule_log log;
    struct engine *engine;
    const struct kafka_options *kafka;
    struct topic_name topic;
    struct channel *channel;

    struct task open, opened;
    struct chore opening;
    struct error open_error;
    struct kafka_reader *reader; /* The pool's, until `opened` runs. */
    struct watch wake;
    struct task poll;
    bool has_caught_up;
};

static void poll_reader(struct task *task)
{
    struct kafka_schedule_log *self = CONTAINER_OF(task, struct kafka_schedule_log, poll);
    bool is_empty = false;
    for (size_t count = 0; count < RECORDS_PER_TURN && !is_empty; count++) {
        AUTO_FREE struct kafka_record *record = NULL;
        struct error err;
        if (kafka_reader_next(self->reader, 0, &record, &err) < 0)
            log_warning("%s. Schedules wait until it can be read", err.message);
        else if (record)
            ticker_take_record(self->engine, record);
        else
            is_empty = true;
    }
    if (!self->has_caught_up && kafka_reader_is_at_noted_end(self->reader)) {
        self->has_caught_up = true;
        ticker_note_caught_up(self->engine);
    }
    loop_post_after(self->engine->loop, task, is_empty ? IDLE_POLL_MS : 0);
}

static void on_wake(struct watch *watch)
{
    struct kafka_schedule_log *self = CONTAINER_OF(watch, struct kafka_schedule_log, wake);
    kafka_reader_clear_fd(self->reader);
    loop_post(self->engine->loop, &self->poll);
}

static void open_reader(struct chore *chore)
{
    struct kafka_schedule_log *self = CONTAINER_OF(chore, struct kafka_schedule_log, opening);
    kafka_reader_open(self->kafka, self->topic.text, READ_AND_FOLLOW, &self->reader,
                      &self->open_error);
}

static void begin_opening(struct task *task)
{
    struct kafka_schedule_log *self = CONTAINER_OF(task, struct kafka_schedule_log, open);
    pool_submit(self->engine->pool, &self->opening);
}

static void on_opened(struct task *task)
{
    struct kafka_schedule_log *self = CONTAINER_OF(task, struct kafka_schedule_log, opened);
    struct loop *loop = self->engine->loop;
    if (!self->reader) {
        log_warning("schedules wait: %s; trying again", self->open_error.message);
        loop_post_after(loop, &self->open, REOPEN_DELAY_MS);
        return;
    }
    self->wake = (struct watch){ on_wake, kafka_reader_fd(self->reader) };
    loop_watch(loop, &self->wake, EPOLLIN);
    loop_post(loop, &self->poll);
}

static void follow(struct schedule_log *log)
{
    begin_opening(&CONTAINER_OF(log, struct kafka_schedule_log, log)->open);
}

static void send_record(struct schedule_log *log, const struct kafka_record *record,
                        struct delivery *delivery)
{
    channel_send(CONTAINER_OF(log, struct kafka_schedule_log, log)->channel, record, delivery);
}

struct schedule_log *schedule_log_new(struct engine *engine, const struct kafka_options *kafka,
                                      const char *fleet)
{
    struct kafka_schedule_log *self = NEW(struct kafka_schedule_log);
    *self = (struct kafka_schedule_log){
        .log = { follow, send_record, self->topic.text },
        .engine = engine,
        .kafka = kafka,
        .topic = topic_name(fleet, TOPIC_SCHEDULES),
        .open.run = begin_opening,
        .opened.run = on_opened,
        .opening = { .work = open_reader, .done = &self->opened },
        .poll.run = poll_reader,
    };
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, self->topic.text);
    strings_add(&topics, engine->deferred_topic.text);
    self->channel =
        channel_new(engine->loop, &(struct channel_options){ kafka, .topics = &topics });
    return &self->log;
}

void schedule_log_free(struct schedule_log *log)
{
    if (!log)
        return;
    struct kafka_schedule_log *self = CONTAINER_OF(log, struct kafka_schedule_log, log);
    task_cancel(&self->open);
    task_cancel(&self->opened);
    task_cancel(&self->poll);
    kafka_reader_free(self->reader);
    channel_free(self->channel);
    free(self);
}

int schedule_log_check(const struct kafka_options *kafka, const char *fleet, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    return kafka_reader_open(kafka, topic_name(fleet, TOPIC_SCHEDULES).text, READ_NOTHING, &reader,
                             err);
}
